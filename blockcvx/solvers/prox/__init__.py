"""The fast solver: working sets, compiled block coordinate descent, and a Newton finish."""
