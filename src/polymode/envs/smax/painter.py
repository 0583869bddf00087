"""A battle from above: allies are discs, enemies are squares, and lines are shots."""

from collections.abc import Iterator, Sequence

import jax
import numpy as np
from PIL.Image import Image

from polymode.envs.canvas import BLUE, GREEN, GREY, PALE, PAPER, RED, Canvas
from polymode.envs.painting import Painter
from polymode.envs.smax.physics import has_fired, targets_of
from polymode.envs.smax.state import State, listed_kinds

SIZE, LEAST_RADIUS, MARGIN, GRID_STEP = 480, 5, 2.0, 4
GROUND = "#f6f4ee"


class BattlePainter(Painter):
    fps = 5

    def paint_episode(self, states: Sequence[State]) -> Iterator[Image]:
        film = jax.tree.map(lambda *steps: np.stack(steps, -1), *states)
        battle, allies = self.env.map, self.env.spec.agents
        names, figures = list(battle.kinds), list(battle.kinds.values())
        kinds = np.asarray(listed_kinds(battle) if film.kinds is None else film.kinds)[:, 0]
        x, y, health, cooldown = film.units
        targets = np.asarray(targets_of(battle, film.last_actions))
        fired = np.zeros(x.shape, bool)
        fired[:, 1:] = has_fired(battle, cooldown[:, :-1], cooldown[:, 1:])

        # One view for the whole episode, of the square in which it takes place.
        side = max(np.ptp(x), np.ptp(y)) + 2 * MARGIN
        left, top, zoom = (
            (x.min() + x.max() - side) / 2,
            (y.min() + y.max() + side) / 2,
            SIZE / side,
        )

        def place(east: float, north: float) -> tuple[float, float]:
            return (east - left) * zoom, (top - north) * zoom

        for step in range(len(states)):
            canvas = Canvas(SIZE, SIZE, PALE)
            canvas.box(place(0, battle.height), (battle.width * zoom, battle.height * zoom), GROUND)
            for at in range(0, int(max(battle.width, battle.height)) + 1, GRID_STEP):
                canvas.line(place(at, 0), place(at, battle.height), PALE)
                canvas.line(place(0, at), place(battle.width, at), PALE)
            spots = list(map(place, x[:, step], y[:, step]))
            for unit in np.flatnonzero(health[:, step] <= 0):
                across, down = spots[unit]
                for lean in -4, 4:
                    canvas.line((across - 4, down - lean), (across + 4, down + lean), GREY, 1.5)
            for unit in np.flatnonzero(fired[:, step]):
                colour = BLUE if unit < allies else RED
                canvas.line(spots[unit], spots[targets[unit, step]], colour, 1.5)
            for unit in np.flatnonzero(health[:, step] > 0):
                kind, (across, down) = figures[kinds[unit]], spots[unit]
                radius = max(kind.radius * zoom, LEAST_RADIUS)
                if unit < allies:
                    canvas.disc(spots[unit], radius, BLUE, PAPER)
                else:
                    half = 0.9 * radius
                    canvas.box((across - half, down - half), (2 * half, 2 * half), RED, PAPER)
                canvas.text(spots[unit], names[kinds[unit]][:1].upper(), round(1.2 * radius), PAPER)
                bar, left_over = 2 * radius + 4, health[unit, step] / (kind.health + kind.shields)
                corner = across - bar / 2, down - radius - 6
                canvas.box(corner, (bar, 3), GREY)
                canvas.box(corner, (bar * left_over, 3), GREEN)
            yield canvas.picture()
