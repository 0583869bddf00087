"""The rollout, the run loop, evaluation and the run folder."""
