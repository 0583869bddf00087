"""Bridge from above. A ring marks each agent's goal."""

from collections.abc import Iterator

import numpy as np
from PIL.Image import Image

from polymode.envs.bridge import COLUMNS, GOAL, GRID, ROWS, Bridge, BridgeState
from polymode.report.painters.canvas import BLUE, ORANGE, PAPER, Canvas, Point

CELL = 72
WATER, BANK, PLANKS = "#cfe8f6", "#f3f0e8", "#d9c8a5"


def paint_bridge(rules: Bridge, film: BridgeState, frames: int) -> Iterator[Image]:
    for step in range(frames):
        canvas = Canvas(COLUMNS * CELL, ROWS * CELL, WATER)
        for row, column in np.ndindex(ROWS, COLUMNS):
            if GRID[row][column] != "#":
                ground = PLANKS if GRID[0][column] == "#" else BANK
                canvas.box((column * CELL, row * CELL), (CELL, CELL), ground, PAPER)
        for agent, colour in enumerate((BLUE, ORANGE)):
            canvas.disc(_centre(agent, GOAL), 0.44 * CELL, None, colour, 3)
        for agent, colour in enumerate((BLUE, ORANGE)):
            centre = _centre(agent, int(film.cells[agent, step]))
            canvas.disc(centre, 0.33 * CELL, colour)
            canvas.text(centre, str(agent), 26, PAPER)
        yield canvas.picture()


def _centre(agent: int, cell: int) -> Point:
    """Each agent numbers the cells from its own corner."""
    row, column = divmod(GOAL - cell if agent else cell, COLUMNS)
    return (column + 0.5) * CELL, (row + 0.5) * CELL
