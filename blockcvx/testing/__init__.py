"""Tools for testing solvers and penalties.

- `auditing`: whether a Θ or a path is optimal, and why not (`blockcvx.audit`, `assert_optimal`).
- `planted`: problems whose solution is known without a solver (`planted_problem`).
- `reference`: a solution to any precision (`blockcvx.reference_solution`).
- `solver_battery`: graded cases for a whole solver (`battery`, `check_solver`).
- `penalty_check`: whether the parts of a penalty agree with each other (`check_penalty`).
"""

import lazy_loader

# No submodule may have the name of a function here: importing it would replace that function.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
