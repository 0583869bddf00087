import io
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence

import polymode
from polymode.cli import main
from polymode.envs import canvas
from polymode.envs.adapters.football import simulator as football
from polymode.envs.adapters.football.painter import FootballPainter
from polymode.envs.bridge import painter as bridge
from polymode.envs.hanabi import painter as hanabi
from polymode.envs.smax import painter as smax
from polymode.play.episodes import Player
from polymode.report import animation
from tests.untrained import untrained_run

LAMP = """
import numpy as np
from polymode import Result, Sight, Simulator
from polymode.spec import Spec

class Lamp(Simulator):
    spec = Spec((2, 2), 1, 1, 3)
    def __init__(self, picture="fine"):
        self.picture = picture
    def reset(self, seed):
        self.clock = 0
    def step(self, actions):
        self.clock += 1
        return Result(1.0, self.clock == 3)
    def observe(self):
        return Sight(np.ones((2, 1)), np.ones((2, 2), bool), [1])
    def draw(self):
        fine = np.full((4, 4, 3), 60 * self.clock, np.uint8)
        return {"fine": fine, "none": None, "flat": fine[0]}[self.picture]
"""
ONE_WORKER = {"workers": 1}


def frames(content):
    gif = Image.open(io.BytesIO(content))
    return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]


def where(picture, colour):
    """The `[row, column]` of every pixel of about this colour."""
    distance = np.abs(np.asarray(picture).astype(int) - ImageColor.getrgb(colour)).max(-1)
    return np.argwhere(distance < 12)


def filmed(run):
    policy = polymode.load(run)
    player = Player(policy._config.rules(), policy._preprocessor)
    return player.rules, player.play(
        policy._actor, 1, 0, False, True, lambda games, game, _: games.state(game)
    )


def test_bridge_shows_every_step_of_the_episodes_that_eval_plays(capsys):
    run = untrained_run("run", "bridge", "pg-id")
    assert main(["render", "run", "--out", "new/b.gif", "--episodes", "2", "--fps", "10"]) == 0
    assert capsys.readouterr().out == "Wrote new/b.gif\n"
    content = Path("new/b.gif").read_bytes()
    score = polymode.evaluate(run, episodes=2, save="episodes.npz")
    shown = frames(content)
    assert len(shown) == 2 * (score["length"] + 1)
    assert Image.open("new/b.gif").info["duration"] == 100
    assert content == animation.episode_gif(run, episodes=2, fps=10)

    rules = polymode.make("bridge")
    state = rules.reset(0)[0]
    for picture, actions in zip(shown, np.load("episodes.npz")["actions"][0], strict=False):
        row, column = (np.array(divmod(int(state.games.cells[0, 0]), 6)) + 0.5) * bridge.CELL
        assert len(where(picture[int(row), int(column) - 18][None], canvas.BLUE))
        state = rules.step(state, actions[None])[0]


def test_smax_shows_health_and_the_shots_that_took_it():
    battle = {"allies": {"marine": 1}, "enemies": {"marine": 1}, "start": [[14, 16], [18, 16]]}
    Path("duel.json").write_text(str(battle | {"start_spread": 0}).replace("'", '"'))
    run = untrained_run("run", "smax:duel.json", "pg-id")
    rules, played = filmed(run)
    pictures = list(smax.BattlePainter(rules).paint_episode(played.films[0]))
    hit = 1 + np.flatnonzero(np.diff([state.units.health[0] for state in played.films[0]]) < 0)[0]
    assert len(where(pictures[hit], canvas.GREEN)) < len(where(pictures[0], canvas.GREEN))
    widths = [np.ptp(where(pictures[step], canvas.RED), axis=0).max() for step in (0, hit)]
    assert widths[1] > 2 * widths[0]


def test_hanabi_tells_each_move_as_it_was_played():
    run = untrained_run("run", "hanabi:3", "pg-id", features=False)
    rules, played = filmed(run)
    for step in range(played.lengths[0]):
        mover, action = step % 3, played.actions[0, step].max()
        before, game = (
            jax.tree.map(lambda x: x.tolist(), played.films[0][at]) for at in (step, step + 1)
        )
        text = hanabi.describe_move(game, 3)
        if action >= 10:
            is_rank, seat, value = np.unravel_index(action - 10, (2, 2, 5))
            named = value + 1 if is_rank else hanabi.NAMES[value]
            assert text == f"Player {mover} hints {named} to player {(mover + seat + 1) % 3}"
        else:
            card = before.hands.seat(0).slot(int(action % 5))
            face = f"{hanabi.NAMES[card.colours.bit_length() - 1]} {card.ranks.bit_length()}"
            verb = (
                "discards" if action < 5 else "misplays" if game.lives < before.lives else "plays"
            )
            assert text == f"Player {mover} {verb} {face}"
    first, second = hanabi.HanabiPainter(rules).paint_episode(played.films[0][:2])
    assert first.tobytes() != second.tobytes()


def test_football_puts_players_where_the_observation_has_them():
    state = np.zeros(football.OBS_SIZE, np.float32)
    state[: football.BALL], state[football.OWNER] = -1, 1
    state[football.OURS + 2 : football.OURS + 4] = 0.5, 0.21
    state[football.THEIRS + 2 : football.THEIRS + 4] = -1, 0
    picture = FootballPainter(None).paint(state)
    ours, theirs = (where(picture, colour).mean(0) for colour in (canvas.BLUE, canvas.ORANGE))
    np.testing.assert_allclose(ours / picture.size[::-1], [0.72, 0.73], atol=0.01)
    np.testing.assert_allclose(theirs / picture.size[::-1], [0.5, 0.04], atol=0.01)


@pytest.mark.slow
def test_football_is_drawn_from_the_real_engine_without_a_display(monkeypatch):
    pytest.importorskip("gfootball")
    monkeypatch.delenv("DISPLAY", raising=False)
    options = ONE_WORKER | {"time_limit": 5}
    run = untrained_run("run", "football:academy_3_vs_1_with_keeper", "pg-id", options=options)
    shown = frames(animation.episode_gif(run))
    assert len(shown) == 6
    assert len(where(shown[0], canvas.BLUE)) > len(where(shown[0], canvas.ORANGE)) > 0


@pytest.fixture(scope="module")
def lamp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lamp")
    (folder / "lamp.py").write_text(LAMP)
    return untrained_run(folder / "run", f"{folder}/lamp.py:Lamp", "pg-id", options=ONE_WORKER)


def test_a_hosted_simulator_draws_itself_from_its_start_to_its_end(lamp, monkeypatch, capsys):
    shown = frames(animation.episode_gif(lamp, episodes=2))
    np.testing.assert_allclose([int(x[9, 9, 0]) for x in shown], [0, 60, 120, 180] * 2, atol=4)
    monkeypatch.setattr(animation, "MAX_FRAMES", 3)
    assert len(frames(animation.episode_gif(lamp))) == 3
    assert "first 2 steps" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("picture", "cause"),
    [("none", "gives no picture"), ("flat", r"shape \[4, 3\]"), ("other", "draw itself: KeyError")],
)
def test_a_simulator_that_cannot_draw_says_why(picture, cause, lamp):
    with pytest.raises(polymode.UsageError, match=cause):
        animation.episode_gif(lamp, env_args={"picture": picture})


def test_pettingzoo_draws_without_a_display():
    pytest.importorskip("mpe2")
    options = ONE_WORKER | {"time_limit": 3}
    run = untrained_run("run", "pettingzoo:mpe2.simple_spread_v4", "pg-id", options=options)
    first, *_, last = (picture[:-30] for picture in frames(animation.episode_gif(run)))
    assert (first != last).any()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run --out a.gif", "xor cannot be drawn"),
        ("run --out a.mp4", "as a .gif file"),
        ("run --out a.gif --episodes 0", "episodes must be"),
        ("run --out a.gif --fps 1000", "fps must be"),
        ("nowhere --out a.gif", "no run folder"),
        ("run", "--out"),
    ],
)
def test_a_mistake_exits_2_and_keeps_the_old_file(line, cause, capsys):
    untrained_run("run", "xor", "pg-id")
    Path("a.gif").write_text("old")
    assert main(["render", *line.split()]) == 2
    assert cause in capsys.readouterr().err
    assert Path("a.gif").read_text() == "old"
