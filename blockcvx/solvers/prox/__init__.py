"""The prox solver: working sets, compiled block coordinate descent, and a Newton finish.

Start at `solver.solve_column`, which is the algorithm. `scheduler.solve_columns` runs it on every
block column. docs/algorithm.md describes both.
"""
