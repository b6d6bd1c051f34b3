"""Files of version 3: whatever is edited, `verify` refuses the file or is right about it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import blockcvx as bc
from blockcvx.certificate import verifier
from tests.oracles import losses, sweep
from tests.oracles.composite import Formula
from tests.oracles.smooth import Question

# Logistic, two tasks and a missing response, at a margin that needs a refined candidate.
STORED = Path(__file__).with_name("stored") / "v3-tasks-refined.npz"
NORMS = {"linf": losses.LINF, "l1": losses.L1, "l2": losses.L2}


def contents(file):
    with np.load(file) as archive:
        arrays = dict(archive)
    return arrays | json.loads(arrays.pop("manifest").tobytes())


def write(file, fields):
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    text = json.dumps({name: value for name, value in fields.items() if name not in arrays})
    np.savez(file, manifest=np.frombuffer(text.encode(), np.uint8), **arrays)
    return file


def question_in(fields):
    """The file's problem, read as the manual describes the format."""
    X, Y, penalty = fields["X"], fields["Y"].reshape(len(fields["X"]), -1), fields["penalty"]
    if "task" in fields:
        Y = np.where(fields["task"][:, None] == np.arange(len(fields["col_block"])), Y, np.nan)
    return Question(
        X=X,
        Y=Y,
        s=np.ones(len(X)),
        owner=fields["row_block"],
        col_owner=fields["col_block"],
        loss=fields["loss"]["name"],
        delta=fields["loss"].get("delta", 1.0),
        norm=NORMS[penalty.get("base", penalty)["name"]],
        share=penalty.get("l1_ratio", 1.0),
        weights=fields["weights"],
        support=fields["support"],
        lam=fields["lam"],
        intercept=fields["fit_intercept"],
        standardize=fields["standardize"],
    )


def candidate(theta, tie=None):
    """Rationals as a refined candidate for the first block column."""
    numerators = [[hex(int((entry * 2**200).floor())) for entry in row] for row in theta]
    return {"column": 0, "tie": tie, "numerators": numerators, "denominator": hex(2**200)}


def _set(name, place, value):
    def change(fields):
        array = fields[name].astype(np.result_type(fields[name], value))
        array[place] = value
        return {name: array}

    return change


def _refined(**changes):
    return lambda fields: {"refined": [fields["refined"][0] | changes]}


def _to(**changes):
    return lambda _: changes


def _huber(delta):
    return _to(loss={"name": "huber", "delta": delta})


ANSWERED = {
    "nothing": _to(),
    "squared": _to(loss={"name": "squared"}),
    "poisson": _to(loss={"name": "poisson"}),
    "δ of 0.4": _huber(0.4),
    "δ of 1e50": _huber(1e50),
    "ridge": _to(penalty={"name": "elastic-net", "l1_ratio": 0.5, "base": {"name": "l2"}}),
    "another task": _set("task", 0, 1),
    "tasks swapped": lambda fields: {"task": 1 - fields["task"]},
    "tasks as bytes": lambda fields: {"task": fields["task"].astype(np.uint8)},
    "one more NaN": _set("Y", 3, np.nan),
    "no NaN": lambda fields: {"Y": np.nan_to_num(fields["Y"])},
    "no intercept": _to(fit_intercept=False),
    "not standardised": _to(standardize=False),
    "larger λ": lambda fields: {"lam": fields["lam"] * (1 + 1e-14)},
    "smaller λ": lambda fields: {"lam": fields["lam"] * (1 - 1e-14)},
    "intercept off": _to(refined=[], intercept=np.array([1.0, -2.0])),
    "intercept huge": _to(refined=[], intercept=np.array([1e308, -1e308])),
    "theta huge": _to(refined=[], theta=np.full((3, 2), 1e308)),
    "not refined": _to(refined=[]),
    "refined to nothing": _refined(numerators=[]),
    "refined too short": _refined(numerators=[["0x1", "0x1"]]),
    "refined huge": _refined(numerators=[[hex(7**3000), hex(-(5**4000))]] * 3),
    "refined tiny": _refined(denominator=hex(7**3000)),
    "an inactive tie": _refined(tie=2),
    "an active tie": _refined(tie=0),
}
REFUSED = {
    "multinomial": _to(loss={"name": "multinomial"}),
    "unknown loss": _to(loss={"name": "hinge"}),
    "loss as text": _to(loss="logistic"),
    "no δ": _to(loss={"name": "huber"}),
    **{f"δ of {delta!r}": _huber(delta) for delta in (0, -1.0, np.nan, np.inf, "1", None)},
    "version 2": _to(version=2),
    "a third task": _set("task", 0, 2),
    "a negative task": _set("task", 0, -1),
    "half a task": _set("task", 0, 0.5),
    "a task with no rows": _set("task", slice(None), 1),
    "too few tasks": lambda fields: {"task": fields["task"][1:]},
    "a task all NaN": _set("Y", slice(None, None, 2), np.nan),
    "all NaN": _set("Y", slice(None), np.nan),
    "half a class": _set("Y", 0, 0.5),
    "infinite response": _set("Y", 0, np.inf),
    "NaN in X": _set("X", (0, 0), np.nan),
    "NaN intercept": _set("intercept", 0, np.nan),
    "short intercept": _to(intercept=np.zeros(1)),
    "denominator 0": _refined(denominator="0x0"),
}


def test_the_stored_file_still_proves_its_verdict(capsys):
    fields, cert = contents(STORED), bc.verify(STORED)
    instance = losses.answered(question_in(fields), by_task=True)
    assert (fields["version"], len(fields["refined"])) == (3, 1)
    assert 0 < 1 - instance.squared_ratios()[2, 0] < sweep.exact(1e-14).item()
    assert (cert.verdict, cert.unique, cert.exact_recovery) == (bc.Verdict.SUCCESS, True, True)
    assert verifier.main([str(STORED)]) == 0
    assert f"Digest: {cert.verification.digest}" in capsys.readouterr().out
    assert cert.verification.digest.startswith("93f41ad8cb26ed66")


@pytest.mark.parametrize("edit", ANSWERED)
def test_an_edited_file_gets_no_false_claim(edit, tmp_path):
    fields = contents(STORED)
    fields |= ANSWERED[edit](fields)
    file, instance = write(tmp_path / "proof.npz", fields), losses.answered(question_in(fields))
    cert = bc.verify(file)
    assert losses.faults(cert, instance) == []
    assert repr(cert).startswith(f"Verdict: {cert.verdict}")
    status = ["success", "failure", "error", "undecided"].index(str(cert.verdict))
    assert verifier.main([str(file)]) == status


@pytest.mark.parametrize("edit", REFUSED)
def test_a_file_that_states_no_problem_is_refused(edit, tmp_path):
    fields = contents(STORED)
    file = write(tmp_path / "proof.npz", fields | REFUSED[edit](fields))
    with pytest.raises(bc.InputError, match="not a usable blockcvx certificate"):
        bc.verify(file)
    assert verifier.main([str(file)]) == 2


def test_a_tie_that_is_offered_under_a_ridge_term_gives_no_false_bound(tmp_path):
    """Duplicates do not tie then, and a heavier active copy can lower the inactive one's ratio."""
    X = np.array([[1.0, -3, 1, -3], [0.0625, 0, 0.0625, 0]])
    plain = Question(
        *(
            X,
            np.c_[[-2.75, 15.5]],
            np.ones(2),
            np.array([0, 0, 1, 1]),
            np.array([0]),
            "squared",
            1.0,
        ),
        *(Formula("linf", 1.0), 0.5, np.ones((2, 1)), np.c_[[True, False]], 0.25, False, False),
    )
    instance = losses.answered(plain)
    heavier = losses.answered(replace(plain, weights=np.c_[[float(verifier.HEAVIER), 1]]))
    bc.certify(instance.problem, plain.lam, plain.support).save(file := tmp_path / "proof.npz")
    write(file, contents(file) | {"refined": [candidate(heavier.oracles[0].theta[:2], tie=1)]})
    assert losses.faults(bc.verify(file), instance) == []


@pytest.mark.parametrize(
    ("named", "change"),
    [
        ("loss", {"loss": bc.Poisson()}),
        ("task", {"task": np.arange(24) // 12}),
        ("penalty", {"penalty": bc.ElasticNet(0.5, bc.L2())}),
    ],
)
def test_another_problem_is_told_by_what_differs(named, change):
    fields = contents(STORED)
    options = {"penalty": bc.L2(), "loss": bc.Logistic(), "task": fields["task"], "missing": "skip"}
    options |= {"fit_intercept": True, "standardize": True, "weights": fields["weights"]}
    assert bc.verify(STORED, bc.Problem(fields["X"], fields["Y"], **options)).verification.compared
    with pytest.raises(bc.InputError, match=f"differs in {named}$"):
        bc.verify(STORED, bc.Problem(fields["X"], fields["Y"], **options | change))


def test_another_delta_is_another_loss(tmp_path):
    problems = [bc.Problem(np.eye(2), [3, 1], loss=bc.Huber(delta)) for delta in (1, 1 + 1e-15)]
    digests = {bc.certify(problem, 2.0).save(tmp_path / "proof.npz") for problem in problems}
    assert len(digests) == 2
    with pytest.raises(bc.InputError, match=r"differs in loss$"):
        bc.verify(tmp_path / "proof.npz", problems[0])
