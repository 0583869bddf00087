"""Grids that parse, but that could as well be another game."""

import math
import re

import numpy as np
from numpy.typing import NDArray

from polymode.envs.matrix.files.checks import MAX_AGENTS, BadFile, quoted
from polymode.envs.matrix.files.labels import counts_from
from polymode.envs.matrix.files.layout import MARK_THE_CORNER, Layout

OTHER_PAYOFF_NAME = re.compile(r"value|score|utility|return|.*(payoff|reward).*", re.IGNORECASE)
LABEL_IT = "If it is a grid of payoffs, give its rows and columns text labels."


def refuse_long_table(layout: Layout) -> None:
    """A long table that does not name its payoff column is also a tall grid."""
    header, body, labelled = layout
    width = len(body[0].cells)
    if len(body) < 4 or not 3 <= width <= 2 * MAX_AGENTS:
        return
    # With a payoff a player, the first half of the columns lists every joint action.
    joint = [tuple(row.cells[: width // 2]) for row in body]
    sizes = [len(set(column)) for column in zip(*joint, strict=True)]
    listed = width % 2 == 0 and min(sizes) > 1 and math.prod(sizes) == len(set(joint)) == len(body)
    if listed and (header or joint == sorted(joint)):
        raise BadFile(
            "this looks like a long table with a payoff a player. Name those columns "
            f"payoff 1, payoff 2 and so on, in a header row. {LABEL_IT}",
            (header or body[0]).line,
        )
    *counts, last = [len({row.cells[column] for row in body}) for column in range(width)]
    if min(counts) < 2 or (labelled and counts[0] == len(body)):
        return
    distinct = len({tuple(row.cells[:-1]) for row in body}) == len(body)
    nearly_complete = distinct and math.prod(counts) <= 1.25 * len(body)
    only_actions = last * math.prod(counts) == len({tuple(row.cells) for row in body})
    other_name = header and OTHER_PAYOFF_NAME.fullmatch(header.cells[-1])
    if nearly_complete or only_actions or other_name:
        raise BadFile(
            "this looks like a long table, but no column is named payoff or reward. "
            f"Name one in a header row, or one for each player. {LABEL_IT}",
            (header or body[0]).line,
        )


def refuse_doubtful_edges(layout: Layout, payoff: NDArray[np.float64]) -> None:
    """Without labels, a first row or column could be the labels, and a last one the totals."""
    header, body, labelled = layout
    if min(payoff.shape) == 1 and not (header and labelled):
        raise BadFile(
            f"the grid is {len(payoff)} × {payoff.shape[1]}, which leaves an agent one action. "
            "If that is meant, label both its rows and its columns.",
            body[0].line,
        )
    first_row = body[0].cells[labelled:]
    if not header and _could_be_labels(first_row, payoff, beside_a_name=labelled):
        raise _ambiguous("row", first_row, body[0].line)
    first_column = [row.cells[0] for row in body]
    if not labelled and _could_be_labels(first_column, payoff.T, beside_a_name=bool(header)):
        raise _ambiguous("column", first_column, body[0].line)

    advice = "Remove it, or give the grid text labels if it is an action."
    if not labelled and _ends_in_totals(payoff):
        raise BadFile(f"this looks like a totals row: it sums those above. {advice}", body[-1].line)
    if not header and _ends_in_totals(payoff.T):
        raise BadFile(f"the last column looks like the totals of the rest. {advice}", body[0].line)


def _ambiguous(axis: str, cells: list[str], line: int) -> BadFile:
    return BadFile(
        f"the first {axis} ({quoted(', '.join(cells[:20]))}) is ambiguous: it could be labels or "
        f"payoffs. For labels, label both rows and columns and {MARK_THE_CORNER}. "
        f"For payoffs, write the first one as {cells[0]}.0.",
        line,
    )


def _could_be_labels(
    cells: list[str], payoff: NDArray[np.float64], beside_a_name: bool = False
) -> bool:
    """Whether `cells`, the first row of `payoff`, may number the columns instead."""
    rows, columns = payoff.shape
    if rows <= 2 or (rows == columns and np.array_equal(payoff, payoff.T)):
        return False
    rest_is_square = rows == columns + 1
    # In [[0, 1, 2], [3, 4, 5], ...] the first row is plainly one of the family.
    shifted_copies = np.ptp(payoff - payoff[0], axis=1).max() == 0
    if counts_from(cells, 0):
        return rest_is_square or not shifted_copies
    rising = all(map(str.isdigit, cells)) and columns > 2 and bool(np.all(np.diff(payoff[0]) > 0))
    numbered = counts_from(cells, 1) or (beside_a_name and rising)
    return numbered and rest_is_square and not shifted_copies


def _ends_in_totals(payoff: NDArray[np.float64]) -> bool:
    terms, last = payoff[:-1], payoff[-1]
    real_sums = np.count_nonzero(np.count_nonzero(terms, axis=0) > 1)
    if real_sums < 2 or not np.allclose(terms.sum(axis=0), last, rtol=1e-6, atol=0):
        return False
    # A multiplication table's third row is the sum of the first two.
    return not (len(payoff) == 3 and np.array_equal(payoff[1], 2 * payoff[0]))
