"""The parts that methods are built from: returns, losses, replay and optimisers."""
