"""NumPy's .npy format."""

import io
from tokenize import TokenError

from numpy.lib import format as npy

from polymode.envs.matrix.files.arrays import check_array, read_array
from polymode.envs.matrix.files.checks import BadFile
from polymode.envs.matrix.table import PayoffTable


def read_npy(data: bytes, team_reward: str | None) -> PayoffTable:
    stream = io.BytesIO(data)
    try:
        # NumPy allocates whatever the header asks for, so look at it first.
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
        check_array(shape, dtype, team_reward)
        array = npy.read_array(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, SyntaxError, TokenError):
        raise BadFile("this is not a complete .npy file. Write it with numpy.save.") from None
    return read_array(array, team_reward)
