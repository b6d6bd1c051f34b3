"""Whatever is edited in a saved file, each sentence that `verify` prints is true of the edited
file, by the exact oracle, or the file is refused."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csc_array

import blockcvx as bc
from blockcvx.certificate import verifier
from tests.oracles import sweep

NAMES = ["age", "dose", "mass", "size", "time"]
BASES = ["own", "truth", "failed truth", "tie", "exact tie", "sparse"]
FIELDS = [
    *("X", "X_data", "X_indices", "X_indptr", "Y", "row_block", "col_block", "weights"),
    *("sample_weight", "scale", "support", "theta", "truth", "estimate", "format", "version"),
    *("lam", "penalty", "fit_intercept", "standardize", "constant_columns", "own_support"),
    *("solver", "feature_names", "response_names", "row_labels", "col_labels"),
    *("rational", "refined"),
]


def certified(base):
    rng = np.random.default_rng(12)
    X, truth = rng.integers(-4, 5, (9, 5)) * 1.0, np.outer([2, -1, 0, 0, 0], [1, 0.5])
    Y = X @ truth + rng.integers(-2, 3, (9, 2)) / 4
    if base == "tie":
        X[:, 4] = 3 * X[:, 0]
    if base == "exact tie":
        X[:, 4] = (X[:, 0] - X[:, 1]) / 2
    problem = bc.Problem(
        csc_array(X) if base == "sparse" else X,
        Y,
        bc.Partition.from_labels("vwxyz") if base == "sparse" else None,
        bc.L1() if base == "exact tie" else bc.LInf(),
        fit_intercept=True,
        standardize=base != "exact tie",
        sample_weight=1.0 + np.arange(9) % 2,
        feature_names=NAMES,
        response_names=["u", "v"],
    )
    choice = {"own": {}, "sparse": {}, "truth": {"truth": truth}, "failed truth": {"truth": truth}}
    lam = 0.01 if base == "failed truth" else 0.3
    return bc.certify(problem, lam, solver="prox", **choice.get(base, {"support": [1, 1, 0, 0, 0]}))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("edits"), {}
    for base in BASES:
        certified(base).save(folder / "proof.npz")
        with np.load(folder / "proof.npz") as archive:
            arrays = dict(archive)
        found[base] = arrays, json.loads(arrays.pop("manifest").tobytes())
    return folder / "proof.npz", found


def edited_array(array, rng):
    array, how = array.copy(), rng.integers(6)
    a, b = rng.choice(array.size, 2, replace=False) if array.size > 1 else (0, 0)
    if how == 0:
        array.flat[[a, b]] = array.flat[[b, a]]
    elif array.dtype.kind != "f":
        array.flat[a] = not array.flat[a] if array.dtype == bool else array.flat[b] + how % 2
    elif how == 1:
        array *= 1 + 10.0 ** -rng.integers(13)
    else:
        array.flat[a] = (0, 1e-100, array.flat[a] * (1 + 9e-13), array.flat[a] + 1)[how - 2]
    return array


def edited_value(value, rng):
    if isinstance(value, bool):
        return not value
    if isinstance(value, float):
        return value * rng.choice([0.1, 0.9, 1 + 1e-12, 1.1, 10])
    if isinstance(value, int):
        return value + int(rng.choice([-1, 1]))
    if isinstance(value, str):
        return hex(int(value, 16) + 1) if "0x" in value else str(rng.choice(["l1", "linf", "scs"]))
    if not value:
        return [None, [0], NAMES[::-1], ["both"]][rng.integers(4)]
    if isinstance(value, list) and rng.random() < 0.4:
        return value[::-1]
    key = list(value)[rng.integers(len(value))] if isinstance(value, dict) else 0
    value = value.copy()
    value[key] = edited_value(value[key], rng)
    return value


def instance_of(arrays, manifest):
    """The edited file's problem for the oracle, read as the manual describes the format."""
    Y, owner, s = arrays["Y"], arrays["row_block"], arrays["sample_weight"]
    X = arrays.get("X")
    if X is None:
        parts = arrays["X_data"], arrays["X_indices"], arrays["X_indptr"]
        X = csc_array(parts, shape=(len(Y), len(owner))).toarray()
    standardize = "scale" in arrays if manifest["version"] == 1 else manifest["standardize"]
    scale = sweep.Deviations(s)(X) if standardize else np.ones(len(owner), int)
    weights, lam, name = arrays["weights"], manifest["lam"], manifest["penalty"]["name"]
    support = arrays["support"] | (weights == 0)
    intercept = manifest["fit_intercept"]
    oracle = sweep.Oracle(X, Y, owner, name, lam, weights[:, 0], support, intercept, scale, s)
    whole = sweep.Oracle(X, Y, owner, name, lam, weights[:, 0], owner * 0 + 1, intercept, scale, s)
    problem = bc.Problem(X, Y, weights=weights, standardize=standardize)
    return sweep.Instance(problem, lam, support, [oracle], "", 0.0), whole


def assert_true(line, cert, instance, whole, arrays, manifest):
    """Check one line against the oracle, or against attributes that `faults` has checked."""
    ratios = np.sqrt(instance.squared_ratios().astype(float))[:, 0]
    labels = manifest["row_labels"] or manifest["feature_names"] or list("01234")
    names = np.array(labels)[:, None] if manifest["row_labels"] else None
    if names is None:
        names = np.array(labels)[arrays["row_block"].argsort()][:, None]
    ratio_of, support = dict(zip(names[:, 0], ratios, strict=True)), instance.support

    def lists(mask):
        return line.split(": ")[1] == (", ".join(names[mask]) or "none")

    def is_near(words, true):
        bound, _, number = words.rpartition(" ")
        if bound:
            return float(number) <= true + 1e-15
        return float(number) == pytest.approx(true, rel=0.05, abs=1e-15)

    if found := re.fullmatch(
        r"Verdict: (\w+) at λ = ([^, ]+)(?:, margin (.*?))?( \(with .*)?", line
    ):
        assert (found[1], float(found[2])) == (str(cert.verdict), manifest["lam"])
        assert found[3] is None or is_near(found[3], 1 - ratios[~support[:, 0]].max())
    elif line.startswith(("Given support", "Tested a support")):
        assert lists(support)
    elif line.startswith("Sample weights"):
        shares = arrays["sample_weight"]
        assert f"to {shares.max():.3g}; {(shares == 0).sum()} of 9 samples" in line
    elif line.startswith("Block weights"):
        assert f"from {arrays['weights'].min():.3g} to {arrays['weights'].max():.3g}" in line
        assert "forced" not in line or lists(np.isinf(arrays["weights"]))
    elif line.startswith("Selected"):
        assert lists(cert.nonzero) or ("all of" in line and (cert.nonzero == support).all())
    elif line.startswith("Not excluded"):
        assert lists(~cert.nonzero & ~cert.excluded)
    elif line.startswith("In the support but zero"):
        assert all(ratio_of[name] < 1 for name in line.split(": ")[1].split(", "))
    elif line.startswith("Duplicate"):
        assert len({round(ratio_of[name], 12) for name in line.split(": ")[1].split(" = ")}) == 1
    elif line.startswith(("Violating", "Closest", "Not told")):
        for name, words in (part.split(" ", 1) for part in line.split(": ")[1].split(", ")):
            ratio = ratio_of[name]
            if words.startswith("exceeds"):
                assert is_near(words.split(" by ")[1], ratio - 1)
            elif " to " in words:
                low, high = (1 + float(end[1:]) for end in words.split(" to "))
                assert low - 1e-15 <= ratio <= high + 1e-15
            elif words == "(just below)":
                assert ratio <= 1
            elif words[0] == "≤":
                parts = words[2:].split("-", 1) if words.startswith("≤ 1-") else [words[2:], 0]
                assert ratio <= float(parts[0]) - float(parts[1])
            elif words[0] == "0":
                assert ratio == pytest.approx(float(words), abs=6e-5)
            else:
                assert ratio == 1 if words == "is an exact tie at 1" else ratio >= 1
    elif line.startswith("Unique solution"):
        words = {True: "proved", False: "disproved", None: "undecided"}
        assert f"solution: {words[cert.unique]}." in line
        assert "recovery" not in line or f"support: {words[cert.exact_recovery]}." in line
        assert "within" not in line or float(line.split("within ")[1].split()[0]) >= cert.distance
    elif line.startswith("Against the truth"):
        solution, truth = whole.theta.astype(float), arrays["truth"]
        used, true = (whole.theta != 0).any(axis=1), truth.any(axis=1)
        counts = f"{(used & ~true).sum()} false positives, {(true & ~used).sum()} false negatives"
        assert "false" not in line or counts in line
        for number in re.findall(r"largest error ([\d.e+-]*\d)", line):
            assert float(number) == pytest.approx(np.abs(solution - truth).max(), rel=0.01)
    elif line.startswith("This proves"):
        assert cert.verdict is (bc.Verdict.FAILURE if "fails" in line else bc.Verdict.SUCCESS)
    elif line.startswith("A tie"):
        assert ratios[~support[:, 0]].max() >= 1
    else:
        assert re.match(r"Problem\(9 sam|Nothing is claimed|The fast checker|The data|Digest", line)


@pytest.mark.parametrize("field", FIELDS)
@settings(max_examples=18)
@given(base=st.sampled_from(BASES), seed=st.integers(0, 10**6))
def test_every_sentence_is_true_of_the_edited_file(originals, field, base, seed):
    (file, found), rng = originals, np.random.default_rng(seed)
    arrays, manifest = (part.copy() for part in found[base])
    if field in manifest:
        manifest[field] = edited_value(manifest[field], rng)
    else:
        arrays[field] = edited_array(arrays.get(field, arrays["theta"]), rng)
    np.savez(file, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays)
    try:
        cert = bc.verify(file)
    except bc.InputError:
        return
    instance, whole = instance_of(arrays, manifest)
    assert sweep.faults(cert, instance) == []
    for line in repr(cert).splitlines():
        assert_true(line, cert, instance, whole, arrays, manifest)
    succeeds = max(instance.squared_ratios()[~instance.support], default=0) < 1
    assert verifier.main([str(file)]) in (3, 0 if succeeds else 1)


def test_the_unedited_files_print_every_kind_of_sentence(originals):
    text = ""
    for base in BASES:
        certified(base).save(originals[0])
        text += repr(bc.verify(originals[0]))
    for words in ("Selected", "Duplicate", "exact tie", "exceeds", "3 false pos", "largest error"):
        assert words in text


def test_a_block_added_at_1e_300_is_not_called_selected(originals):
    file, (arrays, manifest) = originals[0], originals[1]["own"]
    theta, support = arrays["theta"].copy(), arrays["support"].copy()
    theta[3], support[3] = 1e-300, True
    text = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    np.savez(file, manifest=text, **arrays | {"theta": theta, "support": support})
    assert "Selected 2 of 5 blocks: age, dose\n" in repr(bc.verify(file))


def test_an_edited_scale_of_version_1_does_not_break_a_tie(tmp_path):
    with np.load(Path(__file__).with_name("stored") / "v1-false-success.npz") as file:
        arrays = dict(file)
    for factors in ([1, 1 + 9e-13], [1 + 9e-13, 1]):
        np.savez(tmp_path / "proof.npz", **arrays | {"scale": arrays["scale"] * factors})
        assert bc.verify(tmp_path / "proof.npz").verdict is bc.Verdict.FAILURE
