from functools import cache

import jax
import numpy as np
import pytest

import polymode
from polymode.envs.hanabi import Hanabi, counting
from tests.envs.hanabi_games import COPIES, PLAYERS, every_position, replayed
from tests.untrained import untrained_run


@cache
def sampled(players):
    """The environment, positions, and the features of each one's players."""
    env, games, _ = replayed(players)
    sample = [position for _, position in every_position(games)][::5]
    derived = jax.jit(env.features)(np.stack([position.obs for position in sample]))
    return env, sample, np.asarray(derived)


def slow_blocks(env, position, observer):
    table, players, size = position.table, env.spec.agents, env.sizes.hand
    hands = table.hands[observer:] + table.hands[:observer]
    part = counting.sections(env.sizes, position.obs[observer])
    known = part["knowledge"].reshape(players, size, 35)
    named = known[..., 25:].any(-1)
    status = np.array([table.status(face) for face in range(25)])
    is_next = [face % 5 == table.heights[face // 5] + 1 for face in range(25)] & ~status[:, 1]
    status = np.column_stack([status, is_next])
    blocks = {name: np.zeros(place.shape) for name, place in env.features.places.items()}
    found = {}

    def put(name, index, value):
        found.setdefault(name, blocks[name])[index] = value

    move = part["last_move"]
    target, touched = move[players + 4 :][:players], move[2 * players + 14 :][:size]
    for seat, hand in enumerate(hands):
        in_view = [face for other in range(1, players) if other != seat for face in hands[other]]
        unseen = [face for face in range(25) for _ in range(table.left(face) - in_view.count(face))]
        for slot, face in enumerate(hand):
            at, possible = (seat, slot), known[seat, slot, :25].reshape(5, 5)
            candidates = np.array([other for other in unseen if known[seat, slot, other]])
            chances = status[candidates].mean(0)
            for name, chance in zip(
                ("playable", "dead", "last copy", "next"), chances, strict=True
            ):
                put(name, at, chance)
            put("may be playable", at, chances[0] > 0)
            put("surely playable", at, chances[0] == 1)
            put("surely dead", at, chances[1] == 1)
            put("colour named", at, known[seat, slot, 25:30].any())
            put("rank named", at, known[seat, slot, 30:].any())
            put("colours left", at, possible.any(1).mean())
            put("ranks left", at, possible.any(0).mean())
            put("touched", at, target[seat] and touched[slot])
            if target[seat] and touched[slot]:
                put("pointed at", seat, np.arange(size) == slot)
                if chances[0]:
                    put("pointed at, playable", seat, np.arange(size) == slot)
            if seat == 0:
                put("own rank", slot, np.bincount(candidates % 5, minlength=5) / len(candidates))
                continue

            at = seat - 1, slot
            names = "is playable", "is dead", "is last copy", "is next"
            for name, flag in zip(names, status[face], strict=True):
                put(name, at, flag)
            put("rank", at, np.arange(5) == face % 5)
            cards = ((s, k, card) for s in range(1, players) for k, card in enumerate(hands[s]))
            twins = [named[s, k] for s, k, card in cards if card == face and (s, k) != (seat, slot)]
            put("twin", at, bool(twins))
            put("twin named", at, any(twins))
            for kind, value in enumerate(divmod(face, 5)):
                alike = np.divmod(hand, 5)[kind] == value
                after = candidates[np.divmod(candidates, 5)[kind] == value]
                put("playable after", (kind, *at), status[after, 0].mean())
                put("touches playable", (kind, *at), min(status[hand, 0][alike].sum() / 3, 1))
                unnamed = ~named[seat, : len(hand)][alike]
                put("touches unnamed", (kind, *at), min(unnamed.sum() / 3, 1))
                pairs = slot * (slot - 1) // 2 + np.arange(slot)
                put("alike", (kind, seat - 1, pairs), alike[:slot])

    lost = sum(status[face, 1] and face % 5 >= table.heights[face // 5] for face in range(25))
    lost += sum(
        table.discards.count(face) == COPIES[face % 5] and not status[face, 1] for face in range(25)
    )
    pace = part["deck"].sum() + players - (25 - lost - sum(table.heights))
    put("points lost", ..., np.arange(5) < lost)
    put("pace", ..., np.arange(5) <= pace)
    put("heights", ..., (np.array(table.heights)[:, None] > np.arange(5)).mean(0))
    return found


@pytest.mark.parametrize("players", PLAYERS)
def test_features_match_a_slow_count(players):
    env, sample, derived = sampled(players)
    for position, rows in zip(sample, derived, strict=True):
        for player, row in enumerate(rows):
            for name, block in slow_blocks(env, position, player).items():
                assert np.allclose(row[env.features.places[name]], block, atol=1e-6), name
    assert (derived.min(), derived.max()) == (0, 1)


@pytest.mark.parametrize("players", PLAYERS)
def test_a_hint_is_scored_by_the_output_of_the_newest_card_that_it_touches(players):
    env, sample, derived = sampled(players)
    hand, places = env.sizes.hand, env.features.places
    first_cue = {cue.action: cue.feature for cue in reversed(env.features.cues)}
    for position, rows in zip(sample, derived, strict=True):
        hands = position.table.hands[position.mover :] + position.table.hands[: position.mover]
        outputs = np.round(255 * rows[position.mover, -env.spec.actions :]).astype(int)
        assert outputs[: 2 * hand].tolist() == list(range(2 * hand))
        for hint, (kind, seat, value) in enumerate(np.ndindex(2, players - 1, 5)):
            slots = np.flatnonzero(np.divmod(hands[1 + seat], 5)[kind] == value)
            if len(slots):
                output = outputs[2 * hand + hint]
                assert output == hand * (2 + kind * (players - 1) + seat) + slots[-1]
                assert first_cue[output] == places["is playable"][seat, slots[-1]]


def recoloured(sizes, obs, order):
    """The observation `[..., feature]` of the same game, with colour `order[c]` renamed c."""
    part = counting.sections(sizes, np.arange(sizes.observation))
    known = part["knowledge"].reshape(-1, 35)
    move = part["last_move"][2 * sizes.players + 4 :]
    by_colour = [
        part["teammates"].reshape(-1, 5, 5),
        part["fireworks"].reshape(1, 5, 5),
        part["discards"].reshape(1, 5, 10),
        known[:, :25].reshape(-1, 5, 5),
        known[:, 25:30],
        move[None, :5],
        move[-27:-2].reshape(1, 5, 5),
    ]
    source = np.arange(sizes.observation)
    for places in by_colour:
        source[places] = places[:, order]
    return obs[..., source]


def test_renaming_the_colours_renames_a_policys_hints_and_changes_nothing_else():
    env, sample, _ = sampled(3)
    obs, legal = (np.stack([getattr(p, x) for p in sample if not p.over]) for x in ("obs", "legal"))
    order, renamed = np.array([3, 0, 4, 1, 2]), np.arange(30)
    renamed[10:20] = renamed[10:20].reshape(2, 5)[:, order].ravel()
    policy = polymode.load(untrained_run("run", "hanabi:3", "pg-id", seed=1))
    before = policy.act(obs, legal, greedy=True)[0].max(-1)
    after = policy.act(recoloured(env.sizes, obs, order), legal[..., renamed], greedy=True)[0]
    assert np.array_equal(renamed[after.max(-1)], before)
    assert (after.max(-1) != before).any()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_features_take_one_row_of_any_type(dtype):
    _, sample, derived = sampled(2)
    row = jax.jit(Hanabi(2).features)(sample[20].obs[0].astype(dtype))
    np.testing.assert_allclose(row, derived[20, 0], atol=1e-6)
