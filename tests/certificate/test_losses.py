"""Certificates for other losses, tasks and the elastic net, against `SmoothOracle` and by hand."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import blockcvx as bc
from blockcvx.certificate import check, verifier
from tests.oracles import losses
from tests.oracles.composite import NoAnswerError
from tests.oracles.smooth import Question, SmoothOracle

NAN = np.nan


def question_of(X, Y, loss, lam, support, norm=losses.L2, **changes):
    """One block for each row of Θ."""
    X, Y = np.array(X, float), np.array(Y, float).reshape(len(X), -1)
    (d, p), r = X.shape, Y.shape[1]
    plain = Question(
        *(X, Y, np.ones(d), np.arange(p), np.zeros(r, int), loss, 1.0, norm, 1.0),
        *(np.ones((p, 1)), np.array(support, bool)[:, None], lam, False, False),
    )
    return replace(plain, **changes)


def drawn(loss, r, lam, **changes):
    """Four predictors, of which the first two matter."""
    rng = np.random.default_rng(3)
    X = np.round(4 * rng.standard_normal((40, 4))) / 4
    Y = losses.draw_responses(rng, loss, X[:, :2] @ rng.uniform(-1.5, 1.5, (2, r)))
    return question_of(X, Y, loss, lam, [1, 1, 0, 0], **changes)


def test_the_oracle_meets_a_closed_form_from_a_poor_start():
    # With x = (1, −1) and y = (1, 0), the active block has 1 − μ(θ) = λ, and R = (λ, −λ).
    question = question_of([[1, 1], [-1, 0]], [1, 0], "logistic", 0.25, [1, 0])
    oracle = SmoothOracle(question, 0, np.array([[0.3], [0], [0]]))
    assert float(oracle.theta[0, 0]) == pytest.approx(math.log(3), rel=1e-15)
    assert oracle.squared_ratios[0] == 1
    assert abs(float(4 * oracle.squared_ratios[1] - 1)) < 1e-60


def test_the_oracle_accepts_no_wrong_pattern():
    question = question_of([[1, 1], [-1, 0]], [1, 0], "logistic", 0.25, [1, 0])
    with pytest.raises(NoAnswerError):
        SmoothOracle(question, 0, np.array([[-0.3], [0], [0]]))


def test_false_claims_are_noticed():
    instance = losses.answered(drawn("poisson", 2, 0.3))
    cert = bc.certify(instance.problem, instance.lam, instance.support)
    assert losses.faults(cert, instance) == []
    lies = {
        "lower": cert.upper + 1e-14,
        "upper": cert.lower * (1 - 1e-14),
        "verdict": bc.Verdict.FAILURE if str(cert.verdict) == "success" else bc.Verdict.SUCCESS,
        "nonzero": ~cert.support,
        "excluded": cert.support,
        "unique": False,
        "exact_recovery": not cert.exact_recovery,
        "distance": 1e-30,
    }
    for name, lie in lies.items():
        assert losses.faults(replace(cert, **{name: lie}), instance) == [name]


@pytest.mark.parametrize("seed", range(40))
def test_every_claim_near_the_boundary_is_true_and_decided(seed, tmp_path):
    assert losses.check_instance(seed, Counter(), tmp_path / "proof.npz") == []


@pytest.mark.parametrize("seed", [579, 669, 834])
def test_huber_without_an_intercept_is_refined_to_a_verdict(seed, tmp_path):
    assert losses.check_instance(seed, Counter(), tmp_path / "proof.npz") == []


def _dependent_in_one_task():
    question = drawn("poisson", 2, 0.05, norm=losses.L1)
    X, Y = question.X.copy(), question.Y.copy()
    X[::2, 1], Y[1::2, 0], Y[::2, 1] = X[::2, 0], NAN, NAN
    return replace(question, X=X, Y=Y, **EVERY_BLOCK)


EVERY_BLOCK = {"support": np.ones((4, 1), bool)}
NOT_UNIQUE = {
    # Every θ in [0, 9] is optimal.
    "Huber": lambda: question_of(np.ones((4, 1)), [10, 10, 10, -10], "huber", 0.5, [1]),
    # A row can shift between its two middle entries.
    "two classes": lambda: replace(drawn("multinomial", 2, 0.02, norm=losses.L1), **EVERY_BLOCK),
    "four classes": lambda: replace(drawn("multinomial", 4, 0.01, norm=losses.L1), **EVERY_BLOCK),
    "unpenalised row": lambda: drawn("multinomial", 3, 0.3, weights=np.c_[[0.0, 1, 1, 1]]),
    "dependent in one task": _dependent_in_one_task,
}


@pytest.mark.parametrize("case", NOT_UNIQUE)
def test_one_of_many_solutions_is_never_called_unique(case, tmp_path):
    instance = losses.answered(NOT_UNIQUE[case](), by_task="task" in case)
    assert not instance.oracles[0].is_unique()
    asked, rng = (instance.problem, instance.lam, instance.support), np.random.default_rng(0)
    cert = bc.certify(*asked)
    candidates = [losses.spoiled(cert.theta, rng) for _ in range(4)]
    candidates += [np.full(cert.theta.shape, end) for end in (0.0, 4.0, 9.0)]
    for each in [cert, bc.certify(*asked[:2]), *(check(*asked, theta) for theta in candidates)]:
        assert each.unique is not True
        assert each.distance is None
        assert each.own_support or losses.faults(each, instance) == []
    assert losses.faults_once_saved(cert, instance, tmp_path / "proof.npz") == []


def test_an_odd_number_of_classes_has_a_unique_median():
    instance = losses.answered(drawn("multinomial", 3, 0.1, norm=losses.L1, intercept=True))
    cert = bc.certify(instance.problem, instance.lam, instance.support)
    assert cert.unique
    assert losses.faults(cert, instance) == []


def test_a_tie_with_a_duplicate_is_proved_by_the_standalone_verifier_too(tmp_path):
    problem = bc.Problem([[1, 1], [2, 2], [-1, -1]], [1, 1, 0], loss=bc.Logistic())
    cert = bc.certify(problem, 0.1, [True, False])
    cert.save(tmp_path / "proof.npz")
    assert cert.verdict is bc.Verdict.FAILURE
    assert verifier.main([str(tmp_path / "proof.npz")]) == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_own_support_holds_the_whole_solution(seed):
    question = losses.make_instance(seed).oracles[0].question
    cert = bc.certify(losses.problem_of(question), question.lam)
    assert cert.verdict is bc.Verdict.SUCCESS
    assert losses.faults(cert, losses.answered(replace(question, support=cert.support))) == []


@pytest.mark.parametrize("lam", [0.01, 0.15, 5])
@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson", "huber"])
def test_errors_against_a_truth_are_those_of_the_whole_solution(loss, lam, tmp_path):
    question = drawn(loss, 3, lam, intercept=True, standardize=True)
    instance, truth = losses.answered(question), np.outer([1, -1, 0, 0], [1, 0.5, -1.5])
    whole = losses.answered(replace(question, **EVERY_BLOCK)).oracles[0].theta.astype(float)
    used = whole.any(axis=1)
    cert = bc.certify(instance.problem, lam, truth=truth)
    cert.save(tmp_path / "proof.npz")
    again = bc.verify(tmp_path / "proof.npz")
    assert losses.faults(cert, instance) == losses.faults(again, instance) == []
    assert (cert.false_positives, cert.false_negatives) == (used[2:].sum(), (~used[:2]).sum())
    assert cert.max_error == pytest.approx(np.abs(whole - truth).max(), rel=1e-4)
    assert cert.noise_term is None
    for name in ("false_positives", "false_negatives", "max_error"):
        # After a failure, `verify` leaves out what the stored estimate is too rough to confirm.
        allowed = [getattr(cert, name)] + [None] * (cert.verdict is bc.Verdict.FAILURE)
        assert getattr(again, name) in allowed


WINDOWS = {
    "logistic": lambda: drawn("logistic", 2, 1, norm=losses.LINF, intercept=True),
    "multinomial": lambda: drawn("multinomial", 3, 1, intercept=True, standardize=True),
    "poisson": lambda: drawn("poisson", 2, 1, norm=losses.L1),
    "huber": lambda: drawn("huber", 2, 1, norm=losses.LINF),
    "elastic net": lambda: drawn("squared", 2, 1, norm=losses.L1, share=0.6),
}


@pytest.mark.parametrize("case", WINDOWS)
def test_the_window_ends_where_the_oracle_changes_its_answer(case):
    question = WINDOWS[case]()
    problem = losses.problem_of(question)
    window = bc.recovery_window(problem, question.support, resolution=0.5, min_ratio=0.03)
    ends = {end for interval in window.success + window.exact for end in interval} - {0, math.inf}
    assert len(ends) > 1
    near_ends = np.outer(list(ends), [1 - 1e-4, 1 + 1e-4]).ravel()
    for lam in [*near_ends, *window.lambda_max * np.geomspace(0.05, 2, 3)]:
        if any(low < lam < high for low, high in window.undecided):
            assert lam < 0.05 * window.lambda_max
            continue
        (oracle,) = losses.answered(replace(question, lam=lam)).oracles
        succeeds = max(oracle.squared_ratios[2:]) < 1
        recovers = succeeds and oracle.is_always_nonzero(0) and oracle.is_always_nonzero(1)
        assert any(low < lam < high for low, high in window.success) == succeeds
        assert any(low < lam < high for low, high in window.exact) == recovers
    with pytest.raises(bc.InputError, match=r"piecewise linear.*grid"):
        bc.recovery_window(problem, question.support, method="path")


# From glmnet 4.1-6 with thresh=1e-20: λ, the number of selected columns and the margin.
@pytest.mark.parametrize(
    ("name", "suffix", "loss", "lam", "n_selected", "margin"),
    [
        ("glmnet_binomial", "", bc.Logistic(), 0.05, 13, 0.0352),
        ("glmnet_poisson", "", bc.Poisson(), 1, 6, 0.1240),
        ("glmnet_multinomial", "", bc.Multinomial(), 0.05, 11, 0.0384),
        ("srbct", "_train", bc.Multinomial(), 0.2, 21, 0.0080),
    ],
)
def test_glmnet_margins(data_dir, name, suffix, loss, lam, n_selected, margin):
    X, y = (pd.read_csv(data_dir / name / f"{part}{suffix}.csv") for part in "Xy")
    problem = bc.Problem(X, y, penalty=bc.L2(), fit_intercept=True, standardize=True, loss=loss)
    cert = bc.certify(problem, lam)
    assert cert.verdict is bc.Verdict.SUCCESS
    assert cert.rigorous
    assert cert.unique
    assert cert.nonzero.sum() == n_selected
    assert cert.margin == pytest.approx(margin, abs=5e-5)


def test_no_candidate_succeeds_where_there_is_no_solution():
    problem = bc.Problem([[1, 1], [2, 0], [-1, 1]], [1, 1, 0], weights=[0, 1], loss=bc.Logistic())
    with pytest.raises(bc.errors.SeparationError):
        bc.certificate.check(problem, 0.1, [True, True], [1, 0])
