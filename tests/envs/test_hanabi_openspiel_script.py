import numpy as np
import pytest

from benchmarks.openspiel_hanabi import play
from polymode.envs.hanabi import Hanabi
from polymode.errors import UsageError


class ScoresOnce:
    """Hints at ones, plays the first card that is named a one, and never plays again."""

    spec = Hanabi(2).spec

    def __init__(self):
        self.calls = []

    def act(self, obs, legal, memory, greedy):
        self.calls.append((obs.shape, memory, greedy))
        sections = Hanabi(2).sizes.sections
        knowledge = obs[..., -sections["knowledge"] :].reshape(*obs.shape[:2], 2, 5, 35)
        named_ones = knowledge[:, :, 0, :, 30]
        fireworks = sections["teammates"] + sections["short_hands"] + sections["deck"]
        needs_point = obs[..., fireworks : fireworks + 25].sum(-1, keepdims=True) < 1
        wish = np.ones(legal.shape)
        wish[..., 5:10] = np.where(needs_point, 3 * named_ones, 0)
        wish[..., 15] = 2
        return np.where(legal, wish, -1).argmax(-1), len(self.calls)


def test_scores_come_from_the_policys_own_moves_with_its_memory_handed_back():
    policy = ScoresOnce()
    assert play(policy, players=2, games=6, seed=0).tolist() == [1] * 6
    memories = [None, *range(1, len(policy.calls))]
    assert policy.calls == [((6, 2, 658), memory, True) for memory in memories]


def test_a_policy_for_another_game_is_refused():
    with pytest.raises(UsageError, match="Hanabi for 3 players"):
        play(ScoresOnce(), players=3, games=2, seed=0)
