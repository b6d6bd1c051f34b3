"""The benchmark's problems, built from seeds with NumPy and SciPy alone.

With this folder on ``sys.path``: ``load("correlated")`` gives a `Case`, ``CASES`` maps each name
to its family and recipe, and ``load(name, seed=1)`` draws other data of the same kind.

Unless a recipe says otherwise, X is standard normal in C order, the active blocks of each block
column are chosen at random and hold standard normal entries, and the noise is standard normal.
A path has 50 values of λ, evenly spaced in logarithm from λ_max down to 0.01·λ_max, unless its
recipe gives others.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from judge import lambda_max
from scipy import sparse

PATH = np.geomspace(1, 0.01, 50)
N_FOLDS = 5


@dataclass(frozen=True)
class Case:
    """Minimise the mean loss of XΘ + λ Σ ‖block of Θ‖ at each λ, with unit weights.

    With tasks, the summed loss is divided by the mean number of rows that a task has.
    """

    X: np.ndarray | sparse.csc_matrix
    Y: np.ndarray  # d×r, with classes as indicators; d×1 with tasks
    rows: np.ndarray  # block sizes
    cols: np.ndarray
    penalty: str  # "linf" or "l2"
    lams: np.ndarray  # decreasing; a single value unless the case is a path
    loss: str = "squared"  # or "logistic" or "multinomial"
    task: np.ndarray | None = None  # each row's column of Θ, in increasing order
    intercept: bool = False  # asks for one where X is not to be standardised
    folds: np.ndarray | None = None  # each row's fold, if λ is to be chosen by cross-validation

    @property
    def standardised(self) -> bool:
        """Whether the solver is to standardise X and fit an intercept. Θ stays in X's units."""
        return self.loss != "squared" or self.task is not None

    @property
    def has_intercept(self) -> bool:
        return self.intercept or self.standardised

    @property
    def lam(self) -> float:
        """The case's λ; for a path, the smallest."""
        return float(self.lams[-1])

    @property
    def is_path(self) -> bool:
        return len(self.lams) > 1

    @property
    def shape(self) -> tuple[int, int, int]:
        """d, p and r."""
        return (*self.X.shape, int(self.cols.sum()))


class MissingDataError(Exception):
    """The case needs a real data set that is not at hand."""


def _at_ratios(X, Y, rows, cols, penalty: str, ratios, **kind) -> Case:
    case = Case(X, Y, np.asarray(rows), np.asarray(cols), penalty, np.atleast_1d(ratios), **kind)
    return replace(case, lams=case.lams * lambda_max(case))


def _active_entries(rng: np.random.Generator, rows, cols, active: int) -> np.ndarray:
    blocks = np.column_stack([rng.permutation(len(rows)) < active for _ in cols])
    return np.repeat(np.repeat(blocks, rows, axis=0), cols, axis=1)


def _design(rng: np.random.Generator, d: int, p: int, correlation: float, lag=1) -> np.ndarray:
    X = rng.standard_normal((d, p))
    if correlation:
        for j in range(lag, p):
            X[:, j] = correlation * X[:, j - lag] + np.sqrt(1 - correlation**2) * X[:, j]
    return X


def synthetic(
    seed: int, *, d: int, rows, cols, active: int, ratio, penalty="linf", correlation=0.0, lag=1
) -> Case:
    """A Gaussian design whose columns j and j + k·lag have correlation ``correlation ** k``."""
    rng = np.random.default_rng(seed)
    X = _design(rng, d, sum(rows), correlation, lag)
    mask = _active_entries(rng, rows, cols, active)
    Y = X @ (mask * rng.standard_normal(mask.shape)) + rng.standard_normal((d, sum(cols)))
    return _at_ratios(X, Y, rows, cols, penalty, ratio)


def section_iv(seed: int) -> Case:
    """Fattahi and Sojoudi's largest experiment, at their λ (32), with noise of deviation 0.5."""
    rng = np.random.default_rng(seed)
    d, p, r, width = 300, 2000, 25, 5
    rows, cols = np.full(p // width, width), np.full(r // width, width)
    X = rng.standard_normal((d, p))
    truth = _active_entries(rng, rows, cols, 10) * rng.choice([-0.3, 0.3], (p, r))
    Y = X @ truth + 0.5 * rng.standard_normal((d, r))
    lam = 2.2 * np.sqrt((width**4 + width**2 * np.log(len(rows))) / d)
    return Case(X, Y, rows, cols, "linf", np.array([lam]))


def sparse_design(seed: int) -> Case:
    """20,000×200,000 in CSC format, ten entries a column, five responses and 200 active rows."""
    rng = np.random.default_rng(seed)
    d, p, r, per_column = 20_000, 200_000, 5, 10
    where = rng.integers(d, size=p * per_column), np.repeat(np.arange(p), per_column)
    X = sparse.csc_matrix((rng.standard_normal(p * per_column), where), shape=(d, p))
    rows = np.ones(p, dtype=int)
    truth = _active_entries(rng, rows, [r], 200) * rng.standard_normal((p, r))
    return _at_ratios(X, X @ truth + 0.1 * rng.standard_normal((d, r)), rows, [r], "linf", 0.1)


def _table(name: str, file: str, **options) -> np.ndarray:
    root = os.environ.get("BLOCKCVX_DATA")
    if not root or not Path(root, name, file).is_file():
        raise MissingDataError(f"set BLOCKCVX_DATA to a folder that holds {name}/{file}")
    return np.loadtxt(Path(root, name, file), delimiter=",", skiprows=1, **options)


def real(seed: int, *, name: str, ratio: float) -> Case:
    """A data set from BLOCKCVX_DATA, centred, with X's non-constant columns at unit variance."""
    X, Y = _table(name, "X.csv"), _table(name, "Y.csv")
    X = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    return _at_ratios(X, Y - Y.mean(axis=0), [1] * X.shape[1], [Y.shape[1]], "linf", ratio)


def _classification(X, labels, rows=None) -> Case:
    """The logistic path for two classes, and the multinomial for more."""
    Y = (labels[:, None] == np.unique(labels)).astype(float)
    loss, Y = ("logistic", Y[:, 1:].copy()) if Y.shape[1] == 2 else ("multinomial", Y)
    rows = [1] * X.shape[1] if rows is None else rows
    return _at_ratios(X, Y, rows, [Y.shape[1]], "l2", PATH, loss=loss)


def srbct(seed: int) -> Case:
    """Four kinds of tumour, on the training rows."""
    return _classification(_table("srbct", "X_train.csv"), _table("srbct", "y_train.csv"))


def dna_splice(seed: int, *, against_rest: str | None = None, grouped: bool = False) -> Case:
    """Three classes, or one against the rest; ``grouped`` makes a block of each position."""
    X, labels = _table("dna_splice", "X.csv"), _table("dna_splice", "y.csv", dtype=str)
    rows = None
    if grouped:  # a group's columns are neighbours
        _, rows = np.unique(_table("dna_splice", "groups.csv", usecols=1), return_counts=True)
    return _classification(X, labels == against_rest if against_rest else labels, rows)


def wide_classes(seed: int, *, classes: int) -> Case:
    """300×10,000 with neighbours correlated at 0.9, and labels drawn from 20 active rows."""
    rng = np.random.default_rng(seed)
    d, p = 300, 10_000
    X = _design(rng, d, p, 0.9)
    truth = _active_entries(rng, [1] * p, [classes], 20) * rng.standard_normal((p, classes))
    return _classification(X, np.argmax(X @ truth + rng.gumbel(size=(d, classes)), axis=1))


def tasks(seed: int, *, name: str, response: int, predictors: slice, penalty: str) -> Case:
    """A table whose first column names each row's task; the arguments number its columns."""
    table = _table(name, "data.csv")
    table = table[np.argsort(table[:, 0], kind="stable")]
    labels, task = np.unique(table[:, 0], return_inverse=True)
    X, Y = table[:, predictors].copy(), table[:, [response]]
    return _at_ratios(X, Y, [1] * X.shape[1], [len(labels)], penalty, PATH, task=task)


def _deal(rng: np.random.Generator, d: int) -> np.ndarray:
    return rng.permutation(d) % N_FOLDS


def with_intercept(seed: int, *, data: Callable, penalty: str, cross_validated: bool) -> Case:
    """The path on the data of another recipe, or cross-validation on shuffled folds."""
    case = data(seed, ratio=1)
    folds = _deal(np.random.default_rng(seed), len(case.Y)) if cross_validated else None
    kind = {"intercept": True, "folds": folds}
    return _at_ratios(case.X, case.Y, case.rows, case.cols, penalty, PATH, **kind)


def miniature(case: Case) -> Case:
    """A quick problem of the same kind, on which a solver can import and compile."""
    rows, ratio = case.rows[:12], [0.5, 0.2] if case.is_path else 0.2
    if case.standardised:
        X, kind = case.X[:, : rows.sum()].copy(), {"loss": case.loss, "task": case.task}
        return _at_ratios(X, case.Y, rows, case.cols, case.penalty, ratio, **kind)
    small = synthetic(
        0,
        d=60,
        rows=rows,
        cols=case.cols[:2],
        active=3,
        ratio=ratio,
        penalty=case.penalty,
        correlation=0.5,
    )
    X = sparse.csc_matrix(small.X) if sparse.issparse(case.X) else small.X
    folds = None if case.folds is None else _deal(np.random.default_rng(0), len(small.Y))
    return replace(small, X=X, intercept=case.intercept, folds=folds)


_independent = partial(synthetic, d=300, rows=[1] * 5000, cols=[20], active=30, ratio=0.1)
_correlated = partial(_independent, correlation=0.9, ratio=0.05)
_tall = partial(synthetic, d=5000, rows=[1] * 500, cols=[10], active=50, ratio=0.02)
_path = partial(synthetic, d=500, cols=[1], ratio=PATH, penalty="l2")
# Left out: school's constant column; parkinsons' age and sex, constant within a task, and the time
# in which its response, total_UPDRS, was interpolated.
_school = partial(tasks, name="school", response=1, predictors=slice(2, -1))
_parkinsons = partial(tasks, name="parkinsons", response=5, predictors=slice(6, None))
_wide = partial(synthetic, d=200, rows=[1] * 3000, cols=[10], active=20)
# Each gives four cases of the family "defaults", such as "yeast-path-l2" and "yeast-cv-linf".
DEFAULTS_DATA = {
    **{name: partial(real, name=name) for name in ("yeast", "mice", "nir", "atp1d")},
    "wide": _wide,
    "correlated": partial(_wide, correlation=0.9),
    "tall": partial(synthetic, d=5000, rows=[1] * 400, cols=[10], active=30),
}

FAMILIES: dict[str, dict[str, Callable[[int], Case]]] = {
    "linf": {
        "section-iv": section_iv,
        "independent": _independent,
        "correlated": _correlated,
        "tall": _tall,
        "yeast": partial(real, name="yeast", ratio=0.01),
        "nir": partial(real, name="nir", ratio=0.003),
        "atp1d": partial(real, name="atp1d", ratio=0.003),
        "mice": partial(real, name="mice", ratio=0.1),
    },
    "l2": {
        "independent-l2": partial(_independent, penalty="l2"),
        "correlated-l2": partial(_correlated, penalty="l2"),
        "tall-l2": partial(_tall, penalty="l2"),
    },
    "paths": {
        "group-lasso-path": partial(_path, rows=[10] * 1000, active=10),
        "lasso-path": partial(_path, rows=[1] * 10_000, active=50),
    },
    "classes": {
        "srbct-multinomial": srbct,
        "dna-multinomial": dna_splice,
        "dna-logistic": partial(dna_splice, against_rest="n"),
        "dna-logistic-groups": partial(dna_splice, against_rest="n", grouped=True),
        "wide-logistic": partial(wide_classes, classes=2),
        "wide-multinomial": partial(wide_classes, classes=4),
    },
    "tasks": {
        "school-l2": partial(_school, penalty="l2"),
        "school-linf": partial(_school, penalty="linf"),
        "parkinsons-l2": partial(_parkinsons, penalty="l2"),
        "parkinsons-linf": partial(_parkinsons, penalty="linf"),
    },
    "sources": {
        # A block is a source's three orientations, each correlated with that of the next source.
        "lead-field": partial(
            synthetic,
            d=302,
            rows=[3] * 4157,
            cols=[50],
            active=5,
            ratio=np.geomspace(1, 0.1, 25),
            penalty="l2",
            correlation=0.97,
            lag=3,
        ),
    },
    "defaults": {
        f"{name}-{job}-{penalty}": partial(
            with_intercept, data=data, penalty=penalty, cross_validated=job == "cv"
        )
        for name, data in DEFAULTS_DATA.items()
        for job in ("path", "cv")
        for penalty in ("l2", "linf")
    },
    # Do not tune on these: they show whether the speed carries over to other shapes.
    "held-out": {
        "uneven": partial(
            synthetic, d=300, rows=[1, 2, 3, 5, 8, 13] * 50, cols=[1, 3, 4, 8], active=8, ratio=0.1
        ),
        "many-block-columns": partial(
            synthetic, d=200, rows=[2] * 250, cols=[2] * 300, active=5, ratio=0.15
        ),
        "many-responses": partial(
            synthetic, d=200, rows=[1] * 1000, cols=[200], active=20, ratio=0.2
        ),
        "wide-blocks": partial(synthetic, d=500, rows=[50] * 60, cols=[4], active=3, ratio=0.2),
        "sparse": sparse_design,
        "tiny": partial(
            synthetic, d=20, rows=[1] * 10, cols=[3], active=3, ratio=0.1, penalty="l2"
        ),
    },
}
CASES = {name: (family, make) for family, part in FAMILIES.items() for name, make in part.items()}


def load(name: str, seed: int = 0) -> Case:
    """Build a case by name. Raises `MissingDataError` for real data that is not at hand."""
    return CASES[name][1](seed)
