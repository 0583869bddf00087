"""The rollout, the compiled program and the run loop."""
