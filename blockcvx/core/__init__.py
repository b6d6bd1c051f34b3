"""The problem as the user states it, the form in which solvers take it, and its duality gap."""
