"""Bridge from above. A ring marks each agent's goal."""

from typing import Any

import numpy as np
from PIL.Image import Image

from polymode.envs.bridge.grid import COLUMNS, GOAL, GRID, ROWS
from polymode.envs.canvas import BLUE, ORANGE, PAPER, Canvas, Point
from polymode.envs.painting import Painter

CELL = 72
WATER, BANK, PLANKS = "#cfe8f6", "#f3f0e8", "#d9c8a5"


class BridgePainter(Painter):
    fps = 3

    def paint(self, state: Any) -> Image:
        canvas = Canvas(COLUMNS * CELL, ROWS * CELL, WATER)
        for row, column in np.ndindex(ROWS, COLUMNS):
            if GRID[row][column] != "#":
                ground = PLANKS if GRID[0][column] == "#" else BANK
                canvas.box((column * CELL, row * CELL), (CELL, CELL), ground, PAPER)
        for agent, colour in enumerate((BLUE, ORANGE)):
            canvas.disc(_centre(agent, GOAL), 0.44 * CELL, None, colour, 3)
        for agent, colour in enumerate((BLUE, ORANGE)):
            centre = _centre(agent, int(state.cells[agent]))
            canvas.disc(centre, 0.33 * CELL, colour)
            canvas.text(centre, str(agent), 26, PAPER)
        return canvas.picture()


def _centre(agent: int, cell: int) -> Point:
    """Each agent numbers the cells from its own corner."""
    row, column = divmod(GOAL - cell if agent else cell, COLUMNS)
    return (column + 0.5) * CELL, (row + 0.5) * CELL
