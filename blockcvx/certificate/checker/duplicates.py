"""Duplicate blocks: those whose columns are exactly equal once centred and scaled (S1)."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Array, Floats, Indices, Mask, Matrix
from blockcvx._utils.rounding import gamma
from blockcvx.core.problem import Problem
from blockcvx.core.rational import rationals, raw_columns


class _CanonicalForm(NamedTuple):
    """A block's columns in a canonical order, and the signs that make them canonical."""

    columns: tuple[int, ...]  # equal numbers stand for equal canonical columns
    rows: Indices
    signs: Floats


class Duplicates:
    """Finds the duplicate blocks of a problem whose rounded, standardised design is Z.

    A random projection of Z proposes them, and exact arithmetic on X decides.
    """

    def __init__(self, problem: Problem, Z: Matrix, column_norms: Floats, roundings: int) -> None:
        self._problem = problem
        self._clusters = _clusters(problem, Z, column_norms, roundings)
        self._numbers: dict[Hashable, int] = {}
        self._columns: dict[bytes, tuple[int, float]] = {}
        self._forms: dict[int, _CanonicalForm] = {}

    def groups(self, blocks: Mask, weights: Floats) -> list[Indices]:
        """(S1) Groups of `blocks` that are duplicates of one another, with equal weights."""
        members = blocks.nonzero()[0]
        clusters = self._clusters[members]
        found: dict[Hashable, list[int]] = {}
        for block in members[np.bincount(clusters)[clusters] > 1].tolist():
            found.setdefault((weights[block], self._form(block).columns), []).append(block)
        return [np.array(group) for group in found.values() if len(group) > 1]

    def added_to(self, support: Mask) -> Mask:
        """The p̄×r̄ `support`, and every penalised duplicate of one of its blocks."""
        support = support.copy()
        if self._clusters.max() == len(self._clusters) - 1:  # each block is alone in its cluster
            return support
        for blocks, weights in zip(support.T, self._problem.weights.T, strict=True):
            alike = np.isin(self._clusters, self._clusters[blocks]) & (weights > 0)
            if not (alike & ~blocks).any():
                continue
            for members in self.groups(alike, weights):
                blocks[members] = blocks[members].any()
        return support

    def move(self, theta: Array, source: int, target: int) -> None:
        """Add block `source` of a standardised Θ to its duplicate `target`, keeping the fit."""
        old = self._form(source)
        new = self._form(target)
        theta[new.rows] += (old.signs * new.signs)[:, None] * theta[old.rows]

    def _form(self, block: int) -> _CanonicalForm:
        if block not in self._forms:
            rows = self._problem.blocks.row_axis.block(block)
            columns = map(self._canonical, raw_columns(self._problem, rows).T)
            numbers, signs = map(np.array, zip(*columns, strict=True))
            order = numbers.argsort() if self._problem.penalty.is_entrywise else slice(None)
            in_order = tuple(numbers[order].tolist())
            self._forms[block] = _CanonicalForm(in_order, rows[order], signs[order])
        return self._forms[block]

    def _canonical(self, column: Floats) -> tuple[int, float]:
        """A number for the centred and scaled column, taken with the sign that is returned."""
        problem = self._problem
        places = np.flatnonzero(column)
        known = places.tobytes() + column[places].tobytes()
        if known not in self._columns:
            values, which = np.unique(column, return_inverse=True)
            rational = rationals(values)
            if problem.fit_intercept:
                rational -= rational[which[0]]
            nonzero = np.flatnonzero((rational != 0)[which])
            first = rational[which[nonzero[0]]] if len(nonzero) else 1
            if problem.standardize and len(values) > 1:
                rational /= abs(first)
            ignores_signs = problem.penalty.is_entrywise and not problem.penalty.constrains
            sign = -1 if first < 0 and ignores_signs else 1
            entries = [(int(q.p), int(q.q)) for q in sign * rational]
            form = nonzero.tobytes(), tuple(entries[k] for k in which[nonzero])
            self._columns[known] = self._numbers.setdefault(form, len(self._numbers)), float(sign)
        return self._columns[known]


def _clusters(problem: Problem, Z: Matrix, column_norms: Floats, roundings: int) -> Indices:
    """A number for each block that its duplicates share. A miss would only leave a tie open."""
    axis = problem.blocks.row_axis
    d = len(problem.Y)
    random_vector = np.random.default_rng(0).standard_normal(d)
    if problem.fit_intercept:  # then no shift of a column changes its projection
        roots = np.ones(d) if problem.row_weights is None else np.sqrt(problem.row_weights)
        roots = roots / np.linalg.norm(roots)
        random_vector -= roots * (roots @ random_vector)
    errors = 4 * gamma(d + roundings + axis.largest) * np.sqrt(d) * column_norms
    both = np.column_stack([np.abs(random_vector @ Z), errors])[: axis.length]
    centre, radius = axis.per_block(lambda stack: stack.sum(axis=1), both).T
    # Blocks whose intervals overlap, directly or through others, form a cluster.
    order = np.argsort(centre - radius)
    is_apart = (centre - radius)[order][1:] > np.maximum.accumulate((centre + radius)[order])[:-1]
    clusters = np.zeros(len(axis), dtype=np.intp)
    clusters[order[1:]] = is_apart.cumsum()
    return clusters
