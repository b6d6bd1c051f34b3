"""`sweep` for every loss, tasks, missing responses and the elastic net.

    python -m tests.oracles.losses [count] [first seed]

Each instance is certified, and checked again from a spoiled candidate. Both certificates are saved
and put to `verify` and the standalone verifier. Every enclosure, claim and distance is compared
with `SmoothOracle`. The exit status is 1 if any is wrong.
"""

import math
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.sparse import csc_array

import blockcvx as bc
from blockcvx._utils.progress import track
from blockcvx.certificate import check
from tests.oracles import sweep
from tests.oracles.composite import Formula, NoAnswerError
from tests.oracles.smooth import Question, SmoothOracle

LOSSES = {
    "squared": bc.Squared,
    "logistic": bc.Logistic,
    "multinomial": bc.Multinomial,
    "poisson": bc.Poisson,
    "huber": bc.Huber,
}
LINF, L1, L2 = Formula("linf", 0.0), Formula("linf", 1.0), Formula("l2", 0.0)
NORMS = {LINF: bc.LInf(), L1: bc.L1(), L2: bc.L2()} | sweep.COMPOSITES
MARGINS = {"above 1e-4": 1e-4, "to 1e-8": 1e-8, "to 1e-12": 1e-12, "to 1e-15": 1e-15, "less": 0}
LOST = "undecided once saved"
COLUMNS = [
    "instances",
    "success",
    "failure",
    "undecided",
    "wrong",
    LOST,
    "decided when spoiled",
    "not unique",
    "`unique` decided",
    "`exact_recovery` decided",
]


def problem_of(question, by_task=False, sparse=False):
    q, penalty = question, NORMS[question.norm]
    return bc.Problem(
        csc_array(q.X) if sparse else q.X,
        np.nansum(q.Y, axis=1) if by_task else q.Y,
        blocks=bc.Partition(np.bincount(q.owner), np.bincount(q.col_owner)),
        penalty=penalty if q.share == 1 else bc.ElasticNet(q.share, penalty),
        weights=q.weights,
        fit_intercept=q.intercept,
        standardize=q.standardize,
        sample_weight=None if (q.s == 1).all() else q.s,
        loss=bc.Huber(q.delta) if q.loss == "huber" else LOSSES[q.loss](),
        missing="skip",
        task=np.isnan(q.Y).argmin(axis=1) if by_task else None,
    )


def start_for(question):
    """The restricted solution in doubles, with the intercept as its last row."""
    weights = np.where(question.support | (question.weights == 0), question.weights, np.inf)
    fit = bc.solve(problem_of(replace(question, weights=weights)), question.lam, tol=1e-13)
    return np.vstack([fit.theta, fit.intercept])


def answered(question, start=None, **form):
    """The instance with its oracles. `form` says how `problem_of` states it."""
    start = start_for(question) if start is None else start
    oracles = [SmoothOracle(question, j, start) for j in range(question.weights.shape[1])]
    support = question.support | (question.weights == 0)
    return sweep.Instance(problem_of(question, **form), question.lam, support, oracles, "", 0.0)


def draw_responses(rng, loss, z):
    if loss == "logistic":
        return (z + rng.logistic(size=z.shape) > 0) * 1.0
    if loss == "multinomial":
        labels = (z + rng.gumbel(size=z.shape)).argmax(axis=1)
        labels[: z.shape[1]] = range(z.shape[1])
        return np.eye(z.shape[1])[labels]
    if loss == "poisson":
        return rng.poisson(np.exp(np.minimum(z, 4))) * rng.choice([1, 1, 0.37])
    return z + 0.5 * rng.standard_t(3, z.shape)


def _question(rng, loss):
    """A question whose last block row is outside the support, and whether it has tasks."""
    norm = list(NORMS)[rng.integers(3 if rng.random() < 0.55 else len(NORMS))]
    rows = "all" if loss == "multinomial" else rng.choice(["all", "missing", "tasks"])
    share = rng.choice([1, 1, 1, 1, 0.9, 0.3])
    share = 0.5 if (loss, rows, share) == ("squared", "all", 1) else share
    if loss == "multinomial":
        cols = rng.integers(2, 5, 1)
    else:
        cols = rng.integers(1, 3, 1 + (rng.random() < 0.2))
        cols[0] += rows != "all" and cols.sum() == 1
    r, n_active = int(cols.sum()), int(rng.integers(0, 4))
    sizes = rng.integers(1, 2 + (cols.max() < 4), n_active + rng.integers(1, 3))
    sizes[1 : 1 + (rng.random() < 0.5)] = sizes[-1] = sizes[0]
    owner = np.arange(len(sizes)).repeat(sizes)
    intercept, standardize, weighted, sampled, dependent = (rng.random(5) < 0.4).tolist()
    d = int(rng.integers(10, 18)) * (r if rows == "tasks" else 1) + 2 * r
    X = rng.standard_normal((d, len(owner))) * (rng.random((d, len(owner))) < 0.85)
    X = np.round(4 * X) / 4 if dependent or rng.random() < 0.25 else X
    task = np.arange(d) % r
    if dependent and n_active > 1:
        how = rng.integers(3)
        if how == 0 and sizes[0] == sizes[1]:
            X[:, owner == 1] = X[:, owner == 0] * rng.choice([1, -1])
        else:  # in one task, or in all rows
            some = task == 0 if rows == "tasks" else slice(None)
            X[some, sizes[:n_active].sum() - 1] = X[some, 0] * (how != 1)
    z = X @ (rng.standard_normal((len(owner), r)) * (owner < n_active)[:, None])
    Y = draw_responses(rng, loss, np.abs(z) if norm.nonnegative and rng.random() < 0.3 else z)
    if rows == "tasks":
        Y[task[:, None] != np.arange(r)] = np.nan
    elif rows == "missing":
        Y[rng.random(Y.shape) < 0.2] = np.nan
    s = np.ones(d)
    if sampled:
        s = rng.uniform(0.2, 3, d) * 10 ** rng.uniform(-3, 3)
        s[-2:] *= 0, rng.choice([1, 1, 1e-12])
    support = np.arange(len(sizes))[:, None].repeat(len(cols), axis=1) < n_active
    weights = np.ones(support.shape)
    if weighted:
        special = np.where(support, float(norm.nonnegative), np.inf)
        is_special = rng.random(support.shape) < 0.25
        weights = np.where(is_special, special, rng.uniform(0.5, 2, support.shape))
        weights[-1, -1] = 1
    unit = 2.0 ** rng.integers(-3, 4)
    X = (X + intercept * rng.integers(-2, 3)) * unit
    lam = 10 ** rng.uniform(-1.8, -0.4) * (1 if standardize else unit)
    col_owner, delta = np.arange(len(cols)).repeat(cols), rng.choice([0.1, 0.5, 1.345])
    problem = X, Y, s, owner, col_owner, str(loss), float(delta), norm, float(share), weights
    return Question(*problem, support, lam, intercept, standardize), rows == "tasks"


def make_instance(seed):
    """The last block is tuned to lie at 1 ± margin: by its weight, by λ, or as a duplicate.

    Now and then it joins the support, where it is barely zero or barely not.
    """
    rng = np.random.default_rng(seed)
    question, by_task = _question(rng, list(LOSSES)[seed % len(LOSSES)])
    form = {"by_task": by_task, "sparse": rng.random() < 0.3}
    start = start_for(question)
    ratios = np.sqrt(answered(question, start).squared_ratios().astype(float))
    margin, how = rng.choice([-1, 1]) * 10.0 ** -rng.integers(2, 17), rng.random()
    targets = rng.uniform(0.1, 0.85, ratios.shape)
    targets[-1, -1] = 1 if how < 0.25 else 1 + margin
    is_tuned = ~question.support & (ratios > 1e-9)
    weights = question.weights * np.where(is_tuned, ratios / targets, 1.0)
    question = replace(question, weights=weights)
    X, owner, support = question.X.copy(), question.owner, question.support.copy()
    if how < 0.25:
        question = replace(question, lam=question.lam * (1 + margin))
    elif how < 0.33 and support[0, -1] and weights[0].all():
        X[:, owner == owner[-1]], weights[-1] = X[:, owner == 0], weights[0]
        weights[-1, -1] *= 1 + margin * rng.integers(2)
        question = replace(question, X=X)
    elif how < 0.45 and len(support) > 1 and not support[-2].any():
        support[-1, -1] = True
        question = replace(question, support=support)
    try:
        return answered(question, start, **form)
    except NoAnswerError:
        return answered(question, **form)


def faults(cert, instance):
    """Every statement of `cert` that is false. With a ridge term, active ratios exceed 1."""
    found = sweep.faults(replace(cert, unique=None), instance)
    if cert.unique is not None:
        solves_whole = ((instance.squared_ratios() <= 1) | instance.support).all(axis=0)
        unique = all(o.is_unique(with_ties=True) for o in np.array(instance.oracles)[solves_whole])
        if cert.unique is not unique or (unique and not solves_whole.all()):
            found.append("unique")
    return found


def faults_once_saved(cert, instance, file):
    cert.save(file)
    again = bc.verify(file, instance.problem)
    verdict, is_true = sweep.verified(cert, instance)
    found = [f"{fault} in verify" for fault in faults(again, instance)]
    if not is_true:
        found.append("verifier")
    if str(cert.verdict) != "undecided" and "undecided" in (str(again.verdict), verdict):
        found.append(LOST)
    return found


def spoiled(theta, rng):
    """A candidate that is off by anything from 1e-12 to its whole size, or is huge."""
    noise, how = rng.standard_normal(theta.shape), rng.random()
    if how < 0.12:
        return noise * 10 ** rng.uniform(1, rng.choice([4, 300]))
    noise *= 10 ** rng.uniform(-12, 0)
    return theta * (1 + noise) if how < 0.6 else theta + noise


def check_instance(seed, counts, file):
    """Adds one instance to `counts`, by (margin or loss, what), and returns its faults."""
    instance = make_instance(seed)
    problem, lam, support = instance.problem, instance.lam, instance.support
    cert = bc.certify(problem, lam, support, solver="auto" if seed % 23 == 0 else "prox")
    poor = check(problem, lam, support, spoiled(cert.theta, np.random.default_rng(seed)))
    found = faults(cert, instance) + faults_once_saved(cert, instance, file)
    found += [
        f"{fault} when spoiled"
        for fault in faults(poor, instance) + faults_once_saved(poor, instance, file)
    ]
    largest = max(instance.squared_ratios()[~support])
    margin = abs(float(largest - 1)) / (1 + math.sqrt(float(largest)))
    size = next((name for name, least in MARGINS.items() if margin > least), "exact tie")
    outcomes = {
        "instances": True,
        str(cert.verdict): True,
        "wrong": any(LOST not in fault for fault in found),
        LOST: LOST in found,
        "decided when spoiled": poor.verdict is not bc.Verdict.UNDECIDED,
        "not unique": not all(oracle.is_unique() for oracle in instance.oracles),
        "`unique` decided": cert.unique is not None,
        "`exact_recovery` decided": cert.exact_recovery is not None,
    }
    lines = size, instance.oracles[0].question.loss
    counts.update((line, what) for line in lines for what, holds in outcomes.items() if holds)
    return found + ["undecided"] * (cert.verdict is bc.Verdict.UNDECIDED and margin > 0)


def main(count=500, first=0):
    """Seeds that have no answer are passed over, until `count` instances are checked."""
    counts, left_out, seeds = Counter(), Counter(), iter(range(first, sys.maxsize))
    with TemporaryDirectory() as folder:
        for _ in track(range(count), "Instances", count):
            for seed in seeds:
                try:
                    found = check_instance(seed, counts, Path(folder) / "proof.npz")
                    break
                except (NoAnswerError, bc.errors.SeparationError) as error:
                    left_out[type(error).__name__] += 1
            if found:
                print(f"seed {seed}: {', '.join(found)}", file=sys.stderr, flush=True)
    print(f"| margin or loss | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    for line in [*MARGINS, "exact tie", *LOSSES]:
        print(f"| {line} | {' | '.join(f'{counts[line, what]:,}' for what in COLUMNS)} |")
    print(f"\nLeft out: {dict(left_out)}")
    return any(counts[loss, "wrong"] for loss in LOSSES)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
