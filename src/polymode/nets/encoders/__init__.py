"""Ways to read an observation, by their names in the `encoder` setting."""

from polymode.nets.encoders.attention import EntityEncoder

ENCODERS = {"flat": None, "attention": EntityEncoder}
