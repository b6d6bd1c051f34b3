"""Results print in any encoding of standard output, and a pickle of one is what the docs say."""

import io
import pickle
import pkgutil
from contextlib import redirect_stdout
from enum import Enum
from importlib import import_module

import numpy as np
import pytest

import blockcvx as bc
from blockcvx._utils.text import printable

X = 2 * np.eye(4)
Y = X @ [[3, 1], [-1, 0], [0.2, 0.1], [0, -0.3]]
PROBLEM = bc.Problem(X, Y, feature_names=["größe", "вес", "c", "d"])


def printed(result, encoding):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as stdout:
        print(result, [result], f"{result}", flush=True)
        return stdout.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437", "shift_jis"])
def test_results_and_errors_print_where_there_is_no_lambda(encoding):
    with pytest.raises(bc.InputError, match="λ") as refusal:
        bc.certify(PROBLEM, 0)
    lam = "λ" if encoding == "shift_jis" else "lambda"
    for result in (
        bc.solve(PROBLEM, 0.5),
        bc.solve_path(PROBLEM, n_lams=2),
        bc.certify(PROBLEM, 0.5),
        bc.recovery_window(PROBLEM, [True, True, False, False]),
        bc.audit(PROBLEM, 0.5, np.zeros((4, 2))),
        refusal.value,
    ):
        assert lam in printed(result, encoding)


def test_only_what_the_encoding_lacks_is_spelled_out():
    solution = bc.solve(PROBLEM, 0.5)
    assert r"größe, \u0432\u0435\u0441" in printed(solution, "cp1252")
    assert "λ = 0.5" in printed(solution, "utf-8")
    assert "größe, вес" in printed(solution, "utf-8")


def test_every_class_that_describes_itself_is_printable():
    wrapper, unmarked = printable(repr).__code__, []
    for _, name, _ in pkgutil.walk_packages(bc.__path__, "blockcvx."):
        if name == "blockcvx.__main__":
            continue
        module = import_module(name)
        for kind in vars(module).values():
            if isinstance(kind, type) and kind.__module__ == name and not issubclass(kind, Enum):
                for method in ("__repr__", "__str__"):
                    code = getattr(vars(kind).get(method), "__code__", wrapper)
                    if code.co_filename == module.__file__ and code is not wrapper:
                        unmarked.append(f"{name}.{kind.__name__}.{method}")
    assert unmarked == []


def test_a_pickled_result_holds_the_data_and_its_estimate_alone_does_not():
    data = bc.datasets.make_block_regression(100, 200, 5, seed=0)
    problem = bc.Problem(data.X, data.Y, data.blocks, fit_intercept=True)
    solution, path = bc.solve(problem, data.lam), bc.solve_path(problem, n_lams=3)
    for result in (solution, path):
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).problem.X, data.X)
    estimate = solution.theta, solution.intercept, solution.support
    assert len(pickle.dumps(estimate)) < solution.theta.nbytes + 1000
