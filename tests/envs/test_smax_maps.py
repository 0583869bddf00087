"""Built-in maps, users' map files, and the rules that the referee does not cover."""

import json

import jax
import numpy as np
import pytest

from polymode.envs.batching import Batch
from polymode.envs.smax import MAPS, Smax, read_map
from polymode.envs.smax.map_files import MAX_FILE_BYTES
from polymode.envs.smax.state import FIRST_ATTACK, STOP
from polymode.errors import UsageError

AMBUSH = """
allies = { tank = 1, marine = 2 }
enemies = ["zergling", "random"]
width = 40
max_steps = 3

[units.marine]
damage = 6

[units.tank]
health = 175
damage = 15
cooldown = 0.74
range = 7
sight = 11
speed = 3.15
radius = 0.875
"""
DUEL = {"allies": ["marine"], "enemies": ["marine"]}


def write(folder, text, name="map.toml"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize("name", MAPS)
def test_a_description_survives_json(name):
    description = read_map(name.upper())
    saved = json.loads(json.dumps(description, sort_keys=True))
    assert saved == description
    assert Smax(saved).map == Smax(MAPS[name]).map


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean '2s3z'"):
        read_map("2s3x")


def test_a_users_map_plays(tmp_path):
    rules = Smax(read_map(write(tmp_path, AMBUSH)))
    assert rules.map.allies == ["tank", "marine", "marine"]
    assert (rules.map.kinds["marine"].damage, rules.map.kinds["marine"].health) == (6, 45)

    env = Batch(rules, 200)
    state, seen = env.reset(0)
    assert seen.obs.shape == (200, 3, 4 * 14 + 11) == (200, 3, env.spec.obs_size)
    kinds = np.asarray(seen.state[:, -5:])
    assert (kinds[:, :4] == [6, 0, 0, 4]).all()
    assert set(kinds[:, 4]) == set(range(7))
    assert np.mean(state.games.units.x[3:]) == pytest.approx(30, abs=0.3)
    for step in range(3):
        state, _, outcome = env.step(state, np.full((200, 3), STOP))
        assert (outcome.truncated == (step == 2)).all()
        assert not outcome.terminated.any()


def test_json_and_windows_text_read_the_same(tmp_path):
    description = read_map(write(tmp_path, AMBUSH))
    assert read_map(write(tmp_path, json.dumps(description), "map.JSON")) == description
    assert read_map(write(tmp_path, "\ufeff" + AMBUSH.replace("\n", "\r\n"))) == description


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"widht": 40}, "Did you mean 'width'"),
        ({"allies": ["marnie"]}, "Did you mean 'marine'"),
        ({"allies": {"marine": 2.5}}, "whole number"),
        ({"allies": {"marine": 10**12}}, "A team has 1 to 64"),
        ({"allies": []}, "length >= 1 - at `allies`"),
        ({"units": {"marine": {"armor": 1}}}, "Did you mean 'armour'"),
        ({"units": {"marine": {"health": -1}}}, "`units.marine`: .* at `health`"),
        ({"units": {"marine": 3}}, "table of figures"),
        ({"units": {"zelot": {"health": 1}}}, "missing .*zealot.* have default figures"),
        ({"units": {"random": {}}}, "cannot name a unit"),
        ({"start": "smac2"}, "Did you mean 'smacv2'"),
        ({"start": [[5, 5]]}, "1 points for 2 units"),
        ({"start": [[5, 5], [33, 5]]}, "off the 32 x 32 map"),
        ({"max_steps": "100"}, "Expected `int`, got `str` - at `max_steps`"),
    ],
)
def test_a_mistake_in_a_map_is_named(tmp_path, change, message):
    with pytest.raises(UsageError, match=f"map.json: .*{message}"):
        read_map(write(tmp_path, json.dumps(DUEL | change), "map.json"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("map.toml", "", "missing required field `allies`"),
        ("map.toml", "allies = [", "not valid TOML"),
        ("map.toml", AMBUSH.replace("40", "nan"), "at `width`"),
        ("map.toml", bytes(range(256)), "Save it as UTF-8"),
        ("map.toml", "width = 32\nwidth = 40", '"width" already exists'),
        ("map.toml", " " * (MAX_FILE_BYTES + 1), "larger than the limit"),
        ("map.json", '{\n"allies": [,]}', "not valid JSON.*line 2"),
        ("map.json", '{"width": 32, "width": 40}', "'width' is given twice"),
        ("map.json", "[]", "table of keys"),
        ("map.yaml", "", "must end in .json or .toml"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_an_unreadable_file_is_named(tmp_path, name, text, message):
    with pytest.raises(UsageError, match=message):
        read_map(write(tmp_path, text, name))


def test_a_map_saved_as_utf_16_is_the_same_map(tmp_path):
    assert read_map(write(tmp_path, AMBUSH.encode("utf-16"))) == read_map(write(tmp_path, AMBUSH))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"gone\.toml: No such file"):
        read_map(tmp_path / "gone.toml")


def test_a_dead_agent_sits_out_whatever_its_action():
    rules = Smax({"allies": {"marine": 2}, "enemies": ["marine"], "start": [[16, 16]] * 3})
    state = jax.jit(rules.reset, static_argnums=1)(jax.random.key(0), 8)
    state = state._replace(units=state.units._replace(health=state.units.health.at[0].set(0)))
    seen = jax.jit(rules.observe)(state)
    assert not seen.legal[:, 0].any()
    assert not seen.obs[:, 0].any()

    step = jax.jit(rules.step)

    def after(action):
        actions = np.tile([action, FIRST_ATTACK], (8, 1))
        return jax.tree.leaves(step(state, actions, jax.random.key(1)))

    for action in (-1, 0, FIRST_ATTACK, 1000):
        np.testing.assert_equal(jax.device_get(after(action)), jax.device_get(after(STOP)))


def test_killing_each_other_is_no_win():
    fragile = {"units": {"marine": {"health": 1}}, "start": [[15, 16], [17, 16]], "start_spread": 0}
    rules = Smax(DUEL | fragile)
    state = jax.jit(rules.reset, static_argnums=1)(jax.random.key(0), 1)
    _, outcome = jax.jit(rules.step)(state, np.array([[FIRST_ATTACK]]), jax.random.key(1))
    assert (outcome.reward[0], outcome.terminated[0], outcome.won[0]) == (1, True, False)
