"""Our SMAX against JaxMARL's."""

import functools
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxmarl.environments.smax import HeuristicEnemySMAX, heuristic_enemy_smax_env, smax_env
from scipy import stats

from benchmarks.jaxmarl_smax import play, referee
from polymode.envs.batching import Batch
from polymode.envs.smax import MAPS, Smax, read_map
from polymode.envs.smax.state import (
    EAST,
    FIRST_ATTACK,
    NORTH,
    SOUTH,
    STOP,
    WEST,
    Plans,
    Units,
    figures_of,
    heading,
    listed_kinds,
)

SMAX_MAPS = list(smax_env.MAP_NAME_TO_SCENARIO)
GAMES = 48


def test_every_map_of_the_referee_is_built_in():
    assert set(MAPS) == {*SMAX_MAPS, "2m_vs_1z"}


@pytest.mark.parametrize("name", SMAX_MAPS)
def test_composition_and_sizes_agree(name):
    ours, theirs = Smax(read_map(name)), referee(name)
    assert ours.spec.action_counts == tuple(theirs.action_spaces[a].n for a in theirs.agents)
    assert (ours.spec.obs_size, ours.spec.state_size) == (theirs.obs_size, theirs.state_size)
    assert (ours.map.start == "smacv2") == theirs.smacv2_position_generation
    drawn = theirs.smacv2_unit_type_generation
    kinds = np.full(len(theirs.scenario), -1) if drawn else theirs.scenario
    np.testing.assert_array_equal(listed_kinds(ours.map)[:, 0], kinds)


def test_unit_figures_agree():
    kinds, theirs = Smax(read_map("3m")).map.kinds, referee("3m")
    assert list(kinds) == theirs.unit_type_names
    for figure, table in {
        "health": theirs.unit_type_health,
        "damage": theirs.unit_type_attacks,
        "cooldown": theirs.unit_type_weapon_cooldowns,
        "range": theirs.unit_type_attack_ranges,
        "sight": theirs.unit_type_sight_ranges,
        "speed": theirs.unit_type_velocities,
        "radius": theirs.unit_type_radiuses,
    }.items():
        np.testing.assert_allclose([getattr(u, figure) for u in kinds.values()], table, rtol=1e-6)


def translate(ours, theirs, blank):
    """A batch of the referee's states as one of ours."""
    game, script, allies = theirs.state, theirs.enemy_policy_state, ours.spec.agents
    (x, y), (east, north) = game.unit_positions.T, game.prev_movement_actions.T
    moves = np.select(
        [north > 0.5, east > 0.5, north < -0.5, east < -0.5], [NORTH, EAST, SOUTH, WEST], STOP
    )
    attacks, slot = game.prev_attack_actions.T, script.last_attacked_enemy.T
    # The referee picks its goal on the first step, where ours does at the reset.
    goal = np.where(game.step == 0, 32 - game.unit_positions.T[:, allies:], script.default_target.T)
    return blank._replace(
        units=Units(x, y, game.unit_health.T, game.unit_weapon_cooldowns.T),
        kinds=None if blank.kinds is None else game.unit_types.T.astype(np.int32),
        last_actions=np.where(attacks > 0, attacks, moves).astype(np.int32),
        plans=Plans(*goal, np.where(slot < 0, -1, allies - 1 - slot).astype(np.int32)),
    )


def step_with_luck(theirs, state, actions, reload_luck, chase_luck):
    """The referee's step, with every cooldown draw and every choice of whom to chase fixed."""

    def uniform(key, minval, maxval):
        return minval + reload_luck * (maxval - minval)

    def choice(key, options, p):
        # The enemy lists the allies backwards.
        rank = jnp.floor(chase_luck * (p > 0).sum())
        return options[::-1][jnp.argmax(jnp.cumsum(p[::-1] > 0) > rank)]

    with mock.patch.multiple(jax.random, uniform=uniform, choice=choice):
        named = dict(zip(theirs.agents, actions, strict=True))
        with mock.patch.object(theirs, "_env", Unjitted(theirs._env)):
            obs, state, rewards, dones, _ = HeuristicEnemySMAX.step_env.__wrapped__(
                theirs, jax.random.key(0), state, named
            )
    legal = theirs.get_avail_actions(state)
    obs_rows, legal_rows = (jnp.stack([rows[a] for a in theirs.agents]) for rows in (obs, legal))
    return state, obs_rows, legal_rows, obs["world_state"], rewards["ally_0"], dones["__all__"]


class Unjitted:
    """The referee without its inner `jit`s, which could not close over the luck."""

    def __init__(self, env):
        self.env = env

    def __getattr__(self, name):
        if name in ("step_env_no_decode", "_world_step"):
            return functools.partial(getattr(type(self.env), name).__wrapped__, self)
        return getattr(self.env, name)


def mixed_actions(rng, legal, step):
    """Games that fight, wander, try illegal attacks, hit a wall, or hide until the timeout."""
    style = np.arange(len(legal))[:, None] % 6
    noise = rng.random(legal.shape)
    attacks = np.arange(legal.shape[-1]) >= FIRST_ATTACK
    fight = ((noise + attacks) * legal).argmax(-1)
    return np.select(
        [style < 3, style == 3, style == 4],
        [fight, noise.argmax(-1), np.where(rng.random(fight.shape) < 0.7, WEST, fight)],
        NORTH if step < 8 else STOP,
    ).astype(np.int32)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("3s5z_vs_3s6z", {}),
        ("smacv2_5_units", {}),
        ("3m", {"walls_kill": False, "see_enemy_actions": False, "win_bonus": 2.0}),
    ],
)
def test_steps_agree_over_whole_episodes(name, options):
    ours = Smax(read_map(name) | options)
    theirs = HeuristicEnemySMAX(
        scenario=smax_env.map_name_to_scenario(name),
        walls_cause_death=ours.map.walls_kill,
        see_enemy_actions=ours.map.see_enemy_actions,
        won_battle_bonus=ours.map.win_bonus,
    )
    their_step = jax.jit(jax.vmap(functools.partial(step_with_luck, theirs)))

    @jax.jit
    def our_step(state, actions, *luck):
        state, outcome = ours.step_with_luck(
            state, actions, *(jnp.broadcast_to(draw, state.units.x.shape) for draw in luck)
        )
        return state, ours.observe(state), outcome

    rng = np.random.default_rng(0)
    blank = jax.jit(ours.reset, static_argnums=1)(jax.random.key(0), GAMES)
    # Weak enemies in some games, so that wins are compared too.
    weak = ~ours.map.is_ally & (np.arange(GAMES) % 6 == 0)
    health = np.where(weak, np.float32(10), blank.units.health)
    blank = blank._replace(units=blank.units._replace(health=health))
    state = jax.device_get(referee_state(ours, theirs, blank))
    legal = np.ones((GAMES, ours.spec.agents, ours.spec.actions), bool)
    playing, differing, endings = np.ones(GAMES, bool), [], set()
    for step in range(ours.spec.max_steps):
        actions, luck = mixed_actions(rng, legal, step), rng.random((2, GAMES), np.float32)
        before = translate(ours, state, blank)
        got, seen, outcome = jax.device_get(our_step(before, actions, *luck))
        state, obs, legal, world, reward, done = jax.device_get(their_step(state, actions, *luck))
        want, alive = translate(ours, state, blank), state.state.unit_alive
        acted = before.units.health > 0
        pairs = {
            **{f: (a.T, b.T) for f, a, b in zip(Units._fields, got.units, want.units, strict=True)},
            "choices": ((got.last_actions * acted).T, (want.last_actions * acted).T),
            "plans": (np.stack(got.plans).T, np.stack(want.plans).T),
            "obs": (seen.obs, obs),
            "state": (seen.state, world),
            "legal": (seen.legal, legal * alive[:, : ours.spec.agents, None]),
            "reward": (outcome.reward, reward),
            "ending": (outcome.terminated | (step + 1 == ours.spec.max_steps), done),
            "won": (outcome.won, alive.any(-1) & ~alive[:, ours.spec.agents :].any(-1)),
        }
        for field, (a, b) in pairs.items():
            close = np.isclose(a, b, atol=1e-3, rtol=0).reshape(GAMES, -1).all(-1)
            differing += [(step, game, field) for game in np.flatnonzero(playing & ~close)]
        kinds = np.select([outcome.won, outcome.terminated], ["win", "loss"], "timeout")
        endings |= set(kinds[playing & done])
        playing &= ~done

    # Rounding can put a distance on the other side of a range, but seldom.
    assert len({entry[:2] for entry in differing}) <= 1, differing
    assert endings == {"win", "loss", "timeout"}
    assert not playing.any()


def referee_state(ours, theirs, state):
    """Our first states as the referee's, which spares compiling its reset."""
    shape = state.units.x.T.shape
    game = smax_env.State(
        done=np.zeros(GAMES, bool),
        step=np.zeros(GAMES, np.int32),
        unit_positions=np.stack([state.units.x, state.units.y]).T,
        unit_alive=np.ones(shape, bool),
        unit_teams=np.broadcast_to(theirs.teams, shape).astype(np.float32),
        unit_health=state.units.health.T,
        unit_types=np.broadcast_to(figures_of(ours.map, state.kinds).kind.T, shape).astype(
            np.uint8
        ),
        unit_weapon_cooldowns=state.units.cooldown.T,
        prev_movement_actions=np.stack(heading(state.last_actions)).T,
        prev_attack_actions=np.zeros(shape, np.int32),
    )
    script = theirs.get_enemy_policy_initial_state(None)
    script = jax.tree.map(lambda leaf: np.stack([leaf] * GAMES), script)
    return heuristic_enemy_smax_env.State(game, script)


@pytest.mark.parametrize("name", ["5m_vs_6m", "smacv2_5_units"])
def test_start_distributions_agree(name):
    games, ours = 4000, Smax(read_map(name))
    reset = jax.jit(jax.vmap(lambda key: referee(name).reset(key)[1].state))
    theirs = jax.device_get(reset(jax.random.split(jax.random.key(0), games)))
    state = jax.device_get(jax.jit(ours.reset, static_argnums=1)(jax.random.key(1), games))

    def summaries(x, y, health):
        first, second, twin, last = 0, 1, ours.spec.agents, -1
        for unit in (first, twin, last):
            yield from (x[unit], y[unit], health[unit], np.hypot(x[unit] - 16, y[unit] - 16))
        for a, b in ((first, second), (first, twin), (second, twin), (twin, last)):
            yield from (np.hypot(x[a] - x[b], y[a] - y[b]), health[a] - health[b])

    for got, want in zip(
        summaries(*state.units[:3]),
        summaries(*theirs.unit_positions.T, theirs.unit_health.T),
        strict=True,
    ):
        assert stats.ks_2samp(got, want, method="asymp").pvalue > 1e-4
    assert not state.units.cooldown.any()


class FocusFire:
    """Shoot the first enemy in range, or else walk at those in sight, or else do `idle`."""

    def __init__(self, idle):
        self.idle = idle

    def act(self, obs, legal, memory=None, seed=None, greedy=False):
        enemies = obs[..., :-10].reshape(*obs.shape[:2], -1, 13)[:, :, obs.shape[1] - 1 :]
        east, north = enemies[..., 1].sum(-1), enemies[..., 2].sum(-1)
        attacks = legal[..., FIRST_ATTACK:]
        actions = np.select(
            [~legal.any(-1), attacks.any(-1), enemies[..., 0].any(-1)],
            [-1, FIRST_ATTACK + attacks.argmax(-1), np.argmax([north, east, -north, -east], 0)],
            self.idle,
        )
        return actions, memory


@pytest.fixture(scope="module")
def marines():
    return Batch(Smax(read_map("3m")), 5000)


@pytest.mark.slow
@pytest.mark.parametrize("idle", [STOP, EAST], ids=["waiting", "charging"])
def test_a_script_wins_equally_often(marines, idle):
    games, their_games, policy = marines.num_envs, 2100, FocusFire(idle)
    state, seen = marines.reset(0)
    playing, wins = np.ones(games, bool), 0
    while playing.any():
        actions, _ = policy.act(np.asarray(seen.obs), np.asarray(seen.legal))
        state, seen, outcome = marines.step(state, actions)
        wins += (playing & np.asarray(outcome.won)).sum()
        playing &= ~np.asarray(outcome.terminated | outcome.truncated)

    ours, theirs = wins / games, play(policy, "3m", their_games, seed=0) / their_games
    assert 0.15 < theirs < 0.85
    assert abs(ours - theirs) < 3.5 * np.sqrt(ours * (1 - ours) * (1 / games + 1 / their_games))
