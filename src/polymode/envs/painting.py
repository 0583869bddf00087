"""Drawing a game, for animations."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar


class Painter:
    """Override `paint`, or `paint_episode` if a picture depends on the other steps.

    A state is that of one game, without a batch axis. For a hosted task it is the global state.
    A picture is a Pillow image, or uint8 of shape `[height, width, 3]`.
    """

    # Steps a second, unless the user asks for another number.
    fps: ClassVar[int] = 10

    def __init__(self, env: Any) -> None:
        self.env = env

    def paint(self, state: Any) -> Any:
        raise NotImplementedError("A painter needs a paint(state) method.")

    def paint_episode(self, states: Sequence[Any]) -> Iterator[Any]:
        return map(self.paint, states)
