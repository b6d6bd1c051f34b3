"""Why a solve stopped, and Ctrl-C during a long factorisation."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import blockcvx as bc
from blockcvx.solvers.prox import interpreted_steps

DATA = bc.datasets.make_block_regression(40, 30, 3, block_size=3, covariance=0.9, seed=0)
PROBLEM = bc.Problem(DATA.X, DATA.Y, DATA.blocks)
LAM = 0.01 * PROBLEM.lambda_max
CALLS = {
    "solve": lambda **options: bc.solve(PROBLEM, LAM, **options),
    "path": lambda **options: bc.solve_path(PROBLEM, [LAM], **options),
    "cross-validation": lambda **options: bc.cross_validate(PROBLEM, [LAM], **options),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_solve_that_ran_out_of_iterations_is_told_to_take_more(call):
    with pytest.warns(bc.ConvergenceWarning, match="raise max_iter"):
        CALLS[call](max_iter=2)


@pytest.mark.parametrize("call", CALLS)
def test_a_solve_that_stalled_is_not(monkeypatch, call):
    # No round makes any progress.
    for name in ("coordinate_descent", "minimise_quadratic"):
        monkeypatch.setattr(interpreted_steps, name, lambda *_: (0.0, 0.0))
    with pytest.warns(bc.ConvergenceWarning, match="the gap stopped falling") as caught:
        CALLS[call]()
    assert "max_iter" not in str(caught[0].message)


def test_least_squares_in_a_worker_process_is_the_fit_of_least_norm(monkeypatch):
    monkeypatch.setattr("blockcvx.core.least_squares.MAX_LOCAL_WORK", 0)
    X, Y = DATA.X[:20], DATA.Y[:20]
    np.testing.assert_allclose(bc.solve(bc.Problem(X, Y), 0).theta, np.linalg.pinv(X) @ Y)


# The stand-in for the factorisation is as deaf to Ctrl-C as LAPACK is, and never returns by itself.
LONG_LEAST_SQUARES = """
import os, signal, time
import numpy as np, scipy.linalg, blockcvx as bc

def deaf(*arguments, **options):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    print(os.getpid(), flush=True)
    time.sleep(100)
    os._exit(9)

signal.signal(signal.SIGINT, signal.default_int_handler)
scipy.linalg.qr = deaf
X = np.random.default_rng(0).random((3000, 4000))
try:
    bc.solve(bc.Problem(X, X[:, 0]), 0)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_ends_a_large_least_squares_solve_and_its_worker():
    command = [sys.executable, "-c", LONG_LEAST_SQUARES]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        factorising = int(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        assert process.communicate()[0] == "interrupted\n"
    assert factorising != process.pid
    with pytest.raises(ProcessLookupError):
        os.kill(factorising, 0)
