"""The exact solution of one block column's restricted problem, for a polyhedral penalty.

Θ is a non-negative combination of vertices of the blocks' unit balls, and its penalty is linear in
the amounts. The active-set method of Lawson and Hanson on those amounts ends after finitely many
exact solves; from the pattern of a floating-point solution, usually after one.
"""

from typing import Any

import numpy as np
from flint import fmpq

from blockcvx._utils.arrays import remove_span
from blockcvx.core.block_column import BlockColumn, Fit

from .checker.claims import RationalTheta
from .checker.exact import MAX_UNKNOWNS, Atom, ExactColumn, null_space
from .checker.structure import from_flint, independent_columns, to_flint

MAX_PRUNING_ENTRIES = 20_000_000


def solve_exactly(
    exact: ExactColumn, column: BlockColumn, fit: Fit, max_unknowns: int = MAX_UNKNOWNS
) -> RationalTheta | None:
    """None if the pattern of `fit` has too many unknowns, or lies too many pivots away."""
    unsigned = _unpenalised_atoms(exact)
    vertices = _starting_vertices(exact, column, fit, max_unknowns - len(unsigned))
    if vertices is None:
        return None
    atoms, n_unsigned = unsigned + vertices, len(unsigned)
    amounts = [fmpq(0)] * len(atoms)
    data_pull = exact.split(from_flint(exact.weighted * exact.Y))
    for _ in range(8 + 10**9 // (len(atoms) + 80) ** 3):
        costs = [_cost(exact, atom) for atom in atoms]
        direction, longest = [], None
        if atoms:
            hessian = exact.hessian(atoms)
            gains = [
                [(a.values * data_pull[a.block]).sum() - c]
                for a, c in zip(atoms, costs, strict=True)
            ]
            try:
                target = hessian.solve(to_flint(np.array(gains, dtype=object))).entries()
                direction, longest = [t - a for t, a in zip(target, amounts, strict=True)], fmpq(1)
            except ZeroDivisionError:
                # Dependent atoms: the loss is flat this way, so go where the penalty does not rise.
                direction = null_space(hessian)[0]
                direction = list(-direction if np.dot(direction, costs) > 0 else direction)
        limits = {
            a: -amounts[a] / direction[a] for a in range(n_unsigned, len(atoms)) if direction[a] < 0
        }
        step = min([*limits.values(), *([longest] if longest else [])], default=fmpq(0))
        amounts = [a + step * d for a, d in zip(amounts, direction, strict=True)]
        kept = [a for a in range(len(atoms)) if limits.get(a) != step]
        blocked = len(kept) < len(atoms) and step != longest
        atoms, amounts = [atoms[a] for a in kept], [amounts[a] for a in kept]
        if blocked:
            continue
        theta = _common_denominator(exact, atoms, amounts)
        entering = _worst_violator(exact, theta)
        if entering is None:
            return theta
        atoms, amounts = [*atoms, entering], [*amounts, fmpq(0)]
    return None


def _cost(exact: ExactColumn, atom: Atom) -> Any:
    scaled = atom.values * exact.scale[exact.axis.block(atom.block)]
    return exact.thresholds[atom.block] * exact.penalty.value(scaled[None])[0]


def _common_denominator(exact: ExactColumn, atoms: list[Atom], amounts: Any) -> RationalTheta:
    whole, denominator = to_flint(np.array([amounts], dtype=object)).numer_denom()
    numerators, extra = to_flint(exact.combine(atoms, whole.entries())).numer_denom()
    return RationalTheta(from_flint(numerators), int(denominator * extra))


def _worst_violator(exact: ExactColumn, theta: RationalTheta) -> Atom | None:
    pulls = exact.split(exact.correlation(exact.residual(theta)))
    levels = {
        b: exact.penalty.dual_norm(pulls[b][None])[0] / t
        for b, t in enumerate(exact.thresholds)
        if t
    }
    worst = max(levels, key=levels.__getitem__, default=None)
    if worst is None or levels[worst] <= theta.denominator:
        return None
    return exact.atom(worst, exact.penalty.vertex(pulls[worst]))


def _unpenalised_atoms(exact: ExactColumn) -> list[Atom]:
    unpenalised = exact.axis.expand(np.array([t == 0 for t in exact.thresholds], dtype=bool))
    chosen = np.isin(exact.rows, independent_columns(exact.problem, exact.rows[unpenalised][::-1]))
    entries = exact.split(chosen[:, None].repeat(len(exact.responses), axis=1))
    return [atom for b, mask in enumerate(entries) for atom in exact.unit_atoms(b, mask)]


def _starting_vertices(
    exact: ExactColumn, column: BlockColumn, fit: Fit, most: int
) -> list[Atom] | None:
    """Vertices that make up `fit`, pruned to a set whose fitted values are independent."""
    fit = column.penalised_part(fit)
    axis = column.axis.select(fit.blocks)
    if fit.values.size * min(fit.values.size, most) > MAX_PRUNING_ENTRIES:
        return None
    shapes = [
        (b, vertex)
        for b in range(len(axis))
        for vertex in exact.penalty.decompose(fit.values[axis.block(b)])
    ]
    if len(shapes) > most:
        return None
    if shapes:
        from scipy.linalg import qr
        from scipy.optimize import nnls

        X = remove_span(column.basis, column.design.dense_columns(column.axis.members(fit.blocks)))
        X = qr(X, mode="r")[0][: X.shape[1]]
        fitted = np.column_stack([(X[:, axis.block(b)] @ vertex).ravel() for b, vertex in shapes])
        fitted /= np.maximum(np.linalg.norm(fitted, axis=0), np.finfo(float).tiny)
        target = (X @ fit.values).ravel()
        try:
            amounts = nnls(
                fitted, target / (np.linalg.norm(target) or 1), maxiter=30 * len(shapes)
            )[0]
            shapes = [shape for shape, amount in zip(shapes, amounts, strict=True) if amount > 0]
        except RuntimeError:
            pass  # the exact pivots can do the pruning too, more slowly
    places = np.searchsorted(exact.blocks, fit.blocks)
    return [exact.atom(int(places[b]), vertex) for b, vertex in shapes]
