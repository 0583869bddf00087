"""The football model's rules. Those tests that need the engine are in the slow tier."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from scipy import stats

import polymode
from benchmarks.pitch.comparing import Comparison
from benchmarks.pitch.fitting import Sample, fit
from benchmarks.pitch.recording import record, scripted
from polymode.envs.adapters.football.simulator import ACTIVE, Football
from polymode.envs.pitch import controls, saves
from polymode.envs.pitch.controls import HIGH_PASS, SHORT_PASS, SHOT, SPRINT
from polymode.envs.pitch.environment import Pitch
from polymode.envs.pitch.flight import flown
from polymode.envs.pitch.laws import fitted
from polymode.envs.pitch.observation import bodies_in, shown
from polymode.envs.pitch.scenarios import SCENARIOS
from polymode.envs.pitch.state import NOBODY, SPREAD, Bodies, kick_off
from polymode.envs.pitch.touches import Kick, heavy_tailed
from polymode.randomness import new_key
from tests.hosted.test_football import BOTTOM, IDLE, LEFT, RIGHT, THREE, TOP, needs_engine

GAMES, DEFENDER = 64, 3
PITCH = Pitch(THREE)
STEP = jax.jit(PITCH.step)
SHIPPED = Path(__file__).parents[2] / "pretrained" / "football"


def play(plan, state=None):
    """Each step's state and outcome. Nothing restarts a game that has ended."""
    state = state or PITCH.reset(new_key(0), GAMES)
    for number, actions in enumerate(plan):
        state, outcome = STEP(state, np.tile(np.int32(actions), (GAMES, 1)), new_key(number + 1))
        yield jax.device_get((state, outcome))


def with_ball(ball, flight, **changes):
    state = PITCH.reset(new_key(0), GAMES)
    ball, flight = (jnp.tile(np.float32(x)[:, None], GAMES) for x in (ball, flight))
    return state._replace(bodies=state.bodies._replace(ball=ball, flight=flight), **changes)


def pressing(*actions, in_play=True):
    own = jax.tree.map(lambda x: np.asarray(x[..., :1, :]), kick_off(SCENARIOS[THREE], 1).controls)
    for action in actions:
        own = controls.pressed(own, np.int32([[action]]), np.array([[in_play]]))
    return jax.tree.map(lambda x: x[..., 0, 0].tolist(), own)


def test_directions_and_sprinting_stick_until_they_are_released():
    held = pressing(TOP, SPRINT, controls.DRIBBLE, IDLE, SHOT)
    assert (held.direction, held.sprint, held.dribble) == (TOP, True, True)
    assert pressing(TOP, LEFT, IDLE, RIGHT).earlier == [LEFT, LEFT, TOP, 0]
    free = pressing(TOP, SPRINT, controls.RELEASE_DIRECTION, controls.RELEASE_SPRINT)
    assert (free.direction, free.sprint) == (0, False)
    assert controls.HEADINGS[:, [LEFT, TOP, RIGHT, BOTTOM]].round().T.tolist() == [
        [-1, 0],
        [0, -1],
        [1, 0],
        [0, 1],
    ]


def test_the_first_kick_stands_unless_a_short_pass_calls_off_a_shot():
    assert pressing(SHOT, HIGH_PASS).order == SHOT
    assert pressing(SHOT, SHORT_PASS).order == SHORT_PASS
    assert pressing(SHOT, SHOT, SHOT, IDLE, SHOT).held_for == 3
    assert pressing(SHOT, in_play=False).order == pressing(SHOT, *[IDLE] * 22).order == 0


def test_players_run_and_sprint_at_the_engines_speeds():
    *_, (state, _) = play([[IDLE, IDLE, SPRINT], *[[IDLE, LEFT, LEFT]] * 14])
    np.testing.assert_allclose(np.median(state.bodies.motion[0, 1:3], -1), [-5, -7.5], atol=0.4)


def path_of(ball, flight, spin, steps):
    def fly(now, _):
        return flown(fitted("three").physics, *now), now[0]

    return np.array(jax.lax.scan(fly, (*map(np.float32, (ball, flight, spin)),), length=steps)[1]).T


def test_spin_curls_and_lifts_a_ball_until_it_rolls():
    plain, spun = (path_of([0, 0, 0.2], [20, 0, 3], [spin, spin], 30) for spin in (0, 0.3))
    assert not plain[1].any()
    assert 1 < spun[1, 8] < 2
    assert spun[2].max() > 1.5 * plain[2].max()
    headings = np.arctan2(*np.diff(spun)[1::-1])
    assert headings[-1] == pytest.approx(headings[-5], abs=1e-3)


def test_a_kick_starts_aside_of_its_aim_and_curls_back():
    rng, physics = np.random.default_rng(0), fitted("three").physics
    aimed = rng.uniform(-3, 3, (6, 50))
    aimed[:2] = [[20], [0]]
    kick = Kick.of(physics, aimed)
    assert (kick.flight[1] * kick.spin[0] < 0).all()
    np.testing.assert_allclose(kick.aimed(physics), aimed, atol=0.01)


def test_touches_scatter_as_the_fit_assumes():
    shares = np.linspace(0.01, 0.99, 50)
    np.testing.assert_allclose(heavy_tailed(shares), stats.t.ppf(shares, 4), atol=2e-3)


def test_a_ball_bounces_lower_each_time_and_comes_to_rest():
    x, _, z = path_of([0, 0, 3], [8, 0, 0], [0, 0], 120)
    peaks = z[1:-1][(z[1:-1] > z[:-2]) & (z[1:-1] >= z[2:]) & (z[1:-1] > 0.2)]
    assert 1 < peaks[0] < 1.5
    assert (np.diff(peaks) < 0).all()
    assert (np.diff(x) >= 0).all()
    assert (x[-1], z[-1]) == pytest.approx((x[-10], 0.11), abs=0.03)


def test_a_pass_goes_to_the_teammate_in_the_held_direction():
    for direction, receiver in (BOTTOM, 1), (TOP, 2):
        plan = [[direction, IDLE, IDLE]] * 3 + [[SHORT_PASS, IDLE, IDLE]] + [[IDLE] * 3] * 22
        *_, (state, _) = play(plan)
        assert np.mean((state.tally.holder == receiver) & (state.tally.passes == 1)) > 0.7


@pytest.mark.parametrize(
    ("ball", "along", "reward"),
    [
        ((54.9, 3.5, 1), 20, 2),
        ((54.9, 4.5, 1), 20, 0),
        ((54.9, 3.5, 3.6), 20, 0),
        ((-54.9, 3.5, 1), -20, -1),
    ],
)
def test_a_ball_over_the_line_ends_the_episode_and_scores_between_the_posts(ball, along, reward):
    ((_, outcome),) = play([[IDLE] * 3], with_ball(ball, (along, 0, 0)))
    ends = outcome.terminated & (outcome.reward == reward) & (outcome.won == (reward > 0))
    assert ends.mean() > 0.9


def test_a_ball_that_the_keeper_holds_stays_out_of_his_goal():
    states, outcomes = zip(
        *play([[IDLE] * 3] * 6, with_ball((52, 0, 0.5), (12, 0, 0))), strict=True
    )
    held = np.array([x.bodies.owner == DEFENDER + 1 for x in states])
    assert held.any(0).mean() > 0.3
    assert not (held & [x.won for x in outcomes]).any()


@pytest.mark.parametrize(("fate", "goals"), [(saves.SAVED, 0), (saves.BEATEN, 1)])
def test_a_shot_ends_as_was_decided_when_it_left(fate, goals):
    shot = with_ball((45, 0, 0.5), (28, 2, 2), shot=jnp.full(GAMES, fate))
    _, outcomes = zip(*play([[IDLE] * 3] * 6, shot), strict=True)
    assert np.any([x.won for x in outcomes], 0).mean() == pytest.approx(goals, abs=0.1)


def test_a_keeper_stops_more_shots_from_afar_and_at_his_body():
    def saved(x, side):
        state = with_ball((x, 0, 0.2), (28, 28 * side / (55 - x), (55 - x) / 4))
        assert saves.is_shot(state).all()
        return jax.nn.sigmoid(saves.odds_of_saving(fitted("three"), state)[0])

    assert saved(47, 3) < 0.5 < saved(47, 0)
    assert saved(32, 3) > 0.7
    assert saved(47, 3) == pytest.approx(saved(47, -3))
    assert not saves.is_shot(with_ball((47, 0, 0.2), (28, 20, 1))).any()
    wide = with_ball((35, 0, 0.2), (28, 8, 4))
    assert not saves.is_shot(wide).any()
    assert saves.is_shot(wide._replace(spin=wide.spin.at[0].set(-0.4))).all()


def test_checkpoints_are_collected_once_and_losing_the_ball_ends_the_episode():
    states, outcomes = zip(*play([[IDLE] * 3] * 40), strict=True)
    ended, holders = np.array([x.terminated for x in outcomes]), [x.tally.holder for x in states]
    live = np.cumsum(ended, 0) - ended == 0
    assert np.median((live * [x.reward for x in outcomes]).sum(0)) == pytest.approx(0.7)
    lost = (np.array(holders)[1:] == DEFENDER) & (np.array(holders)[:-1] == 0)
    assert lost.any(0).mean() > 0.15
    assert ended[1:][lost].all()


def test_each_episode_draws_its_own_parameters():
    drawn = PITCH.reset(new_key(0), 4000).form
    np.testing.assert_allclose(drawn.std(-1), SPREAD, rtol=0.05)
    assert not Pitch(THREE, uncertainty=0).reset(new_key(0), 4).form.any()


@pytest.mark.parametrize("name", SCENARIOS)
def test_an_observation_holds_every_body(name):
    scenario, rng = SCENARIOS[name], np.random.default_rng(0)
    place, motion = rng.normal(size=(2, 2, scenario.players, 2)).astype(np.float32)
    bodies = Bodies(place, motion, *rng.normal(size=(2, 3, 2)), np.array([0, NOBODY]))
    again = bodies_in(scenario, np.asarray(shown(scenario, bodies)).T, np.array([1, -1]))
    for own, read in zip(bodies, again, strict=True):
        np.testing.assert_allclose(own, read, atol=1e-5)


@pytest.mark.integration
def test_a_policy_from_the_engine_scores_in_the_model_and_can_be_watched():
    assert polymode.evaluate(SHIPPED, env=f"pitch:{THREE}", episodes=512)["win_rate"] > 0.35
    state = jax.tree.map(lambda x: x[..., 0], PITCH.reset(new_key(0), 1))
    assert isinstance(PITCH.painter(PITCH).paint(state), Image.Image)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("pitch:3_vs_2", {}, "academy_3_vs_1_with_keeper"),
        ("pitch:corner", {"env_args": {"checkpoint": False}}, "env.checkpoints"),
        ("pitch:corner", {"env_args": {"uncertainty": -1}}, ">= 0"),
        ("pitch:corner", {"workers": 2}, "no option 'workers'"),
    ],
)
def test_a_mistake_is_named(name, options, message):
    with pytest.raises(polymode.UsageError, match=message):
        polymode.make(name, **options)


@pytest.mark.slow
@needs_engine
@pytest.mark.parametrize("name", SCENARIOS)
def test_a_game_starts_as_it_does_in_the_engine(name):
    engine, model = Football(name), Pitch(name)
    engine.reset(0)
    seen = model.observe(model.reset(new_key(0), 1))
    assert model.spec == engine.spec
    np.testing.assert_allclose(seen.obs[0], engine.observe().obs, atol=0.012)
    assert seen.obs[0, 0, ACTIVE + 1] == 1


@pytest.mark.slow
@needs_engine
def test_the_model_follows_new_games_and_a_short_fit_finds_the_running_speed():
    games = record(THREE, scripted, range(40), 80)
    assert all(own < 0.75 * plain for _, own, plain in Comparison(THREE, games).movement())
    laws = fit([Sample(SCENARIOS[THREE], games)], 300)
    assert laws.physics.running == pytest.approx(5, abs=0.3)
    assert laws.tensors().keys() == fitted("three").tensors().keys()
