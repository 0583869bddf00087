import jax.numpy as jnp
import numpy as np
import pytest

from polymode.envs.base import SingleGame, ending
from polymode.envs.registry import open_environment
from polymode.errors import UsageError
from polymode.runs.config import RunConfig
from polymode.training.openings import LONGEST, opening_share
from polymode.types import Observation, Spec
from tests.tiny import Rig, Script, same


class March(SingleGame):
    """Three agents must all play 2, eight times running. The last of them may never play 0."""

    spec = Spec((4, 4, 4), 1, 1, max_steps=8, has_wins=True)

    def reset_one(self, key):
        return jnp.int32(0)

    def step_one(self, step, actions, key):
        together = (actions == 2).all()
        won = together & (step == 7)
        return step + 1, ending(won, won | ~together, won)

    def observe_one(self, step):
        legal = jnp.ones((3, 4), bool).at[2, 0].set(False)
        return Observation(jnp.full((3, 1), step / 8), legal, jnp.full(1, step / 8))


def test_openings_find_a_manoeuvre_that_lone_exploration_never_makes():
    small = {"steps": 200_000, "width": 16, "depth": 1, "critic_width": 16, "lr": 0.01}
    assert Rig(March(), "pg-id", opening=0.6, **small).train().score()["win_rate"] > 0.9
    assert Rig(March(), "pg-id", **small).train().score()["win_rate"] == 0


@pytest.mark.parametrize("method", ["pg-id", "vdn"])
def test_an_opening_is_one_action_for_all_from_the_first_step(method):
    steps = Rig(Script([0] * 12), method, opening=0.5, num_envs=256, rollout=24).collect()
    bound = np.array(steps.views.legal[:-1].sum(-1) == 1)
    assert (bound[..., 0] == bound[..., 1]).all()
    lengths = []
    for start in 0, 12:
        for game in range(256):
            own = bound[start : start + 12, game, 0]
            lengths.append(length := own.sum())
            assert own[:length].all()
            assert len(np.unique(steps.actions[start : start + length, game])) <= 1
    assert set(lengths) == set(range(LONGEST + 1))
    assert 0.43 < np.mean(np.array(lengths) > 0) < 0.57


def test_an_opening_keeps_to_each_agents_legal_actions():
    steps = Rig(March(), "pg-id", opening=1.0).collect()
    opened = np.array(steps.actions)[np.array(steps.views.first[:-1])]
    assert set(opened[:, 0]) == {0, 1, 2, 3}
    assert set(opened[:, 2]) == {1, 2, 3}
    assert (opened[:, 0] == opened[:, 2])[opened[:, 0] > 0].all()


def test_openings_do_not_depend_on_where_training_pauses():
    rig = Rig(March(), "pg-id", opening=0.6, num_envs=8, rollout=3)
    whole = rig.train(4).weights()
    assert same(whole, rig.restart(0).train(1).train(3).weights())


def test_a_run_ends_without_openings():
    shares = opening_share(np.array([0, 0.6, 0.8, 0.9, 1]), {"opening": 0.5})
    np.testing.assert_allclose(shares, [0.5, 0.5, 0.2, 0, 0])


@pytest.mark.parametrize(
    ("env", "method", "opens"),
    [
        ("5m_vs_6m", "pg-id", True),
        ("2s3z", "pg-id", False),
        ("6h_vs_8z", "pg-id", False),
        ("5m_vs_6m", "discover", False),
    ],
)
def test_a_narrowly_outnumbered_team_has_openings_by_default(env, method, opens):
    config = RunConfig.resolve(*open_environment(f"smax:{env}"), method, {})
    assert bool(config.settings.opening) == opens


def test_continuous_actions_refuse_openings():
    class Gliding(March):
        spec = Spec((1, 1, 1), 1, 1, max_steps=8, action_bounds=(((-1.0, 1.0),),) * 3)

    with pytest.raises(UsageError, match="opening needs discrete actions"):
        RunConfig.resolve(*open_environment(Gliding()), "pg-id", {"opening": 0.5})
