"""The prox solver: working sets, compiled block coordinate descent, and a Newton finish.

Start at `rounds.run_rounds`, which is the algorithm. `solver.solve_column` runs it along a path,
and `scheduler.solve_columns` on every block column. docs/algorithm.md describes them.
"""
