"""The record of earlier moves that `recall=true` adds to Hanabi's features."""

from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest

import polymode
from polymode.envs.hanabi.record import MARKS
from polymode.envs.registry import open_environment
from polymode.play.preprocessing import Preprocessor
from polymode.runs.config import RunConfig
from polymode.training.preparing import new_program
from tests.envs.hanabi_games import replayed
from tests.untrained import untrained_run


def records(env, seen, mover_only):
    """`[time, game, seat, entry]`, from the observations of `[time, game]`."""
    reader = Preprocessor(env.spec, env.features, None, mover_only, record=env.features.record())
    games = seen.obs.shape[1]

    def step(record, seen):
        record = reader.recalled(reader.read(seen, np.zeros(games, bool)), record)[1]
        return record, record

    return np.asarray(jax.jit(lambda: jax.lax.scan(step, reader.blank_record(games), seen)[1])())


def last_move(position, players, hand):
    """As player 0 saw it in OpenSpiel: mover, kind, target, slots touched and slot emptied."""
    start = 25 * hand * (players - 1) + players + 50 - players * hand + 25 + 8 + 3 + 50
    mover, kind, target, _, touched, slot, _ = np.split(
        position.obs[0, start:], np.cumsum([players, 4, players, 10, hand, hand])
    )
    return mover.argmax(), kind.argmax(), target.argmax(), np.flatnonzero(touched), slot.argmax()


@pytest.mark.parametrize("players", [2, 4])
def test_marks_follow_their_cards_and_each_players_move_is_kept(players):
    env, games, ours = replayed(players)
    hand, shapes = env.sizes.hand, env.features.record().shapes
    kept = records(env, ours["seen"], False)[:, :, 0]
    for index, positions in enumerate(games):
        hands = [[dict.fromkeys(MARKS, 0) for _ in range(hand)] for _ in range(players)]
        kinds, distances = np.zeros((4, players)), np.zeros((players - 1, players))
        for time, position in enumerate(positions[1:], 1):
            mover, kind, target, touched, slot = last_move(position, players, hand)
            kinds[:, mover], distances[:, mover] = np.arange(4) == kind, 0
            for card in hands[mover]:
                card["age"] = min(card["age"] + 31, 248)
                card["recency"] = np.ceil(card["recency"] / 2)
            if kind < 2:
                hands[mover] = [*hands[mover][:slot], *hands[mover][slot + 1 :]]
                hands[mover].append(dict.fromkeys(MARKS, 0))
            else:
                named = ("colour", "rank")[kind - 2]
                distances[(target - mover) % players - 1, mover] = 1
                for place, card in enumerate(hands[target]):
                    card["first touch"] = 255 * (place in touched and not card["recency"])
                    card["latest colour"] = card["latest rank"] = 0
                    if place in touched:
                        card["recency"] = card[f"latest {named}"] = 255
                hands[target][touched[-1]][f"pointed at by {named}"] = 255
            marks, moves = np.split(kept[time, index], [np.prod(shapes[0])])
            expected = [[[card[mark] for card in cards] for cards in hands] for mark in MARKS]
            np.testing.assert_array_equal(marks.reshape(shapes[0]), expected)
            facts = moves.reshape(shapes[1])[: 3 + players]
            np.testing.assert_array_equal(facts, 255 * np.concatenate([kinds, distances]))


@pytest.mark.parametrize("players", [2, 4])
def test_the_movers_record_is_what_it_could_have_kept_from_its_own_observations(players):
    env, games, ours = replayed(players)
    own, passed = (records(env, ours["seen"], mover_only) for mover_only in (False, True))
    for index, positions in enumerate(games):
        times = np.arange(len(positions) - 1)
        np.testing.assert_array_equal(passed[times, index, 0], own[times, index, times % players])
    assert passed.any((0, 1, 2)).mean() > 0.95


def test_a_saved_policy_reads_what_it_read_in_training():
    settings = {"recall": True, "width": 8, "num_envs": 4, "rollout": 48}
    definition, rules = open_environment("hanabi:2")
    program = new_program(rules, RunConfig.resolve(definition, rules, "pg-id", settings))
    views = jax.device_get(program.example_rollout(program.init(0)).views)
    assert views.first[1:].any()
    reader, record = program.preprocessor, program.preprocessor.blank_record(4)
    plain = jax.jit(lambda view, record: reader.recalled(reader.reread(view), record))
    for time in range(49):
        view, record = plain(jax.tree.map(lambda x, time=time: x[time], views), record)
        np.testing.assert_array_equal(view.derived, views.derived[time])
        assert not np.asarray(record)[view.first].any()


def test_an_agent_that_is_exported_alone_plays_as_it_does_in_the_team():
    run = untrained_run(Path("run"), "hanabi:2", "pg-id", recall=True, width=16)
    policy, positions = polymode.load(run), replayed(2)[1][0][:-1]
    alone = onnxruntime.InferenceSession(polymode.export(run, "p.onnx", greedy=True, agent=1))
    memory, own = None, np.zeros((1, alone.get_inputs()[2].shape[-1]), np.float32)
    forgetful = 0
    for position in positions:
        obs, legal = np.float32(position.obs[None]), position.legal[None]
        actions, memory = policy.act(obs, legal, memory, greedy=True)
        action, own = alone.run(None, {"obs": obs[:, 1], "legal": legal[:, 1], "memory": own})
        assert action[0] == actions[0, 1]
        forgetful += (policy.act(obs, legal, greedy=True)[0] != actions).any()
    assert forgetful > 5


def test_values_keep_the_record_too():
    policy = polymode.load(untrained_run(Path("run"), "hanabi:2", "iql", recall=True))
    memory = acting = None
    for position in replayed(2)[1][0][:12]:
        seen = position.obs[None], position.legal[None]
        values, memory = policy.action_values(*seen, memory)
        actions, acting = policy.act(*seen, acting)
        assert values[0, position.mover].argmax() == actions[0, position.mover]
    assert not np.allclose(values, policy.action_values(*seen)[0])


@pytest.mark.parametrize(("env", "more"), [("smax:3m", {}), ("hanabi:2", {"features": False})])
def test_without_a_record_it_is_refused(env, more):
    with pytest.raises(polymode.UsageError, match="recall needs derived features"):
        polymode.train(env, "pg-id", recall=True, **more)
