"""`blockcvx audit` and `blockcvx battery`."""

import csv
import json
from fractions import Fraction

import numpy as np
import pytest
from scipy.io import loadmat

import blockcvx as bc
from blockcvx.testing.auditing.optimality import OptimalityTest

T = np.array([[2.0, 1], [-1, 0], [0, 0], [0, 0]])
Y = 2 * np.array([[3, 1], [-1, 0], [0.2, 0.1], [0, -0.3]])


@pytest.fixture
def run(run_command):
    return run_command


@pytest.fixture
def audit(run):
    def audit(theta, options=""):
        for name, values in (("X", 2 * np.eye(4)), ("Y", Y), ("theta", theta)):
            np.savetxt(f"{name}.csv", values, delimiter=",")
        return run(f"audit X.csv Y.csv theta.csv --rows 2 --lam 1 {options}")

    return audit


@pytest.mark.parametrize(
    ("theta", "status", "words"),
    [
        (T, 0, ": optimal"),
        (T.T, 1, "transposed"),
        (np.where(T == 1, np.nan, T), 1, "NaN"),
        (np.where(T == 2, 1, T), 1, "twice"),
        (T[:3], 2, "theta.csv"),
    ],
)
def test_exit_status_and_cause(audit, theta, status, words):
    code, out, error = audit(theta)
    assert code == status
    assert words in (error if status == 2 else out)


def test_undecided_is_status_3(audit, monkeypatch):
    monkeypatch.setattr(OptimalityTest, "solve", lambda *_: (0 * T, np.zeros(1)))
    assert audit(0.9 * T)[0] == 3


def test_json_and_the_support_requirement(audit):
    record = json.loads(audit(np.where(T == 2, 1, T), "--json")[1])
    assert (record["optimal"], record["implied_lam"]) == (False, 2)
    assert record["suboptimality"] == pytest.approx(0.5)
    assert record["violations"][0]["block"] == [0, 0]
    assert json.loads(audit(T * np.nan, "--json")[1])["gap"] is None
    spurious = np.where(np.eye(4, 2, -2), 1e-3, T)
    assert audit(spurious, "--tol 1e-2")[0] == 0
    assert audit(spurious, "--tol 1e-2 --require-support")[0] == 1


def test_target_columns_and_named_rows(run, tmp_path):
    (tmp_path / "data.csv").write_text("age,dose,y\n1,0,3\n0,1,5\n")
    (tmp_path / "beta.csv").write_text('"","s0"\n"dose",4\n"age",2\n')
    assert run("audit data.csv beta.csv --target y --lam 0.5")[0] == 0
    assert run("audit data.csv beta.csv --lam 0.5")[0] == 2


def arrays_of(folder, name, format):
    if format == "csv":
        files = (folder / name).iterdir()
        return {file.stem: np.loadtxt(file, delimiter=",", ndmin=2) for file in files}
    if format == "mat":
        return loadmat(folder / f"{name}.mat")
    with np.load(folder / f"{name}.npz") as archive:
        return dict(archive)


@pytest.mark.parametrize("format", ["csv", "mat", "npz"])
def test_export_solve_from_the_files_and_score(run, tmp_path, format):
    assert run(f"battery cases --format {format} --penalty l2")[0] == 0
    (answers := tmp_path / "answers").mkdir()
    for row in csv.DictReader((tmp_path / "cases/cases.csv").read_text().splitlines()):
        case = arrays_of(tmp_path / "cases", row["name"], format)
        problem = bc.Problem(
            *(case["X"], case["Y"]),
            bc.Partition.from_labels(case["row_groups"][:, 0], case["col_groups"][:, 0]),
            *(bc.L2(), case["weights"], row["intercept"] == "1", row["standardize"] == "1"),
            case["sample_weight"][:, 0],
        )
        solution = bc.solve(problem, case["lam"].item())
        assert solution.objective == pytest.approx(float(row["objective"]), rel=1e-7, abs=0)
        np.savetxt(answers / f"{row['name']}.csv", solution.theta, delimiter=",")
    assert run("battery cases --score answers")[0] == 0

    (answers / "l2-ties.csv").unlink()
    (answers / "l2-wide.csv").write_text("Error in solve()")
    np.savetxt(answers / "l2-orthogonal.csv", T, delimiter=",")
    status, out, _ = run("battery cases --score answers --json")
    failed = {found["name"] for found in json.loads(out)["results"] if found["result"] != "passed"}
    assert (status, failed) == (1, {"l2-ties", "l2-wide", "l2-orthogonal"})


@pytest.mark.parametrize("format", ["csv", "mat", "npz"])
def test_other_losses_tasks_and_missing_responses_in_files(run, tmp_path, format):
    scope = "--penalty elastic-net --loss huber,multinomial --supports tasks,missing,multi-response"
    assert run(f"battery cases --format {format} {scope}")[0] == 0
    (answers := tmp_path / "answers").mkdir()
    rows = list(csv.DictReader((tmp_path / "cases/cases.csv").read_text().splitlines()))
    kinds = {(row["tasks"], row["missing"]) for row in rows}
    assert kinds == {("0", "0"), ("1", "0"), ("0", "1")}
    for row in rows:
        case = arrays_of(tmp_path / "cases", row["name"], format)
        assert np.isnan(case["Y"]).any() == (row["missing"] == "1")
        assert set(np.ravel(case.get("task", []))) == ({1, 2, 3} if row["tasks"] == "1" else set())
        problem = bc.Problem(
            *(case["X"], case["Y"]),
            penalty=bc.ElasticNet(),
            loss={"huber": bc.Huber(), "multinomial": bc.Multinomial()}[row["loss"]],
            missing="skip",
            task=case["task"][:, 0] if "task" in case else None,
        )
        solution = bc.solve(problem, case["lam"].item())
        assert solution.objective == pytest.approx(float(row["objective"]), rel=1e-7, abs=0)
        np.savetxt(answers / f"{row['name']}.csv", solution.theta, delimiter=",")

    spoilt = {"huber-elastic-net-tasks", "multinomial-elastic-net-missing"}
    for file in (answers / f"{name}.csv" for name in spoilt):
        np.savetxt(file, 1.1 * np.loadtxt(file, delimiter=","), delimiter=",")
    status, out, _ = run("battery cases --score answers --json")
    failed = {found["name"] for found in json.loads(out)["results"] if found["result"] != "passed"}
    assert (status, failed) == (1, spoilt)


def test_a_seeded_export_has_a_case_for_each_lambda_of_a_path(run, tmp_path):
    assert run("battery cases --penalty l1 --supports none --format npz --seed 3")[0] == 0
    cases = {case.name: case for case in bc.testing.battery("l1", [], seed=3)}
    for k, point in enumerate(cases["l1-path_leaving"].points, start=1):
        written = arrays_of(tmp_path / "cases", f"l1-path_leaving_{k}", "npz")
        assert written["lam"].item() == point.lam
        assert np.array_equal(written["solution"], point.theta)
    assert k == 6


def test_references_are_exported_as_decimal_text(run, tmp_path):
    assert run("battery cases --penalty l1 --supports none --format npz --digits 40")[0] == 0
    index = csv.DictReader((tmp_path / "cases/cases.csv").read_text().splitlines())
    rows = {row["name"]: row for row in index}
    assert rows["l1-non_unique"]["theta_error"] == ""
    # With X = 2I, each entry of Θ is y/2 less λ, and the doubles y and λ count as exact.
    case, row = arrays_of(tmp_path / "cases", "l1-small_units", "npz"), rows["l1-small_units"]
    lam, (first, *others) = Fraction(case["lam"].item()), map(Fraction, case["Y"].ravel())
    assert max(map(abs, others)) <= 2 * lam
    text = (tmp_path / "cases/references/l1-small_units.csv").read_text()
    found, *zeros = map(Fraction, text.split())
    assert zeros == [0, 0, 0]
    assert abs(found - (first / 2 - lam)) <= Fraction(row["theta_error"]) <= 1e-40 * found
    objective = lam * first / 2 - lam**2 / 2 + sum(y**2 for y in others) / 8
    error = abs(Fraction(row["reference_objective"]) - objective)
    assert error <= Fraction(row["objective_error"]) <= 1e-40 * objective
    assert run("battery other --digits 0")[0] == 2
    assert not list(tmp_path.glob("other/*"))


def test_battery_refusals(run):
    assert run("battery cases --penalty l1 --supports none --format npz")[0] == 0
    for line, words in {
        "battery cases": "in use",
        "battery other --format xls": "format is 'xls'",
        "battery other --loss hinge": "loss is 'hinge'",
        "battery cases --score . --loss poisson": "for the export",
        "battery cases --score . --seed 0": "for the export",
        "battery other --seed -1": "seed is -1",
        "battery cases --score nowhere": "no folder",
        "battery cases --score .": "holds no answer",
        "battery . --score cases": "no such file",
    }.items():
        status, _, error = run(line)
        assert status == 2
        assert words in error
