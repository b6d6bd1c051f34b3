"""The linear system of a solution's pattern: Newton steps in floats, and exact solves."""
