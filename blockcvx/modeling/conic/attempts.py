"""Which solver is run with which options, on a program whose numbers are of order one."""

from collections.abc import Iterator
from dataclasses import replace

from .form import ConicForm
from .running import SolverOptions, run_clarabel, run_scs
from .solution import ConicSolution, ConicStatus, measured

# Relative errors at which no further attempt is made.
ACCEPTED_ERROR = 2e-11
ACCEPTED_IF_COSTLY = 2e-9
LARGE_COEFFICIENTS = 50_000
# On a large least-squares model, SCS often ends before Clarabel has factorised a second time.
LEAST_SCS_COEFFICIENTS = 10_000
_SCS_ATTEMPT: SolverOptions = {"eps_abs": 1e-12, "eps_rel": 1e-12, "max_iters": 1000}


def _clarabel_options(tolerance: float, step: float = 0.99) -> SolverOptions:
    return {
        "tol_gap_abs": tolerance / 100,
        "tol_gap_rel": tolerance,
        "tol_feas": tolerance,
        "max_step_fraction": step,
        "max_iter": 200,
        "max_threads": 1,  # more made models of this size two to three times slower
    }


SOLVER_OPTIONS: dict[str, SolverOptions] = {
    "clarabel": _clarabel_options(tolerance=1e-11),
    "scs": {"eps_abs": 1e-11, "eps_rel": 1e-11, "max_iters": 100_000},
}
# On curved cones Clarabel can lose feasibility in its last steps. Shorter steps, or stopping
# sooner, then give a better answer. These are tried until the relative error is small enough.
_CLARABEL_ATTEMPTS = (
    _clarabel_options(tolerance=1e-13, step=0.99),
    _clarabel_options(tolerance=1e-13, step=0.8),
    _clarabel_options(tolerance=1e-13, step=0.5),
    _clarabel_options(tolerance=1e-10, step=0.7),
)


def best_run(form: ConicForm, solver: str, options: SolverOptions | None) -> ConicSolution:
    """The first attempt that is accurate enough, or else the most accurate."""
    accepted = ACCEPTED_ERROR if form.n_coefficients < LARGE_COEFFICIENTS else ACCEPTED_IF_COSTLY
    runs: list[ConicSolution] = []
    for name, attempt in _attempts(form, solver) if options is None else [(solver, options)]:
        result = run_scs(form, attempt) if name == "scs" else run_clarabel(form, attempt)
        run = replace(measured(form, result, name), options=attempt)
        if run.status in (ConicStatus.INFEASIBLE, ConicStatus.UNBOUNDED):
            if all(earlier.status is ConicStatus.FAILED for earlier in runs):
                return run
        elif run.is_within(accepted) and solver != "thorough":
            return run
        else:
            runs.append(run)
    return min(runs, key=lambda run: (run.status is ConicStatus.FAILED, run.error))


def _attempts(form: ConicForm, solver: str) -> Iterator[tuple[str, SolverOptions]]:
    suits_scs = len(form.b) and len(form.c)  # it takes no empty matrix
    if solver == "scs" and suits_scs:
        yield "scs", SOLVER_OPTIONS["scs"]
        return
    is_large = form.n_coefficients >= LEAST_SCS_COEFFICIENTS
    if solver == "auto" and suits_scs and is_large and form.P.nnz and not form.cones.pnd:
        yield "scs", _SCS_ATTEMPT
    for options in _CLARABEL_ATTEMPTS:
        yield "clarabel", options
