"""The global random generators, from which many simulators draw whatever seed they are given."""

import random
import sys

import numpy as np


def seed_globals(seed: int) -> None:
    # Offset, or they would repeat the draws of a generator that the simulator makes from `seed`.
    random.seed(seed + 2**31)
    np.random.seed(seed + 2**31)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed + 2**31 + 2**30)


def state_of_globals() -> object:
    """It changes when anything draws from them, or loads PyTorch."""
    torch = sys.modules.get("torch")
    numpy_state = np.random.get_state()
    arrays = *numpy_state, torch.get_rng_state() if torch else ()
    return random.getstate(), [np.asarray(array).tobytes() for array in arrays]
