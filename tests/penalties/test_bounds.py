"""The checker's hooks of the composite penalties, against exact and 120-digit arithmetic."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blockcvx as bc
from blockcvx._utils.rounding import FLOOR, gamma

RATIOS = st.sampled_from([0.0, 1e-12, 0.1, 0.5, 0.9, 1 - 1e-9, 1 - 2**-53, 1.0])
WEIGHTS = st.sampled_from([1e-3, 0.1, 0.2, 0.25, 0.3, 1 / 3, 0.5, 1.0, 7.0])
NORMS = st.builds(bc.SparseGroup, RATIOS, st.sampled_from([bc.L2(), bc.LInf()])) | st.builds(
    bc.Dirty, WEIGHTS
)
PENALTIES = NORMS | st.builds(
    bc.Nonnegative, NORMS | st.sampled_from([bc.LInf(), bc.L2(), bc.L1()])
)


@st.composite
def blocks(draw, scales=(1.0, 1e-100, 1e100)):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = rng.integers(1, 5, 2)
    block = rng.standard_normal(shape)
    kinds = [block, np.round(2 * block), block * np.exp(8 * rng.standard_normal(shape))]
    return draw(st.sampled_from([*kinds, 1 + 1e-15 * block])) * draw(st.sampled_from(scales))


@pytest.fixture(autouse=True, scope="module")
def many_digits():
    with localcontext(prec=120):
        yield


def decimals(block):
    return [Decimal(value) for value in block.ravel().tolist()]


def exact_value(penalty, entries):
    sizes = [abs(entry) for entry in entries]
    match penalty:
        case bc.Nonnegative(base):
            return exact_value(base, entries) if min(entries) >= 0 else Decimal("inf")
        case bc.SparseGroup(ratio, base):
            return (1 - Decimal(ratio)) * exact_value(base, sizes) + Decimal(ratio) * sum(sizes)
        case bc.Dirty(weight):
            excess = [sum(max(size - maximum, 0) for size in sizes) for maximum in [0, *sizes]]
            return min(c + Decimal(weight) * e for c, e in zip([0, *sizes], excess, strict=True))
        case bc.L2():
            return Decimal(sum(size * size for size in sizes)).sqrt()
    return max(sizes) if penalty == bc.LInf() else sum(sizes)


def exact_dual(penalty, entries):
    sizes = [abs(entry) for entry in entries]
    match penalty:
        case bc.Nonnegative(base):
            return exact_dual(base, [max(entry, Decimal(0)) for entry in entries])
        case bc.SparseGroup(ratio, base):
            low, high, ratio = Decimal(0), sum(sizes), Decimal(ratio)
            for _ in range(130):
                t = (low + high) / 2
                soft = [max(size - ratio * t, 0) for size in sizes]
                low, high = (low, t) if exact_dual(base, soft) <= (1 - ratio) * t else (t, high)
            return high
        case bc.Dirty(weight):
            return max(sum(sizes), max(sizes) / Decimal(weight))
    return exact_value({bc.L2(): bc.L2(), bc.LInf(): bc.L1(), bc.L1(): bc.LInf()}[penalty], sizes)


@settings(max_examples=400)
@given(PENALTIES, blocks())
def test_bounds_hold_the_exact_values_tightly(penalty, block):
    (lower,), (upper,) = penalty.dual_norm_bounds(block[None])
    dual = exact_dual(penalty, decimals(block))
    assert Decimal(lower) <= dual <= Decimal(upper)
    assert upper - lower <= 1e-13 * upper + 1e-115
    assert penalty.dual_norm(block[None])[0] == pytest.approx(float(dual), rel=1e-14, abs=0)
    for point in (block, np.abs(block)):
        value = exact_value(penalty, decimals(point))
        assert value <= Decimal(penalty.value_above(point[None])[0])
        assert penalty.value(point[None])[0] == pytest.approx(float(value), rel=1e-14, abs=0)


@given(NORMS, blocks(scales=(1e-320, 1e-170, 1e160)))
def test_bounds_survive_underflow_and_overflow(penalty, block):
    with np.errstate(all="ignore"):
        (lower,), (upper,) = penalty.dual_norm_bounds(block[None])
    assert Decimal(lower) <= exact_dual(penalty, decimals(block)) <= Decimal(upper)


@given(PENALTIES, blocks(scales=(1.0,)))
def test_gain_bounds_the_worst_error(penalty, block):
    heights, widths = np.abs(block[:, :1]), decimals(np.abs(block[0]) + 1e-3)
    for shares in (widths, [1] * len(widths), [1] + [0] * (len(widths) - 1)):
        norm = exact_value(bc.L2(), shares)
        error = [height * share / norm for height in decimals(heights) for share in shares]
        gain = penalty.gain(heights[None], len(widths))[0]
        assert exact_dual(penalty, error) <= Decimal(gain) * (1 + Decimal("1e-30"))


def optimal_pair(penalty, block, share):
    t = share * penalty.dual_norm(block[None])[0]
    theta = penalty.prox(block, t)
    return (theta, (block - theta) / t) if t > 0 and theta.any() else None


@settings(max_examples=400)
@given(PENALTIES, blocks(), st.sampled_from([0.05, 0.5, 0.95]), st.sampled_from([0, 1e-9, 1]))
def test_face_gives_a_subgradient_to_rounding_from_any_guess(penalty, block, share, noise):
    if pair := optimal_pair(penalty, block, share):
        guess = pair[1] + noise * np.cos(np.arange(block.size)).reshape(block.shape)
        (theta,), (subgradient,) = penalty.face(pair[0][None], guess[None])
        allowed, entries = Decimal(gamma(block.size + 4)), decimals(subgradient)
        inner_product = sum(s * x for s, x in zip(entries, decimals(theta), strict=True))
        assert exact_dual(penalty, entries) <= 1 + allowed
        assert abs(inner_product / exact_value(penalty, decimals(theta)) - 1) <= allowed
        np.testing.assert_allclose(theta, pair[0], rtol=2e-14)


@settings(max_examples=300)
@given(WEIGHTS, blocks(scales=(1.0,)), st.sampled_from([0, 1e-16, 1e-9, 1]))
def test_an_exact_dirty_subgradient_lies_within_the_promised_box(weight, block, noise):
    if pair := optimal_pair(bc.Dirty(weight), block, 0.4):
        guess = pair[1] + noise * np.cos(np.arange(block.size)).reshape(block.shape)
        theta, subgradient = bc.Dirty(weight).face(pair[0][None], guess[None])
        assert (theta * subgradient >= 0).all()
        sizes, cap = np.abs(theta).ravel(), Fraction(weight)
        maximum = ([*sorted(sizes, reverse=True)] + [0] * 1000)[int(1 / cap)]
        least = most = 0
        for size, share in zip(sizes, map(Fraction, np.abs(subgradient).ravel()), strict=True):
            tolerance = Fraction(gamma(block.size + 4)) * share + Fraction(FLOOR)
            low = max(share - tolerance, cap if size > maximum else 0)
            high = min(share + tolerance, 0 if size < maximum else cap)
            assert low <= high
            least, most = least + low, most + high
        assert least <= 1
        assert maximum == 0 or most >= 1


@settings(max_examples=400)
@given(PENALTIES, blocks(scales=(1.0,)), st.sampled_from([1e-10, 1e-3, 0.2]))
def test_span_holds_theta(penalty, block, radius):
    if pair := optimal_pair(penalty, block, 0.4):
        theta, exact = pair
        centre = exact + 0.9 * radius * np.cos(np.arange(block.size)).reshape(block.shape)
        (free,), (direction,), (error,) = penalty.span(
            centre[None], np.full((1, *block.shape), radius)
        )
        # Some m ≥ 0 must have |m·θ − direction| ≤ error off the free entries, unless θ is 0 there.
        values, direction, error = theta[~free], direction[~free], error[~free] + 1e-13
        if (shown := values != 0).any():
            assert (np.abs(direction[~shown]) <= error[~shown]).all()
            centres, tolerance = (
                direction[shown] / values[shown],
                error[shown] / np.abs(values[shown]),
            )
            assert (centres - tolerance).max() <= (centres + tolerance).min()
            assert (centres + tolerance).min() > 0
