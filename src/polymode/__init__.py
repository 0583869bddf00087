"""Cooperative multi-agent reinforcement learning, for tasks with several good strategies."""
