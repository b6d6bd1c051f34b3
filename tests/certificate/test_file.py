"""Saved certificates: round trips, and files that are edited, damaged or foreign."""

import io
import json
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import blockcvx as bc
from blockcvx.certificate import storage
from blockcvx.errors import InputError, SizeLimitError

# X = I₂, y = (3, 1), λ = ½ and the first block: an exact tie, written by format version 1.
VERSION_1 = Path(__file__).with_name("stored") / "v1-tie.npz"
DATA = bc.datasets.make_block_regression(30, 8, 2, 2, 1, sigma=0.1, magnitude=1, seed=0)


def certified(X=DATA.X, Y=DATA.Y, blocks=DATA.blocks, truth=None, lam=0.5, **options):
    return bc.certify(bc.Problem(X, Y, blocks, **options), lam, truth=truth, solver="prox")


@pytest.fixture
def file(tmp_path):
    certified(truth=DATA.theta, standardize=True).save(tmp_path / "proof.npz")
    return tmp_path / "proof.npz"


def edit(file, manifest=(), **changes):
    with np.load(file) as archive:
        arrays = dict(archive)
    text = json.dumps(json.loads(arrays["manifest"].tobytes()) | dict(manifest))
    arrays |= {"manifest": np.frombuffer(text.encode(), np.uint8), **changes}
    np.savez(file, **{name: array for name, array in arrays.items() if array is not None})


CASES = {
    "plain": certified,
    "sparse": lambda: certified(csr_array(DATA.X), fit_intercept=True, standardize=True),
    "names": lambda: certified(
        pd.DataFrame(DATA.X, columns=list("αβγδεζηθ")),
        pd.Series(DATA.Y[:, 0], name="y"),
        bc.Partition.from_labels(list("abcdabcd")),
    ),
    "weights": lambda: certified(
        penalty=bc.L2(), weights=[0, np.inf, 1, 2], sample_weight=np.arange(30.0)
    ),
    "truth": lambda: certified(truth=DATA.theta),
    "failed truth": lambda: certified(truth=DATA.theta, lam=0.001),
    "tie": lambda: bc.certify(bc.Problem(np.eye(2), [3, 1]), 0.5, [1, 0], solver="prox"),
    "empty tie": lambda: bc.certify(bc.Problem(np.eye(2), [1, 0]), 0.5, [0, 0], solver="prox"),
}


@pytest.mark.parametrize("name", CASES)
def test_round_trip(name, tmp_path):
    cert = CASES[name]()
    digest = cert.save(tmp_path / "proof")
    again = bc.verify(tmp_path / "proof", cert.problem)
    assert again.verdict is cert.verdict is not bc.Verdict.UNDECIDED
    assert repr(replace(again, verification=None)) == repr(cert)
    assert again.verification == (digest, cert.verdict, cert.verdict, True)
    for field in ("theta", "support", "lower", "upper", "unique", "exact_recovery", "max_error"):
        np.testing.assert_array_equal(getattr(again, field), getattr(cert, field))


def test_version_1_opens_without_any_solver():
    script = (
        "import sys, blockcvx; cert = blockcvx.verify(sys.argv[1]);"
        "print(cert.verdict, cert.theta, cert.upper[1], {'cvxpy', 'numba'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", script, VERSION_1], capture_output=True, text=True)
    assert run.stdout.strip() == "failure [2. 0.] [1.] set()"


def test_another_problem_is_named(file):
    with pytest.raises(InputError, match=r"differs in Y, standardize$"):
        bc.verify(file, bc.Problem(DATA.X, DATA.Y + 1e-12, DATA.blocks))


def test_stored_verdicts_are_ignored_and_edited_data_get_their_own(file):
    assert bc.verify(file).verdict is bc.Verdict.SUCCESS
    edit(file, {"verdict": "success"}, support=0 * DATA.support, truth=None, upper=np.zeros((4, 1)))
    assert bc.verify(file).verdict is bc.Verdict.FAILURE


def test_an_edited_lambda_or_theta_proves_no_false_success(file):
    edit(file, {"lam": 0.001})
    assert certified(truth=DATA.theta, standardize=True, lam=0.001).verdict is bc.Verdict.FAILURE
    for theta in (DATA.theta, 0 * DATA.theta, 1e300 * DATA.theta):
        edit(file, theta=theta)
        assert bc.verify(file).verdict is not bc.Verdict.SUCCESS


@pytest.mark.parametrize(
    ("manifest", "arrays", "cause"),
    [
        ({"version": 5}, {}, "version 5"),
        ({"version": 3}, {}, "names a loss"),
        ({"loss": {"name": "huber", "delta": 1.0}}, {}, "names a loss"),
        ({"format": "other"}, {}, "another format"),
        ({"lam": -1}, {}, "lam is -1"),
        ({"penalty": {"name": "os.system"}}, {}, "penalty is"),
        ({"rational": {"7": {"numerators": [], "denominator": "0x1"}}}, {}, "block column"),
        ({"rational": {"0": {"numerators": [], "denominator": "0x0"}}}, {}, "denominator"),
        ({}, {"X": None}, "lacks 'X'"),
        ({}, {"X": DATA.X * np.nan}, "NaN"),
        ({}, {"X": DATA.X.astype(object)}, "allow_pickle"),
        ({}, {"X_data": [1.0], "X_indices": [0], "X_indptr": [0] + [1] * 8}, "one X"),
        ({}, {"X": np.full((30, 8), 2**60 + 1)}, "does not hold doubles"),
        ({"constant_columns": [2]}, {}, "as constant that is not"),
        ({"feature_names": "abcdefgh"}, {}, "not a list of names"),
        ({"penalty": {"name": "dirty"}}, {}, "lacks 'l1_weight'"),
        ({"refined": [{"column": 0, "tie": 9}]}, {}, "block column 9"),
        ({}, {"weights": -np.ones((4, 1))}, "negative"),
        ({}, {"row_block": np.arange(8) * 10**9}, "out of range"),
        ({}, {"truth": np.ones((8, 2))}, "not that of its truth"),
    ],
)
def test_edits_get_a_clear_error(file, manifest, arrays, cause):
    edit(file, manifest, **arrays)
    with pytest.raises(InputError, match=cause):
        bc.verify(file)


def test_foreign_files(tmp_path):
    np.savez(tmp_path / "arrays.npz", X=DATA.X)
    (tmp_path / "table.csv").write_text("1,2\n")
    (tmp_path / "empty").touch()
    for path in [*tmp_path.iterdir(), tmp_path, tmp_path / "missing"]:
        with pytest.raises(InputError, match="certificate"):
            bc.verify(path)


def test_oversized_files(file, monkeypatch):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**6)}
    )
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("huge.npy", header.getvalue())
    with pytest.raises(InputError, match="not a usable"):
        bc.verify(file)
    monkeypatch.setattr(storage, "MAX_BYTES", 1000)
    with pytest.raises(SizeLimitError, match="1,000"):
        bc.verify(file)
    with pytest.raises(SizeLimitError):
        certified().save(file)


def outcome(file):
    try:
        return bc.verify(file).verdict
    except InputError:
        return None


def test_truncated_and_corrupted_bytes(tmp_path):
    whole, rng, file = VERSION_1.read_bytes(), np.random.default_rng(0), tmp_path / "damaged"
    for length in range(0, len(whole), 61):
        file.write_bytes(whole[:length])
        assert outcome(file) is None
    for _ in range(400):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(len(whole), size=2)] = rng.integers(256, size=2)
        file.write_bytes(damaged.tobytes())
        assert outcome(file) in (None, bc.Verdict.FAILURE)


def test_any_field_of_any_type_gives_an_error_or_no_false_success(tmp_path):
    file = tmp_path / "edited.npz"
    with np.load(VERSION_1) as archive:
        fields, names = json.loads(archive["manifest"].tobytes()), set(archive) - {"manifest"}
    values = [None, True, 0, 1e-320, "", "\x1b[2J", [], [[]], ["a"], {}, {"0": {}}, {"name": []}]
    arrays = [np.zeros(shape, kind) for shape in [(), 0, 2, (2, 1), (2, 2, 2)] for kind in "?id"]
    edits = [({field: value}, {}) for field in fields for value in values]
    edits += [
        ({}, {name: array}) for name in [*sorted(names), "scale", "truth"] for array in arrays
    ]
    for manifest, changes in edits:
        file.write_bytes(VERSION_1.read_bytes())
        edit(file, manifest, **changes)
        if outcome(file) is bc.Verdict.SUCCESS:  # only other data can succeed
            assert {"X", "Y", "weights"} & set(changes) or {"lam", "fit_intercept"} & set(manifest)
