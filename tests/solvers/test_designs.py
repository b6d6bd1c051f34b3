"""Block columns on different designs, in one call of the prox solver."""

import numpy as np
import pytest
from scipy import sparse

import blockcvx as bc
from blockcvx.core.block_column import BlockColumn
from blockcvx.core.preprocessing import Design
from blockcvx.solvers.prox.full_gradient import FullGradient
from blockcvx.solvers.prox.scheduler import solve_columns
from tests.instances import BASIC_PENALTIES, correlated_design

LAMS = [0.8, 0.5, 0.3]
LIMITS = {"tol": 1e-10, "max_iter": 10_000}


def two_block_columns(seed, d, penalty, convert=np.asarray, unit=1.0):
    rng = np.random.default_rng(seed)
    X = correlated_design(rng, d, 3000, 0.5)
    Y = X[:, ::600] @ rng.standard_normal((5, 3)) + rng.standard_normal((d, 3))
    return bc.Problem(convert(unit * X), Y / unit, bc.Partition([2] * 1500, [1, 2]), penalty)


@pytest.mark.parametrize("penalty", BASIC_PENALTIES, ids=repr)
@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize(
    "second",
    [{"d": 70, "unit": 50.0}, {"d": 40, "convert": sparse.csc_array}],
    ids=["same shape", "sparse and shorter"],
)
@pytest.mark.parametrize("least", [0, np.inf], ids=["compiled", "interpreted"])
def test_interleaved_designs_give_the_results_of_separate_solves(
    monkeypatch, penalty, n_jobs, second, least
):
    monkeypatch.setattr("blockcvx.solvers.prox.costs.MIN_COMPILED_SOLVES", least)
    problems = [two_block_columns(0, 70, penalty), two_block_columns(1, penalty=penalty, **second)]
    (a0, a1), (b0, b1) = (problem.preprocessed.block_columns() for problem in problems)
    together = list(solve_columns([a0, b0, a1, b1], LAMS, n_jobs=n_jobs, **LIMITS))
    for k, problem in enumerate(problems):
        path = bc.solve_path(problem, LAMS, n_jobs=n_jobs, **LIMITS)
        for outcomes, expected in zip(together, path, strict=True):
            found = bc.Solution.from_outcomes(problem, expected.lam, outcomes[k::2], "prox", 1e-10)
            assert found.converged
            assert found.support.any()
            assert np.array_equal(found.theta, expected.theta)
            assert (found.gap, found.iterations) == (expected.gap, expected.iterations)


def test_block_columns_of_one_design_share_a_pass(monkeypatch):
    passes, correlate = [], FullGradient.correlate

    def watched(gradient, residuals, in_single):
        passes.append([residual.shape for residual in residuals])
        return correlate(gradient, residuals, in_single)

    monkeypatch.setattr(FullGradient, "correlate", watched)
    problems = [two_block_columns(0, d, bc.L2()) for d in (20, 30)]
    (a0, a1), (b0, b1) = (problem.preprocessed.block_columns() for problem in problems)
    list(solve_columns([a0, b0, a1, b1], [1e3], **LIMITS))
    assert passes == [[(20, 1), (20, 2)], [(30, 1), (30, 2)]]


def test_weighted_least_squares_is_a_block_column_on_scaled_rows_with_a_warm_start():
    problem = two_block_columns(2, 40, bc.LInf())
    weights = np.random.default_rng(2).uniform(0.2, 2, 40)
    roots = np.sqrt(weights)[:, None]
    design = Design(roots * problem.X, roots * problem.Y, n_samples=weights.sum())
    plain = problem.preprocessed.block_columns()
    weighted = [BlockColumn(design, c.axis, c.responses, c.penalty, c.weights) for c in plain]
    (unweighted,) = solve_columns(plain, [0.3], **LIMITS)
    starts = [outcome.fit for outcome in unweighted]
    (outcomes,) = solve_columns(weighted, [0.3], starts=starts, **LIMITS)
    expected = bc.solve(problem.restated(sample_weight=weights), 0.3, tol=1e-10)
    assert sum(o.gap.objective for o in outcomes) == pytest.approx(expected.objective, rel=1e-9)
