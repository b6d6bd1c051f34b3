"""Losses, the elastic net, tasks and missing responses on the command line.

The one predictor is 0 or 1, so with an intercept and λ = 0 each fit is that of two groups.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

GROUP = [0, 0, 0, 0, 1, 1, 1, 1]
ANSWERS = ["no", "no", "no", "yes", "no", "yes", "yes", "yes"]
PETS = ["cat", "cat", "dog", "eel", "cat", "dog", "dog", "eel"]
# With the task u, y = 2x, and with v, y = −x.
TASKS = {"site": list("uvuvuv"), "x": [1, 1, 2, 2, 3, 3], "y": [2, -1, 4, -2, 6, -3]}
PROBLEMS = [
    ({"x": GROUP, "y": ANSWERS}, "--loss logistic", ["yes"]),
    ({"x": GROUP, "y": PETS}, "--loss multinomial --penalty l2", ["cat", "dog", "eel"]),
    ({"x": GROUP, "y": [0, 0, 1, 2, 0, 1, 1, 2]}, "--loss multinomial", ["0", "1", "2"]),
    (TASKS, "--task site --penalty elastic-net", ["u", "v"]),
    (TASKS | {"site": [10, 9] * 3}, "--task site --loss huber --delta 2", ["9", "10"]),
    ({"x": GROUP, "y": [1, None, 2, 0, 5, 7, None, 6]}, "--loss poisson --skip-missing", ["y"]),
]


def write(**columns):
    pd.DataFrame(columns).to_csv("all.csv", index=False)


@pytest.fixture
def theta(run_command):
    def solve(options):
        status, out, err = run_command(f"solve all.csv --target y --json --tol 1e-12 {options}")
        assert status == 0, err
        return np.ravel(json.loads(out)["theta"])

    return solve


@pytest.mark.parametrize("pair", [("no", "yes"), (0, 1), (-1, 1), (9, 10), (False, True)])
def test_logistic_gives_the_log_odds_ratio_of_the_later_label(theta, pair):
    write(x=GROUP, y=[pair[answer == "yes"] for answer in ANSWERS])
    assert theta("--loss Logistic --intercept --lam 0") == pytest.approx([np.log(9)], abs=1e-5)


def test_multinomial_gives_ratios_of_shares(theta):
    write(x=GROUP, y=PETS)
    found = theta("--loss MULTINOMIAL --intercept --lam 0")
    assert found - found[2] == pytest.approx(np.log([1 / 2, 2, 1]), abs=1e-5)


def test_poisson_skips_missing_counts(theta, run_command):
    write(x=GROUP, y=[1, -999, 2, 0, 5, 7, None, 6])
    options = "--loss poisson --intercept --lam 0 --missing=-999"
    assert "out with --skip-missing" in run_command(f"solve all.csv --target y {options}")[2]
    assert theta(f"{options} --skip-missing") == pytest.approx([np.log(6)], abs=1e-5)


def test_an_outlier_pulls_with_delta(theta):
    write(x=[1] * 5, y=[2, 2, 2, 2, 50])
    assert theta("--loss huber --delta 2 --lam 0") == pytest.approx([2 + 2 / 4], abs=1e-5)


def test_each_task_has_its_slope(theta):
    write(**TASKS)
    assert theta("--task site --lam 0") == pytest.approx([2, -1])


@pytest.mark.parametrize(
    ("options", "second"),
    [("", -1.5 / 2.5), ("--nonnegative", 0)],
)
def test_the_elastic_net(theta, options, second):
    """XᵀX/d = 1, so each entry is shrunk by λ/4 and divided by 1 + 3λ/4."""
    write(a=[1, 1, -1, -1], b=[1, -1, 1, -1], y=[1, 5, -5, -1])
    found = theta(f"--penalty elastic-net --base l1 --l1-ratio 0.25 --lam 2 {options}")
    assert found == pytest.approx([1, second], abs=1e-6)


def test_a_tall_memory_map_is_reduced_for_least_squares_alone(run_command, monkeypatch):
    monkeypatch.setattr("blockcvx.core.streaming.should_stream", lambda X, r: True)
    np.save("X.npy", np.array(GROUP, float))
    np.save("y.npy", [1.0, 1, 2, 0, 5, 7, 6, 6])
    line = "solve X.npy y.npy --intercept --lam 0 --json"
    assert "reduced" in run_command(line)[2]
    _, out, err = run_command(f"{line} --loss poisson")
    assert "reduced" not in err
    assert json.loads(out)["theta"] == [[pytest.approx(np.log(6), abs=1e-3)]]


@pytest.mark.parametrize(("columns", "options", "names"), PROBLEMS)
def test_audit_reads_back_what_solve_writes(run_command, columns, options, names):
    write(**columns)
    problem = f"--target y --intercept --lam-ratio 0.3 {options}"
    assert run_command(f"solve all.csv {problem} --out theta.csv")[0] == 0
    written = pd.read_csv("theta.csv", index_col=0)
    assert list(written.columns) == names
    written[names[::-1]].to_csv("reversed.csv")
    assert run_command(f"audit all.csv reversed.csv {problem}")[0] == 0
    (2 * written).to_csv("wrong.csv")
    assert run_command(f"audit all.csv wrong.csv {problem}")[0] == 1


@pytest.mark.parametrize(("columns", "options"), [problem[:2] for problem in PROBLEMS])
def test_verify_compares_a_proof_with_the_files(run_command, columns, options):
    write(**columns)
    problem = f"all.csv --target y {options}"
    line = f"certify {problem} --intercept --lam-ratio 0.3 --save proof.npz --no-window"
    assert run_command(line)[0] == 0
    assert run_command(f"verify proof.npz --data {problem}")[0] == 0
    task = "--task site" if "site" in columns else ""
    assert run_command(f"verify proof.npz --data all.csv --target y {task}")[0] == 0
    assert (
        "its loss is" in run_command(f"verify proof.npz --data {problem} --loss huber --delta 9")[2]
    )
    changed = "site" if task else "y"
    write(**columns | {changed: columns[changed][::-1]})
    status, _, err = run_command(f"verify proof.npz --data {problem}")
    assert status == 2
    assert "another problem" in err


def test_a_refit_is_not_called_least_squares(run_command):
    write(x=GROUP, y=ANSWERS)
    line = "solve all.csv --target y --loss logistic --intercept --lam-ratio 0.5 --refit"
    status, out, _ = run_command(f"{line} --out theta.csv")
    assert status == 0
    assert "least squares" not in out
    assert pd.read_csv("theta.csv")["yes"][0] == pytest.approx(np.log(9), abs=1e-3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve --lam 1", "need --loss logistic or multinomial"),
        ("solve --lam 1 --loss logistic", "give --loss multinomial"),
        ("solve --lam 1 --loss multinomial --task x", "give --loss logistic"),
        ("solve --lam 1 --loss hinge", "poisson"),
        ("solve --lam 1 --delta 2", "--delta goes with --loss huber"),
        ("solve --lam 1 --loss logistic --task y", "name each once"),
        ("solve --lam 1 --loss logistic --task site", "no columns are named 'site'"),
        ("theory --loss logistic", "solve, certify and window take --loss"),
    ],
)
def test_a_refusal_names_the_alternative(run_command, line, message):
    write(x=GROUP, z=GROUP[::-1], y=PETS)
    status, _, err = run_command(f"{line} all.csv --target y")
    assert status == 2
    assert message in err


def test_splice_junctions_by_position(run_command, data_dir):
    folder = data_dir / "dna_splice"
    files = f"{folder / 'X.csv'} {folder / 'y.csv'} --rows {folder / 'groups.csv'}"
    line = f"solve {files} --loss multinomial --intercept --lam-ratio 1 --out theta.csv"
    assert run_command(line)[0] == 0
    # At λ_max the intercepts are the logarithms of the classes' shares, up to a constant.
    counts = pd.Series(Path(folder / "y.csv").read_text().split()[1:]).value_counts()
    offsets = pd.read_csv("theta.csv", index_col=0).iloc[-1] - np.log(counts)
    assert np.ptp(offsets.to_numpy()) < 1e-6
