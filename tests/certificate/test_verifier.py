"""The standalone verifier, alone and beside the fast checker."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from flint import fmpq
from scipy.sparse import csr_array

import blockcvx as bc
from blockcvx.certificate import check, evidence, verifier
from blockcvx.cli import main
from blockcvx.penalties import to_record
from tests.instances import random_instance, read_data

SUCCESS, FAILURE, UNDECIDED = bc.Verdict
STORED = Path(__file__).with_name("stored")
NORMS = [bc.LInf(), bc.L2(), bc.L1(), bc.Dirty(0.3), bc.Dirty(2.0)]
NORMS += [bc.SparseGroup(ratio, base) for ratio in (0, 0.4, 1) for base in (bc.L2(), bc.LInf())]
PENALTIES = NORMS + [bc.Nonnegative(norm) for norm in NORMS[:4] + NORMS[7:9]]


@pytest.fixture
def alone(tmp_path, capsys):
    """Saves a certificate, and returns the verifier's exit status."""

    def run(cert):
        digest = cert.save(tmp_path / "proof.npz")
        status = verifier.main([str(tmp_path / "proof.npz")])
        assert digest in capsys.readouterr().out
        return status

    return run


def command(*words):
    with pytest.raises(SystemExit) as stop:
        main([str(word) for word in words])
    return stop.value.code or 0


def test_the_printed_file_is_short_and_runs_without_blockcvx(tmp_path, capsys):
    assert command("verifier") == 0
    source = capsys.readouterr().out
    assert len(source.splitlines()) < 700
    nodes = list(ast.walk(ast.parse(source)))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += ["." * n.level + n.module for n in nodes if isinstance(n, ast.ImportFrom)]
    packages = {module.split(".")[0] for module in modules}
    assert packages - sys.stdlib_module_names == {"numpy", "flint"}

    (tmp_path / "verifier.py").write_text(source)
    problem = bc.Problem(np.eye(2), [3, 1])
    bc.certify(problem, 0.75, [1, 0]).save(tmp_path / "0.npz")
    bc.certify(problem, 0.25, [1, 0]).save(tmp_path / "1.npz")
    (tmp_path / "2.npz").write_text("not an archive")
    check(problem, 0.75, [1, 0], [100, 0]).save(tmp_path / "3.npz")
    for status in range(4):
        words = [sys.executable, "-I", "verifier.py", f"{status}.npz"]
        assert subprocess.run(words, cwd=tmp_path, capture_output=True).returncode == status
        assert command("verify", tmp_path / f"{status}.npz") == status


@pytest.mark.parametrize("penalty", NORMS, ids=repr)
def test_its_norms_are_those_of_the_penalties(penalty):
    norm, rng = verifier.Norm(to_record(penalty)), np.random.default_rng(0)
    for size in (1, 2, 3, 7, 7, 7):
        block = np.round(np.abs(rng.standard_normal(size)) * 4) / 4
        sizes = list(verifier.rational(block))
        assert float(norm.value(sizes)) == pytest.approx(penalty.value(block), rel=1e-13)
        assert float(norm.dual(sizes)) == pytest.approx(penalty.dual_norm(block), rel=1e-13)


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_it_proves_every_penalty_with_every_option(penalty, seed, alone):
    instance = random_instance(
        30 * seed + PENALTIES.index(penalty), penalty, not penalty.constrains
    )
    X = csr_array(instance.X) if seed == 1 else instance.X
    problem = instance.problem(X=X)
    if problem.lambda_max == 0:  # no block can be positive
        problem = instance.problem(X=X, Y=-instance.Y)
    cert = bc.certify(problem, 0.4 * problem.lambda_max, solver="prox")
    assert alone(cert) == 0
    # Without its penalised blocks, the support fails at any λ below λ_max.
    assert alone(bc.certify(problem, cert.lam, 0 * cert.support, solver="prox")) == 1


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@pytest.mark.parametrize("side", [-1, 1])
def test_a_narrow_margin_is_proved_from_a_refined_candidate(penalty, side, alone, tmp_path):
    """The columns are orthogonal, so the second block's ratio is 2√2·N*(1, ½)/λ."""
    X = np.array([[1, 1], [0, -2], [-1, 1.0]])
    Y = X @ [[9, 5], [2, 1]]
    problem = bc.Problem(X, Y, None, penalty, fit_intercept=True, standardize=True)
    lam = 2 * np.sqrt(2) * penalty.dual_norm([1, 0.5]) * (1 + side * 4e-15)
    cert = bc.certify(problem, lam, [1, 0], solver="prox")
    assert cert.verdict is (SUCCESS if side > 0 else FAILURE)
    assert alone(cert) == (side < 0)
    found = bc.verify(tmp_path / "proof.npz")
    assert found.verification[1:3] == (UNDECIDED, cert.verdict)
    assert "The fast checker leaves it undecided. The standalone verifier proves" in repr(found)


def test_save_refines_what_only_the_checker_could_decide(alone, tmp_path):
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((20, 4)), rng.standard_normal((20, 3))
    wide = bc.certify(bc.Problem(X, Y, penalty=bc.L2()), 0.05, [1, 1, 1, 0], solver="prox")
    problem = bc.Problem(X, Y, penalty=bc.L2(), weights=[1, 1, 1, wide.upper[3, 0] * (1 + 1e-10)])
    cert = bc.certify(problem, 0.05, [1, 1, 1, 0], solver="prox")
    assert (cert.verdict, cert.refined, alone(cert)) == (SUCCESS, (), 0)
    assert bc.verify(tmp_path / "proof.npz").refined


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_a_tie_is_proved_from_equal_columns(penalty, alone):
    rng = np.random.default_rng(1)
    X = rng.integers(-9, 10, (12, 4)).astype(float)
    Y = X @ np.ones((4, 2)) + rng.standard_normal((12, 2))
    X = np.c_[X, 3 * X[:, 1] + 1, 7 * X[:, 0]]
    problem = bc.Problem(X, Y, bc.Partition([2] * 3), penalty, None, True, True)
    assert alone(bc.certify(problem, 0.5, [1, 1, 0], solver="prox")) == 1


def test_a_tie_is_proved_from_stored_rationals(alone):
    """The third column is the mean of the others, and the solution is (7/9, 1/9)."""
    problem = bc.Problem([[3, 0, 1.5], [0, 3, 1.5]], [3, 1])
    cert = bc.certify(problem, 1.0, [1, 1, 0], solver="prox")
    assert (cert.rational[0].denominator, alone(cert)) == (9, 1)


def test_a_claimed_tie_between_unequal_columns_proves_nothing():
    problem = bc.Problem([[1, 1 - 2.0**-45]], [3])
    cert = bc.certify(problem, 1.0, [1, 0], solver="prox")
    column = verifier.BlockColumn(evidence.rational_data(cert), 0)
    heavier = np.array([[3 - verifier.HEAVIER], [fmpq(0)], [fmpq(0)]])
    assert (cert.verdict, column.bounds(heavier, tie=1)) == (SUCCESS, {})


def test_a_disagreement_is_an_error(tmp_path, monkeypatch, capsys):
    bc.certify(bc.Problem(np.eye(2), [3, 1]), 0.75, [1, 0]).save(tmp_path / "proof.npz")
    dual = verifier.Norm.dual
    monkeypatch.setattr(verifier.Norm, "dual", lambda self, sizes: dual(self, sizes) * 9 / 10)
    monkeypatch.setattr(verifier.Norm, "value", lambda self, sizes: sum(sizes))
    with pytest.raises(bc.DisagreementError, match="Nothing is proved"):
        bc.verify(tmp_path / "proof.npz")
    assert command("verify", tmp_path / "proof.npz") == 2
    assert "success" not in capsys.readouterr().out


def test_past_the_stated_size_only_the_checker_runs(tmp_path, monkeypatch):
    bc.certify(bc.Problem(np.eye(2), [3, 1]), 0.75, [1, 0]).save(tmp_path / "proof.npz")
    monkeypatch.setattr(evidence, "MAX_ENTRIES", 3)
    cert = bc.verify(tmp_path / "proof.npz")
    assert cert.verification[1:3] == (SUCCESS, None)
    assert "verifier was not run" in repr(cert)


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("v1-tie", FAILURE),  # X = I₂, y = (3, 1), λ = ½
        ("v1-standardised-tie", FAILURE),  # orthogonal columns with deviations 2 and 3
        ("v1-narrow", SUCCESS),  # the ratio is √2/λ, with λ = √2·(1 + 2e-15)
        ("v1-false-success", FAILURE),  # x and 3x, which version 1 called a success
        ("v2-refined", SUCCESS),  # as v1-narrow
    ],
)
def test_stored_files_of_every_version(name, verdict, tmp_path, alone):
    cert = bc.verify(STORED / f"{name}.npz")
    assert cert.verdict is verdict
    assert alone(cert) == (verdict is FAILURE)


def test_the_command_compares_the_data_and_the_names(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = pd.DataFrame(2 * np.eye(4), columns=list("abcd"))
    Y = pd.DataFrame({"u": [6, -2, 0.4, 0], "v": [2, 0, 0.2, -0.6]})
    X.to_csv("X.csv", index=False), Y.to_csv("Y.csv", index=False)
    Path("groups.csv").write_text("name,group\na,odd\nb,even\nc,odd\nd,even\n")
    assert command("certify", "X.csv", "Y.csv", "--rows=groups.csv", "--lam=2.1", "--save=p") == 0
    digest = capsys.readouterr().out.split()[-1]

    def verify(*words):
        status = command("verify", "p", *words)
        return status, "".join(capsys.readouterr())

    X.join(Y).to_csv("both.csv", index=False)
    for words, name in (
        ([], "odd"),
        (["--data", "X.csv", "Y.csv"], "a+c"),
        (["--data", "both.csv", "--target=u", "--target=v", "--rows=groups.csv"], "odd"),
    ):
        status, text = verify(*words)
        assert (status, "not compared" in text) == (0, not words)
        assert all(part in text for part in (digest, "λ = 2.1,", f"of 2 blocks: {name}\n"))
    record = json.loads(verify("--json")[1])
    assert (record["digest"], record["checker"], record["verifier"]) == (digest, *["success"] * 2)

    X.set_axis(list("bacd"), axis=1).to_csv("swapped.csv", index=False)
    (Y + 1e-9).to_csv("moved.csv", index=False)
    X.iloc[:, :3].to_csv("narrow.csv", index=False)
    Path("other.csv").write_text("name,group\na,even\nb,odd\nc,even\nd,odd\n")
    for words, cause in (
        ("--data swapped.csv Y.csv", "feature_names ('a' for 'b'"),
        ("--data X.csv moved.csv", "differs in Y"),
        ("--data narrow.csv Y.csv", "(4, 3)"),
        ("--data X.csv Y.csv --rows other.csv", "row_labels"),
        ("--data X.csv Y.csv --rows 2", "blocks"),
        ("Y.csv", "go with --data"),
    ):
        status, text = verify(*words.split())
        assert (status, cause in text) == (2, True)


def test_yeast(data_dir, alone):
    X, Y, _ = read_data(data_dir, "yeast")
    problem = bc.Problem(X, Y, fit_intercept=True, standardize=True)
    cert = bc.certify(problem, 0.3 * problem.lambda_max, solver="prox")
    assert all(words in repr(cert) for words in ("Selected 20 of 106 blocks", "margin 0.0028"))
    assert alone(cert) == 0


@pytest.mark.parametrize("columns", [None, 1, True, "", {}, [1], [-1], [[1]], [True]], ids=repr)
def test_no_column_is_flattened_on_the_word_of_a_file(columns, tmp_path):
    file, X = tmp_path / "proof.npz", np.array([[1.0, 1], [2, -1], [3, 5]])
    bc.certify(bc.Problem(X, X[:, 1], standardize=True), 0.01, [1, 0]).save(file)
    assert verifier.main([str(file)]) == 1
    arrays = dict(np.load(file))
    manifest = json.loads(arrays["manifest"].tobytes()) | {"constant_columns": columns}
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    np.savez(file, **arrays)
    assert verifier.main([str(file)]) == command("verify", file) == 2
