"""Episodes as a GIF."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from polymode.envs.bridge import Bridge
from polymode.envs.hanabi import Hanabi
from polymode.envs.hosted.environment import Hosted
from polymode.envs.hosted.pool import Pool
from polymode.envs.hosted.process import WorkerError
from polymode.envs.outside import Rules
from polymode.envs.registry import Env
from polymode.envs.smax import Smax
from polymode.errors import UsageError, whole_number
from polymode.randomness import MAX_SEED
from polymode.report.painters.bridge import paint_bridge
from polymode.report.painters.canvas import PAPER, Canvas
from polymode.report.painters.football import paint_football
from polymode.report.painters.hanabi import paint_hanabi
from polymode.report.painters.smax import paint_smax
from polymode.training.episodes import Episodes, Player
from polymode.training.folder import write_output
from polymode.training.hosted_episodes import HostedPlayer
from polymode.training.policy import Policy, load

MAX_EPISODES, MAX_FPS = 20, 50
# Pillow holds every frame until the file is written.
MAX_FRAMES = 2000
LARGEST_SIDE, LEAST_WIDTH, CAPTION_HEIGHT = 640, 320, 26
PAUSE_MS, SIMULATOR_FPS = 1500, 10


class Painter(NamedTuple):
    # Compiled: from the rules, an episode's film and a number of frames, to that many pictures.
    # Hosted: from one global state to one picture.
    paint: Callable[..., Any]
    fps: int


# By the class of a compiled environment, or the family of a hosted one. Other hosted simulators
# are asked to draw themselves.
PAINTERS: dict[type | str, Painter] = {
    Bridge: Painter(paint_bridge, 3),
    Smax: Painter(paint_smax, 5),
    Hanabi: Painter(paint_hanabi, 1),
    "football": Painter(paint_football, 10),
}


def render(
    run: str | PathLike[str],
    out: str | PathLike[str],
    *,
    episodes: int = 1,
    seed: int = 0,
    greedy: bool = False,
    fps: int | None = None,
    env: Env | None = None,
    best: bool = False,
    **options: Any,
) -> Path:
    """Write a GIF of episodes, with `fps` steps a second. Other arguments are as in `evaluate`."""
    path = Path(out).expanduser()
    if path.suffix.lower() != ".gif":
        raise UsageError(f"An animation is written as a .gif file, not as {path}.")
    content = episode_gif(
        run, episodes=episodes, seed=seed, greedy=greedy, fps=fps, env=env, best=best, **options
    )
    write_output(path, content)
    return path


def episode_gif(
    run: str | PathLike[str],
    *,
    episodes: int = 1,
    seed: int = 0,
    greedy: bool = False,
    fps: int | None = None,
    env: Env | None = None,
    best: bool = False,
    **options: Any,
) -> bytes:
    """What `render` writes. An environment that cannot be drawn is a `UsageError`."""
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    seed = whole_number("seed", seed, 0, MAX_SEED)
    fps = None if fps is None else whole_number("fps", fps, 1, MAX_FPS)
    policy = load(run, best=best)
    rules, name = policy._config.rules(env, options), env if isinstance(env, str) else policy.env
    painter, most = _painter_for(rules), MAX_FRAMES // episodes
    if isinstance(rules, Hosted):
        played = _film_hosted(name, rules, policy, painter, most, episodes, seed, bool(greedy))
        films: Iterable[Iterable[Image.Image]] = (film[:most] for film in played.films)
    elif painter:
        player = Player(rules, policy._seating, filming=True)
        played = player.play(policy._actor, episodes, seed, bool(greedy), record=True)
        counts = np.minimum(played.lengths + 1, most).tolist()
        films = (painter.paint(rules, *pair) for pair in zip(played.films, counts, strict=True))
    else:
        raise UsageError(
            f"{name} cannot be drawn. Bridge, SMAX, Hanabi and football can, and so can hosted "
            "simulators that draw themselves. For a one-step game, try `polymode modes RUN --plot`."
        )
    if played.lengths.max() >= most:
        print(f"Only the first {most - 1:,} steps of an episode are drawn.", file=sys.stderr)
    return _encoded(films, played, fps or (painter.fps if painter else SIMULATOR_FPS))


def _painter_for(rules: Rules) -> Painter | None:
    keys = [rules.recipe.family] if isinstance(rules, Hosted) else type(rules).__mro__
    return next((PAINTERS[key] for key in keys if key in PAINTERS), None)


def _film_hosted(
    name: str,
    rules: Hosted,
    policy: Policy,
    painter: Painter | None,
    most: int,
    episodes: int,
    seed: int,
    greedy: bool,
) -> Episodes:
    drew = False

    def camera(pool: Pool, worker: int, game: int, step: int) -> Image.Image | None:
        nonlocal drew
        if step >= most:
            return None
        if painter:
            picture = painter.paint(pool.boards[worker]["state"][game])
        else:
            picture = _as_picture(name, pool.workers[worker].ask("draw", game))
        drew = True
        return _palette(picture)

    player = HostedPlayer(rules, policy._seating, 1, camera)
    try:
        with rules.pool(1, drawing=painter is None) as pool:
            return player.play_in(pool, policy._actor, episodes, seed, greedy, record=True)
    except WorkerError as error:
        if drew or painter:
            raise
        # The same simulator has just passed its check, so drawing is what it cannot do.
        cause = error.mistake or str(error).splitlines()[-1].strip()
        raise UsageError(
            f"{name} failed to draw itself: {cause.rstrip('.')}. If it needs a display and there "
            "is none, run the command under `xvfb-run`."
        ) from None


def _as_picture(name: str, drawn: Any) -> Image.Image:
    if drawn is None:
        raise UsageError(
            f'{name} cannot be drawn: it gives no picture. That takes render_mode="rgb_array", or '
            "a polymode.Simulator with a draw() method."
        )
    array = np.asarray(drawn)
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] not in (3, 4) or not array.size:
        raise UsageError(
            f"{name} drew {array.dtype} of shape {list(array.shape)}. "
            "A picture is uint8 of shape [height, width, 3]."
        )
    picture = Image.fromarray(array[..., :3])
    picture.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    # A simulator may give one pixel a cell.
    zoom = max(LEAST_WIDTH // max(picture.size), 1)
    return picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST)


def _palette(picture: Image.Image) -> Image.Image:
    return picture.quantize(256, Image.Quantize.FASTOCTREE)


def _captions(played: Episodes, episode: int) -> Iterator[str]:
    assert played.rewards is not None
    count, steps = len(played.returns), played.lengths[episode]
    head = f"episode {episode + 1}/{count}   " * (count > 1)
    won = played.wins is not None and bool(played.wins[episode])
    for step, earned in enumerate([0, *played.rewards[episode, :steps].cumsum(dtype=float)]):
        yield f"{head}step {step}/{steps}   return {earned:.4g}" + "   won" * int(
            won and step == steps
        )


def _encoded(films: Iterable[Iterable[Image.Image]], played: Episodes, fps: int) -> bytes:
    frames: list[Image.Image] = []
    durations: list[int] = []
    for episode, film in enumerate(films):
        for picture, caption in zip(film, _captions(played, episode), strict=False):
            size = max(picture.width, LEAST_WIDTH), picture.height + CAPTION_HEIGHT
            width, height = frames[0].size if frames else size
            frame, strip = Image.new("RGB", (width, height), PAPER), Canvas(width, CAPTION_HEIGHT)
            strip.text((8, CAPTION_HEIGHT / 2), caption, 14, left=True)
            frame.paste(picture.convert("RGB"), ((width - picture.width) // 2, 0))
            frame.paste(strip.picture(), (0, height - CAPTION_HEIGHT))
            frames.append(_palette(frame))
            durations.append(round(100 / fps) * 10)
        durations[-1] += PAUSE_MS
    content = io.BytesIO()
    frames[0].save(
        content, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0
    )
    return content.getvalue()
