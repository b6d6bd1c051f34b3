"""Arrays, tables and files of trajectories, as `Transitions`.

`recordings` takes one table apart, with `columns` to find its run and its time. `time_order` sorts
each run and finds its gaps, `inputs` pairs it with its inputs, and `joining` puts all together.
"""
