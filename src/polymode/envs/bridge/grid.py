"""The cells of Bridge, and the moves between them."""

import numpy as np

GRID = ("1.##..", "......", "..##.2")
ROWS, COLUMNS = len(GRID), len(GRID[0])
CELLS = ROWS * COLUMNS
GOAL = CELLS - 1
# Stay, up, down, left, right.
MOVES = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))


def _destination(cell: int, move: tuple[int, int]) -> int:
    row, column = cell // COLUMNS + move[0], cell % COLUMNS + move[1]
    free = 0 <= row < ROWS and 0 <= column < COLUMNS and GRID[row][column] != "#"
    return row * COLUMNS + column if free else cell


DESTINATIONS = np.array([[_destination(cell, move) for move in MOVES] for cell in range(CELLS)])
DISTANCES = np.hypot(*np.divmod(GOAL - np.arange(CELLS), COLUMNS)).astype(np.float32)
