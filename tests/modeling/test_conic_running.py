"""Ctrl-C and stray output in the conic solvers, and the names on their model."""

import signal
import sys
import threading
import warnings

import clarabel
import cvxpy as cp
import pytest
import scs

import blockcvx as bc

DATA = bc.datasets.make_block_regression(40, 30, 3, block_size=3, seed=0)
PROBLEM = bc.Problem(DATA.X, 100 * DATA.Y, DATA.blocks)


def test_what_scs_prints_stays_off_standard_output(monkeypatch, capfd):
    solve = scs.solve
    monkeypatch.setattr(scs, "solve", lambda *a, **k: solve(*a, **k | {"verbose": True}))
    assert bc.solve(PROBLEM, 50, "scs").converged
    out, err = capfd.readouterr()
    assert not out
    assert "Splitting Conic Solver" in err


def test_scs_leaves_other_threads_their_output_and_their_warning_filters(monkeypatch, capsys):
    solve, stdout, filters = scs.solve, sys.stdout, warnings.filters

    def solve_beside_a_printing_thread(*arguments, **options):
        printer = threading.Thread(target=print, args=["mine"])
        printer.start()
        printer.join()
        assert warnings.filters is filters
        return solve(*arguments, **options)

    monkeypatch.setattr(scs, "solve", solve_beside_a_printing_thread)
    assert bc.solve(PROBLEM, 50, "scs").iterations > 0
    out, err = capsys.readouterr()
    assert out.startswith("mine\n")
    assert "mine" not in err
    assert sys.stdout is stdout


def test_an_interrupted_scs_interrupts_the_solve(monkeypatch):
    monkeypatch.setattr(scs, "solve", lambda *_, **__: {"info": {"status_val": scs.SIGINT}})
    with pytest.raises(KeyboardInterrupt):
        bc.solve(PROBLEM, 50, "scs")


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_ends_clarabel(monkeypatch):
    real, statuses = clarabel.DefaultSolver, []
    interrupted, ended = threading.Event(), threading.Event()

    class Interrupting:
        def __init__(self, *arguments):
            self.solver = real(*arguments)
            self.set_termination_callback = self.solver.set_termination_callback

        def solve(self):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            interrupted.wait(30)
            statuses.append(str(self.solver.solve().status))
            ended.set()

    monkeypatch.setattr(clarabel, "DefaultSolver", Interrupting)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            bc.solve(PROBLEM, 50, "clarabel")
    finally:
        signal.signal(signal.SIGINT, before)
        interrupted.set()
    assert ended.wait(30)
    assert statuses == ["CallbackTerminated"]


@pytest.mark.parametrize("by_hand", [False, True])
def test_the_model_has_the_names_of_a_cvxpy_problem(by_hand):
    problem = bc.Problem(DATA.X, 100 * DATA.Y, bc.Partition([3] * 10, [1, 2]))
    model = bc.restricted_model(problem, 50)
    assert model.status is None
    assert model.value is None
    assert isinstance(model.objective, cp.Minimize)
    assert len(model.constraints) == 2
    (model.problem if by_hand else model).solve(solver=cp.CLARABEL)
    assert model.status == cp.OPTIMAL
    assert model.value == pytest.approx(bc.solve(problem, 50).objective, rel=1e-6)


@pytest.mark.parametrize("solver", ["clarabel", "scs"])
@pytest.mark.parametrize("ratio", [1.5, 0.5, 0.01])
def test_a_model_that_grows_reaches_the_same_solution(monkeypatch, solver, ratio):
    monkeypatch.setattr("blockcvx.solvers.conic.WHOLE_MODEL_ENTRIES", 0)
    data = bc.datasets.make_block_regression(50, 200, 2, block_size=2, covariance=0.6, seed=1)
    weights = [0, float("inf"), *[1] * 98]
    problem = bc.Problem(data.X, data.Y, data.blocks, weights=weights, fit_intercept=True)
    found, expected = (bc.solve(problem, ratio * problem.lambda_max, s) for s in (solver, "prox"))
    assert found.objective == pytest.approx(expected.objective, rel=1e-8)
    assert (found.support == expected.support).all()
