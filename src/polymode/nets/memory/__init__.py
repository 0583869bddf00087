"""Ways to remember earlier steps, by their names in the `network` setting."""

from polymode.nets.memory.gru import GRU

MEMORIES = {"mlp": None, "gru": GRU}
