"""Hanabi for 2 to 5 players, with the Hanabi Learning Environment's observations and actions."""

from polymode.envs.hanabi.interface import Hanabi

__all__ = ["Hanabi"]
