"""NumPy's .npy format: one axis an agent."""

import io
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy_format

from polymode.envs.matrix.files.checks import MAX_PAYOFF, BadFile, check_shape, out_of_range
from polymode.envs.matrix.table import PayoffTable


def read_npy(data: bytes) -> PayoffTable:
    try:
        _check_header(io.BytesIO(data))
        payoff = npy_format.read_array(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, SyntaxError, TokenError):
        raise BadFile("this is not a complete .npy file. Write it with numpy.save.") from None
    payoff = np.ascontiguousarray(payoff, np.float64)
    unusable = ~(np.abs(payoff) <= MAX_PAYOFF)
    if unusable.any():
        index = np.unravel_index(unusable.argmax(), payoff.shape)
        value = float(payoff[index])
        raise BadFile(f"the payoff {value} at {list(map(int, index))} {out_of_range(value)}.")
    return PayoffTable.unlabelled(payoff)


def _check_header(stream: io.BytesIO) -> None:
    """NumPy allocates whatever the header asks for, so look at it first."""
    if npy_format.read_magic(stream) == (1, 0):
        shape, _, dtype = npy_format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = npy_format.read_array_header_2_0(stream)
    if dtype.kind not in "biuf":
        raise BadFile(f"the array holds {dtype.name} values. Payoffs must be real numbers.")
    check_shape(shape)
