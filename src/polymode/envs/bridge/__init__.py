"""The study's Bridge game."""

from polymode.envs.bridge.rules import BEST_RETURN, Bridge

__all__ = ["BEST_RETURN", "Bridge"]
