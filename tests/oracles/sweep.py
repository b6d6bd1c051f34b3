"""Count right, wrong and undecided verdicts on seeded instances whose answer is known.

    python -m tests.oracles.sweep [count] [first seed] [--composite]

Each instance is certified, and checked again from a spoiled candidate. Both certificates are saved
and put to the standalone verifier. Every enclosure, claim and distance is compared with
the oracles. The exit status is 1 if any is wrong.
`--composite` tries `SparseGroup`, `Dirty` and `Nonnegative` in place of `LInf`, `L1` and `L2`.
"""

import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

import blockcvx as bc
from blockcvx._utils.progress import track
from blockcvx.certificate import check, verifier
from blockcvx.certificate.evidence import with_evidence
from blockcvx.certificate.storage import to_arrays
from tests.oracles.composite import CurvedOracle, Formula, NoAnswerError, PolyhedralOracle
from tests.oracles.exact import NEGLIGIBLE, Deviations, Oracle, exact

PENALTIES = {"linf": bc.LInf(), "l1": bc.L1(), "l2": bc.L2()}
COMPOSITES = {
    Formula("l2", 0.3): bc.SparseGroup(0.3),
    Formula("l2", 0.9): bc.SparseGroup(0.9),
    Formula("linf", 0.4): bc.SparseGroup(0.4, bc.LInf()),
    Formula("dirty", 0.5): bc.Dirty(0.5),
    Formula("dirty", 1 / 3): bc.Dirty(1 / 3),
    Formula("dirty", 0.7): bc.Dirty(0.7),
    Formula("linf", 0.0, True): bc.Nonnegative(bc.LInf()),
    Formula("linf", 1.0, True): bc.Nonnegative(bc.L1()),
    Formula("l2", 0.0, True): bc.Nonnegative(bc.L2()),
    Formula("l2", 0.5, True): bc.Nonnegative(bc.SparseGroup(0.5)),
    Formula("dirty", 0.6, True): bc.Nonnegative(bc.Dirty(0.6)),
}
WELL, ILL, DEFICIENT = "well conditioned", "ill conditioned", "rank-deficient"
COLUMNS = [
    "instances",
    "exact ties",
    "success",
    "failure",
    "undecided",
    "undecided, no tie",
    "verifier alone",
    "`unique` decided",
    "`exact_recovery` decided",
    "wrong",
]


@dataclass
class Instance:
    problem: bc.Problem
    lam: float
    support: np.ndarray
    oracles: list[Oracle]  # one for each block column
    design: str
    margin: float  # as aimed at; 0 for a tie

    def squared_ratios(self):
        return np.array([oracle.squared_ratios for oracle in self.oracles], dtype=object).T


def _copy(rng, columns, intercept, standardize):
    """Columns that equal these once centred and scaled, unless rounding parts them by one bit."""
    factor = rng.choice([1, -1]) * (rng.choice([1, 3, 0.625, 7]) if standardize else 1)
    unit = 2.0 ** np.floor(np.log2(np.abs(columns).max() or 1))
    return columns * factor + intercept * unit * rng.integers(3)


def _design(rng, kind, d, owner, n_active, *options):
    """X, whose first `n_active` blocks are as `kind` says."""
    X, active = rng.standard_normal((d, len(owner))), owner < n_active
    if kind == DEFICIENT or rng.random() < 0.25:
        X = np.round(4 * X) / 4
    if kind == ILL:
        left, _, right = np.linalg.svd(X[:, active], full_matrices=False)
        X[:, active] = left * np.geomspace(1, 10 ** -rng.uniform(3, 10), len(right)) @ right
    elif kind == DEFICIENT:
        first, second, how = owner == 0, owner == 1, rng.integers(5)
        if how < 2:
            X[:, second] = _copy(rng, X[:, first], *options)
        else:
            X[:, np.flatnonzero(active)[-1]] = (0, (X[:, 0] + X[:, 1]) / 2, 2 * X[:, 0])[how - 2]
            X[:, 1] = X[:, 0] if active.sum() == 2 else X[:, 1]
    return X


def make_instance(seed, composite=False):
    """The last block row is outside the support, and is tuned to lie at 1 ± margin."""
    rng = np.random.default_rng(seed)
    penalty, kind = ("linf", "l1", "l2", "linf", "l1")[seed % 5], (WELL, ILL, DEFICIENT)[seed % 3]
    if composite:
        penalty = list(COMPOSITES)[seed % len(COMPOSITES)]
    ours = (PENALTIES | COMPOSITES)[penalty]
    n_active = int(rng.integers(0 if kind == WELL else 2, 4))
    sizes = rng.integers(1, 3, n_active + rng.integers(1, 4))
    margin = 0.0 if rng.random() < 0.12 else rng.choice([-1, 1]) * 10.0 ** -rng.integers(1, 16)
    sizes[1 : 2 * (kind == DEFICIENT)] = sizes[-1] = sizes[0]
    owner = np.arange(len(sizes)).repeat(sizes)
    cols = rng.integers(1, 3, 1 + (rng.random() < 0.15))
    intercept, standardize, weighted, sampled, sparse = (rng.random(5) < 0.35).tolist()
    d = int(sizes[:n_active].sum() + rng.integers(6, 12))
    if kind == DEFICIENT and rng.random() < 0.25:
        d = max(int(sizes[:n_active].sum()) - 1, 3)

    X = _design(rng, kind, d, owner, n_active, intercept, standardize)
    Y = X @ (rng.standard_normal((len(owner), cols.sum())) * (owner < n_active)[:, None])
    Y += 0.3 * rng.standard_normal(Y.shape)
    lam = 10 ** rng.uniform(-2, -0.3) * np.abs(X.T @ Y).max() / d
    if intercept:
        X, Y = X + rng.integers(-2, 3), Y + rng.integers(-9, 10)
    x_unit, y_unit = 10 ** rng.uniform(-8, 8, 2)
    x_unit = 2.0 ** np.round(np.log2(x_unit))  # keeps exact dependencies exact
    X, Y, lam = X * x_unit, Y * y_unit, lam * y_unit * (1 if standardize else x_unit)
    s = rng.uniform(0.2, 3, d) * 10 ** rng.uniform(-3, 3) if sampled else np.ones(d)
    if sampled:
        s[rng.choice(d, 2, replace=False)] *= 0, rng.choice([1, 1e-12])
    deviations = Deviations(s)
    support = np.arange(len(sizes))[:, None].repeat(len(cols), axis=1) < n_active
    weights = np.ones(support.shape)
    if weighted:
        special = np.where(support, float(ours.constrains), np.inf)
        weights = np.where(
            rng.random(support.shape) < 0.25, special, rng.uniform(0.5, 2, special.shape)
        )

    def problem_now():
        return bc.Problem(
            csc_array(X) if sparse else X,
            Y,
            blocks=bc.Partition(sizes, cols),
            penalty=ours,
            weights=weights,
            fit_intercept=intercept,
            standardize=standardize,
            sample_weight=s if sampled else None,
        )

    def scale_now():
        return deviations(X) if standardize else np.ones(len(owner), dtype=int)

    def oracle_of(j, *arguments):
        if not composite or penalty.kind != "l2":
            return (PolyhedralOracle if composite else Oracle)(*arguments)
        start = bc.certify(problem_now(), lam, support, solver="prox").theta
        return CurvedOracle(np.split(start, cols.cumsum()[:-1], axis=1)[j], *arguments)

    parts, scale = np.split(Y, cols.cumsum()[:-1], axis=1), scale_now()
    oracles = [
        oracle_of(
            j, X, part, owner, penalty, lam, weights[:, j], support[:, j], intercept, scale, s
        )
        for j, part in enumerate(parts)
    ]
    instance = Instance(problem_now(), lam, support, oracles, kind, float(margin))
    ratios = np.sqrt(instance.squared_ratios().astype(float))
    targets = rng.uniform(0.1, 0.85, support.shape)
    targets[-1, -1] = 1 + margin if margin else 0.5
    # A smaller ratio is zero, to within what an inexact oracle can tell.
    factors = np.where(~support & (ratios > 1e-30), ratios / targets, 1.0)
    if standardize or weighted or len(cols) > 1:
        weights *= factors
    else:
        X /= factors[owner, 0]
    at_one = np.flatnonzero((instance.squared_ratios()[:, -1] == 1) & (sizes == sizes[-1]))
    if not margin and len(at_one):  # a copy of a block at 1, up to sign and order, is an exact tie
        X[:, owner == owner[-1]] = _copy(rng, X[:, owner == at_one[0]], intercept, standardize)[
            :, ::-1
        ]
        # In another block column, a weight of 0 would put the copy into the support.
        weights[-1] = np.where(weights[at_one[0]] > 0, weights[at_one[0]], weights[-1])
    for j, oracle in enumerate(oracles):
        oracle.set_data(X, weights[:, j], scale_now())
    instance.problem = problem_now()
    return instance


def _slack(instance):
    is_exact = instance.oracles[0].is_exact and not instance.problem.standardize
    return 0 if is_exact else NEGLIGIBLE


def verified(cert, instance):
    """The standalone verifier's verdict on what `cert.save` writes, and whether it is all true."""
    verdict, proved = verifier.prove(verifier.Statement(to_arrays(with_evidence(cert))))
    ratios, slack = instance.squared_ratios(), _slack(instance)
    is_enclosed = all(
        low**2 - slack <= ratios[i, j] <= high**2 + slack
        for j, bounds in proved.items()
        for i, (low, high) in bounds.items()
    )
    succeeds = max(ratios[~instance.support], default=0) < 1
    return verdict, is_enclosed and verdict != ("failure" if succeeds else "success")


def faults(cert, instance):
    """Every statement of `cert` that is false."""
    ratios, support, oracles = instance.squared_ratios(), instance.support, instance.oracles
    slack, found = _slack(instance), []
    if (exact(cert.lower) ** 2 > ratios + slack).any():
        found.append("lower")
    finite = cert.upper != np.inf
    if (exact(cert.upper[finite]) ** 2 < ratios[finite] - slack).any():
        found.append("upper")
    largest = max(ratios[~support], default=0)
    if cert.verdict is (bc.Verdict.FAILURE if largest < 1 else bc.Verdict.SUCCESS):
        found.append("verdict")
    succeeds = ((ratios < 1) | support).all(axis=0)
    if not all(
        succeeds[j] and oracles[j].is_always_nonzero(i) for i, j in np.argwhere(cert.nonzero)
    ):
        found.append("nonzero")
    if (cert.excluded & ~(succeeds & (ratios < 1) & (instance.problem.weights > 0))).any():
        found.append("excluded")
    if cert.unique is not None:
        solved = [o for o in oracles if max(o.squared_ratios) <= 1]
        unique = all(oracle.is_unique(with_ties=True) for oracle in solved)
        if cert.unique is not unique or (unique and len(solved) < len(oracles)):
            found.append("unique")
    if cert.exact_recovery is not None:
        nonzero = all(oracles[j].is_always_nonzero(i) for i, j in np.argwhere(support))
        if nonzero and largest == 1:  # a tie: only a second solution can disprove recovery
            is_wrong = cert.exact_recovery or all(o.is_unique(with_ties=True) for o in oracles)
        else:
            is_wrong = cert.exact_recovery is not (nonzero and largest < 1)
        if is_wrong:
            found.append("exact_recovery")
    if cert.distance is not None and cert.distance < np.inf:
        error = exact(cert.theta) - np.hstack([oracle.theta for oracle in oracles])
        too_far = (error * error).sum() > exact(cert.distance).item() ** 2
        if too_far or not all(oracle.is_unique() for oracle in oracles):
            found.append("distance")
    return found


def spoiled(theta, rng):
    """A candidate that is off by anything from rounding error to its whole size."""
    noise = rng.standard_normal(theta.shape) * 10 ** rng.uniform(-15, 1)
    return theta * (1 + noise) if rng.random() < 0.6 else theta + noise * np.abs(theta).max()


def check_instance(seed, counts, composite=False):
    """Adds one instance to `counts`, by (penalty family, design, what), and returns its faults."""
    instance, rng = make_instance(seed, composite), np.random.default_rng(seed)
    problem, lam, support = instance.problem, instance.lam, instance.support
    solver = {0: "clarabel", 1: "scs"}.get(seed % 41, "prox")
    cert = bc.certify(problem, lam, support, solver=solver)
    found = faults(cert, instance)
    poor = check(problem, lam, support, spoiled(cert.theta, rng))
    found += faults(poor, instance)
    verdict, is_true = verified(cert, instance)
    if not (is_true and verified(poor, instance)[1]):
        found.append("verifier")
    largest, undecided = max(instance.squared_ratios()[~support]), str(cert.verdict) == "undecided"
    family = type(problem.penalty).__name__
    family = "LInf, L1" if family in ("LInf", "L1") else family
    is_rational = family == "LInf, L1" and not problem.standardize
    if undecided and (is_rational or largest != 1):
        found.append("undecided")
    outcomes = {
        "instances": True,
        "exact ties": largest == 1,
        str(cert.verdict): True,
        "undecided, no tie": undecided and largest != 1,
        "verifier alone": verdict != "undecided",
        "`unique` decided": cert.unique is not None,
        "`exact_recovery` decided": cert.exact_recovery is not None,
        "wrong": bool(set(found) - {"undecided"}),
    }
    counts.update((family, instance.design, what) for what, holds in outcomes.items() if holds)
    return found


def main(count=500, first=0, composite=False):
    counts, n_faults, n_unanswered = Counter(), 0, 0
    for seed in track(range(first, first + count), "Instances", count):
        try:
            found = check_instance(seed, counts, composite)
        except NoAnswerError:
            n_unanswered += 1
            continue
        if found:
            n_faults += 1
            print(f"seed {seed}: {', '.join(found)}", file=sys.stderr, flush=True)
    print(f"| penalty | X_A | {' | '.join(COLUMNS)} |\n|---|---|{'--:|' * len(COLUMNS)}")
    for family in ("SparseGroup", "Dirty", "Nonnegative") if composite else ("LInf, L1", "L2"):
        for design in (WELL, ILL, DEFICIENT):
            cells = (f"{counts[family, design, what]:,}" for what in COLUMNS)
            print(f"| {family} | {design} | {' | '.join(cells)} |")
    if n_unanswered:
        print(f"\nLeft out, as the oracle found no answer: {n_unanswered}")
    return n_faults > 0


if __name__ == "__main__":
    numbers = [int(word) for word in sys.argv[1:] if word != "--composite"]
    sys.exit(main(*numbers, composite="--composite" in sys.argv))
