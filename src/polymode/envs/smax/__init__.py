"""StarCraft micromanagement by the rules of SMAX, and a model of SMAC's `2m_vs_1z`."""

from polymode.envs.smax.environment import Smax
from polymode.envs.smax.features import BattleFeatures
from polymode.envs.smax.map_files import read_map
from polymode.envs.smax.maps import MAPS

__all__ = ["MAPS", "BattleFeatures", "Smax", "read_map"]
