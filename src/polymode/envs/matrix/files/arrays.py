"""An array of payoffs: one axis an agent, and perhaps a last one for the players' own payoffs."""

import logging

import numpy as np
from numpy.typing import NDArray

from polymode.envs.matrix.files.checks import MAX_PAYOFF, BadFile, check_shape, out_of_range
from polymode.envs.matrix.files.pairs import COMBINE, combine, unequal
from polymode.envs.matrix.table import PayoffTable


def check_array(shape: tuple[int, ...], dtype: np.dtype, team_reward: str | None) -> None:
    if dtype.kind not in "biuf":
        raise BadFile(f"the array holds {dtype.name} values. Payoffs must be real numbers.")
    check_shape(shape[:-1] if team_reward and could_hold_pairs(shape) else shape)


def could_hold_pairs(shape: tuple[int, ...]) -> bool:
    return len(shape) > 2 and shape[-1] == len(shape) - 1


def read_array(array: NDArray, team_reward: str | None, pairs: bool | None = False) -> PayoffTable:
    """`pairs` says whether the last axis lists the players, or is None if the values must tell."""
    shape = array.shape
    check_array(shape, array.dtype, team_reward)
    values = np.array(array, np.float64, order="C")
    for index in np.argwhere(~(np.abs(values) <= MAX_PAYOFF))[:1].tolist():
        value = float(values[tuple(index)])
        raise BadFile(f"the payoff {value} at {index} {out_of_range(value)}.")

    size, players = " × ".join(map(str, shape)), len(shape) - 1
    if not could_hold_pairs(shape):
        if team_reward and players > 1:
            raise BadFile(
                f"team_reward combines one payoff a player, but the last axis of this {size} "
                f"table does not have {players} entries. Leave it out, or put the players last."
            )
        return PayoffTable.unlabelled(values)
    if not (team_reward or pairs):
        pairs = pairs is None and (not unequal(values).any() or _is_symmetric_game(values))
        if not pairs:
            note = "This %s table is read as %d agents. If it lists the payoffs of %d players, %s."
            logging.getLogger(__name__).warning(note, size, len(shape), players, COMBINE)
            return PayoffTable.unlabelled(values)

    def blame(index: int, text: str, cause: str) -> BadFile:
        where = list(map(int, np.unravel_index(index, shape[:-1])))
        other = f"For a team of {len(shape)} agents, use a long table or a NumPy array."
        return BadFile(f"{text} at {where} {cause}. {other}")

    rewards = combine(values.reshape(-1, players), blame, team_reward)
    return PayoffTable.unlabelled(rewards.reshape(shape[:-1]))


def _is_symmetric_game(values: NDArray[np.float64]) -> bool:
    """As in the prisoner's dilemma, swapping the two players' actions swaps their payoffs."""
    return values.ndim == 3 and np.array_equal(values[..., 0], values[..., 1].T)
