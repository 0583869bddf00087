"""The pitch from above, drawn from a simple115v2 observation. Our team attacks to the right."""

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from polymode.envs.adapters.football.simulator import (
    BALL,
    OUR_MOTION,
    OURS,
    OWNER,
    THEIR_MOTION,
    THEIRS,
)
from polymode.envs.canvas import BLUE, INK, ORANGE, PAPER, Canvas, Point
from polymode.envs.painting import Painter

WIDTH, HEIGHT = 640, 420
# The engine's pitch runs to ±1 and ±0.42, and its unit across is 1.54 times its unit along.
HALF_WIDTH, HALF_GOAL = 0.42, 0.044
ALONG, ACROSS = 292, 449
# The penalty area and the goal area: depth and half width.
AREAS = (0.3, 0.241), (0.1, 0.11)
GRASS = "#6aa37a"


class FootballPainter(Painter):
    def paint(self, state: NDArray[np.float32]) -> Image:
        canvas = Canvas(WIDTH, HEIGHT, GRASS)
        _frame(canvas, -1, 1, HALF_WIDTH)
        canvas.line(_place(0, -HALF_WIDTH), _place(0, HALF_WIDTH), PAPER)
        canvas.disc(_place(0, 0), 0.168 * ALONG, None, PAPER)
        for side in -1, 1:
            for depth, half in AREAS:
                _frame(canvas, side, side * (1 - depth), half)
            _frame(canvas, side, side * 1.04, HALF_GOAL)

        for start, end, colour in (THEIRS, THEIR_MOTION, ORANGE), (OURS, OUR_MOTION, BLUE):
            for player, (x, y) in enumerate(state[start:end].reshape(-1, 2)):
                if x == y == -1:
                    continue
                canvas.disc(_place(x, y), 8, colour, PAPER)
                # Our player i + 1 is agent i.
                name = "K" if player == 0 else str(player - 1) if start == OURS else ""
                canvas.text(_place(x, y), name, 11, PAPER if start == OURS else INK)
        x, y, height = state[BALL : BALL + 3]
        if not state[OWNER]:
            canvas.disc(_place(x, y), 13, None, BLUE if state[OWNER + 1] else ORANGE, 1.5)
        canvas.disc(_place(x, y), 3.5 + 0.6 * float(np.clip(height, 0, 6)), PAPER, INK)
        return canvas.picture()


def _place(x: float, y: float) -> Point:
    return WIDTH / 2 + x * ALONG, HEIGHT / 2 + y * ACROSS


def _frame(canvas: Canvas, start: float, end: float, half: float) -> None:
    size = abs(end - start) * ALONG, 2 * half * ACROSS
    canvas.box(_place(min(start, end), -half), size, None, PAPER)
