import functools
import itertools
import json
import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polymode.analysis.payoff import analyze_table, monotonic
from polymode.analysis.payoff.isotonic import isotonic_fit
from polymode.envs.matrix.table import PayoffTable

XOR = [[0, 1], [1, 0]]
CLIMBING = [[11, -30, 0], [-30, 7, 6], [0, 0, 5]]
VALUE_BASED = {"iql", "vdn", "qmix", "qplex", "pqn", "cds", "sad"}

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def analyze(payoff):
    return analyze_table(PayoffTable.unlabelled(np.array(payoff)))


def permutation(players):
    actions = np.sort(np.indices((players,) * players, np.int8), axis=0)
    return (np.diff(actions, axis=0) != 0).all(0)


@st.composite
def games(draw, shapes=((2, 2), (2, 3), (3, 2), (3, 3), (2, 4), (2, 2, 2), (2, 1, 3))):
    generator = np.random.default_rng(draw(st.integers(0, 10**6)))
    levels = draw(st.sampled_from([2, 3, 50]))
    return generator.integers(0, levels, draw(st.sampled_from(shapes)))


@functools.cache
def upper_sets(shape):
    cells = list(np.ndindex(shape))
    subsets = (
        frozenset(subset)
        for size in range(1, len(cells) + 1)
        for subset in itertools.combinations(cells, size)
    )
    return [
        subset
        for subset in subsets
        if all(b in subset for a in subset for b in cells if min(np.subtract(b, a)) >= 0)
    ]


def exact_isotonic_error(payoff):
    """In fractions: level off the upper set with the highest mean, and repeat on the rest."""
    left, error = frozenset(np.ndindex(payoff.shape)), 0
    while left:
        blocks = {left & subset for subset in upper_sets(payoff.shape)} - {frozenset()}
        means = {b: Fraction(sum(int(payoff[cell]) for cell in b), len(b)) for b in blocks}
        block = max(means, key=means.get)
        error += sum((int(payoff[cell]) - means[block]) ** 2 for cell in block)
        left -= block
    return error


def orderings(shape):
    return itertools.product(*(itertools.permutations(range(count)) for count in shape))


def expected(payoff, policies):
    return (payoff * functools.reduce(np.multiply.outer, policies)).sum()


def earnings(greedy):
    return greedy.worst, greedy.mean, greedy.best, greedy.choices


def test_xor():
    analysis = analyze(XOR)
    assert (analysis["optimal_value"], analysis["modes"]) == (1, 2)
    assert analysis["igm_representable"] is False
    assert analysis["additive_sse"] == pytest.approx(1)
    assert analysis["monotonic_sse"] == pytest.approx(2 / 3)
    assert sorted(analysis.monotonic.values.flat) == pytest.approx([1 / 3, 1 / 3, 1 / 3, 1])
    assert earnings(analysis.additive.greedy) == (0, 0.5, 1, 4)
    assert analysis["shared_value"] == pytest.approx(0.5)
    assert analysis.recommended[0] == "pg-ar"
    assert not set(analysis.recommended) & {"pg-shared", *VALUE_BASED}


@pytest.mark.parametrize(
    ("payoff", "suitable"),
    [
        ([[0, 1], [2, 3]], {"iql", "vdn", "pqn", "qmix", "qplex"}),
        ([[8, -12, -12], [-12, 0, 0], [-12, 0, 0]], {"qplex"}),
        (CLIMBING, {"qplex"}),
        (np.eye(2), set()),
    ],
)
def test_value_based_methods_are_recommended_where_their_fit_acts_optimally(payoff, suitable):
    assert set(analyze(payoff).recommended) & VALUE_BASED == suitable


@seeded
@given(games())
def test_modes_and_igm_agree_with_brute_force(payoff):
    analysis = analyze(payoff)
    modes = {cell for cell in np.ndindex(payoff.shape) if payoff[cell] == payoff.max()}
    product = set(itertools.product(*map(set, zip(*modes, strict=True))))
    assert analysis.modes == len(modes)
    assert analysis.igm_representable == (modes == product)
    if proof := analysis.counterexample:
        assert {proof.first, proof.second} <= modes
        assert proof.mix in set(itertools.product(*zip(proof.first, proof.second, strict=True)))
        assert proof.mix not in modes
    assert json.loads(json.dumps(analysis.as_dict(), allow_nan=False)) == analysis.as_dict()


@seeded
@given(games())
def test_additive_fit_agrees_with_least_squares(payoff):
    actions = np.indices(payoff.shape).reshape(payoff.ndim, -1)
    design = np.hstack([np.eye(k)[a] for k, a in zip(payoff.shape, actions, strict=True)])
    fit = design @ np.linalg.lstsq(design, payoff.ravel())[0]
    earned = payoff.ravel()[fit > fit.max() - 1e-8]
    additive = analyze(payoff).additive
    assert additive.values.ravel() == pytest.approx(fit, abs=1e-9)
    assert additive.sse.exact == pytest.approx(np.square(fit - payoff.ravel()).sum(), abs=1e-9)
    assert earnings(additive.greedy) == (earned.min(), earned.mean(), earned.max(), earned.size)


@seeded
@given(games())
def test_monotonic_fit_agrees_with_brute_force(payoff):
    errors = {o: exact_isotonic_error(payoff[np.ix_(*o)]) for o in orderings(payoff.shape)}
    least = min(errors.values())
    tops = {tuple(order[-1] for order in o) for o, error in errors.items() if error == least}
    earned = [payoff[top] for top in tops]
    fit = analyze(payoff).monotonic
    assert fit.sse.exact == pytest.approx(float(least), abs=1e-8)
    assert np.square(fit.values - payoff).sum() == pytest.approx(float(least), abs=1e-8)
    assert earnings(fit.greedy) == (min(earned), np.mean(earned), max(earned), len(earned))


@settings(seeded, max_examples=8)
@given(games(((3, 3, 3), (4, 4), (2, 2, 2, 2))))
def test_branch_and_bound_agrees_with_trying_every_ordering(payoff):
    def error(ordering):
        pairs = [(i, *pair) for i, o in enumerate(ordering) for pair in itertools.pairwise(o)]
        return np.square(isotonic_fit(payoff / 50, pairs) * 50 - payoff).sum()

    assert analyze(payoff).monotonic_sse == pytest.approx(min(map(error, orderings(payoff.shape))))


@pytest.mark.parametrize("isotonic_cells", [0, 256])
def test_monotonic_bounds_hold_the_exact_error(monkeypatch, isotonic_cells):
    payoffs = np.random.default_rng(0).integers(0, 9, (20, 4, 4))
    exact = [analyze(payoff).monotonic_sse for payoff in payoffs]
    monkeypatch.setattr(monotonic, "MAX_EXACT_CELLS", 0)
    monkeypatch.setattr(monotonic, "MAX_ISOTONIC_CELLS", isotonic_cells)
    for payoff, sse in zip(payoffs, exact, strict=True):
        analysis = analyze(payoff)
        bounds = analysis.monotonic.sse
        assert analysis.monotonic_sse is None
        assert 0 < bounds.lower <= sse <= bounds.upper + 1e-9 <= analysis.additive_sse + 1e-9


def test_a_perfect_fit_is_exact_at_any_size():
    x, y, z = np.random.default_rng(0).random((3, 30))
    additive = analyze(x[:, None, None] + y[:, None] + z)
    assert (additive.additive_sse, additive.monotonic_sse) == (0, 0)
    product = analyze(np.outer(x, y))
    assert product.additive_sse > 1
    assert product.monotonic_sse == 0
    assert product.monotonic.greedy.always_optimal


def test_constant_game():
    analysis = analyze(np.full((2, 3), 7.0))
    assert (analysis.modes, analysis.additive_sse, analysis.monotonic_sse) == (6, 0, 0)
    assert analysis["shared_value"] == 7


@settings(seeded, max_examples=40)
@given(games(((2, 2), (3, 3), (2, 3), (3, 2), (2, 2, 2, 2), (3, 3, 3), (2, 3, 3), (3, 2, 2))))
def test_shared_policy_agrees_with_a_grid_search(payoff):
    shared = analyze(payoff).shared
    size = max(payoff.shape)
    steps = 20 if size == 3 else 200
    points = [p for p in itertools.product(range(steps + 1), repeat=size - 1) if sum(p) <= steps]
    weights = np.array([[*p, steps - sum(p)] for p in points]) + 1e-9
    weights = np.vstack([weights, weights * [1e-6, 1e-6, 1][:size]])  # Limits count too.
    searched = max(expected(payoff, [w[:k] / w[:k].sum() for k in payoff.shape]) for w in weights)
    assert expected(payoff, shared.policies) == pytest.approx(shared.value.lower)
    assert searched <= shared.value.upper + 1e-6
    assert shared.value.lower >= searched - 1e-3 * np.ptp(payoff) - 1e-9
    assert shared.reaches_optimum == (shared.value.lower > payoff.max() - 1e-6)
    if payoff.ndim == 2 or size == 2:
        assert shared.value.exact == pytest.approx(searched, abs=0.01 * np.ptp(payoff) + 1e-9)


def test_unequal_action_counts_can_tell_agents_apart():
    assert analyze([[0, 0, 1], [0, 0, 0]]).shared.reaches_optimum
    assert analyze([[0, 1, 0], [0, 0, 0]])["shared_value"] == pytest.approx(0.25)


@settings(seeded, max_examples=30)
@given(
    games(((2, 2), (3, 3), (2, 2, 2), (3, 3, 3), (8, 8))),
    st.sampled_from([1e-9, 0.1, 1e12]),
    st.sampled_from([0, -3.3, 1e4]),
)
def test_scale_and_offset_change_only_the_units(payoff, scale, offset):
    plain, moved = analyze(payoff), analyze((payoff + offset) * scale)
    for key in ("modes", "first_modes", "igm_representable", "recommended"):
        assert moved[key] == plain[key]
    for one, other in ((plain.additive, moved.additive), (plain.monotonic, moved.monotonic)):
        assert other.sse.upper / scale**2 == pytest.approx(one.sse.upper)
        assert (other.greedy and other.greedy.choices) == (one.greedy and one.greedy.choices)
    assert moved.shared.value.lower / scale - offset == pytest.approx(
        plain.shared.value.lower, abs=1e-6
    )


@pytest.mark.parametrize("players", [3, 4, 7])
def test_permutation_games(players):
    payoff = permutation(players)
    tracemalloc.start()
    try:
        analysis = analyze(payoff)
        assert tracemalloc.get_traced_memory()[1] < 300e6
    finally:
        tracemalloc.stop()
    chance = math.factorial(players) / players**players
    assert analysis.modes == math.factorial(players)
    assert not analysis.igm_representable
    assert analysis.additive_sse == pytest.approx(analysis.modes * (1 - chance))
    assert (analysis.monotonic_sse is None) == (players > 3)
    assert analysis["shared_value"] == pytest.approx(chance)
