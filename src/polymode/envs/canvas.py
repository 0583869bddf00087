"""Shapes and text with smooth edges."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from PIL import Image, ImageDraw, ImageFont

Point = tuple[float, float]
# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, YELLOW = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#f0e442"
INK, GREY, PALE, PAPER = "#222222", "#8a8a8a", "#dddddd", "#ffffff"
# Pillow draws hard edges, so everything is drawn larger and then shrunk.
ZOOM = 2


@cache
def _font(size: float) -> Any:
    return ImageFont.load_default(size)


class Canvas:
    """A picture for a `Painter` to draw on, in pixels from the top left corner."""

    def __init__(self, width: int, height: int, colour: str = PAPER) -> None:
        self._image = Image.new("RGB", (width * ZOOM, height * ZOOM), colour)
        self._draw = ImageDraw.Draw(self._image)

    def box(
        self, corner: Point, size: Point, fill: str | None, edge: str | None = None, line: float = 1
    ) -> None:
        (x, y), (width, height) = corner, size
        self._draw.rectangle(_zoomed([corner, (x + width, y + height)]), fill, edge, _wide(line))

    def disc(
        self, at: Point, radius: float, fill: str | None, edge: str | None = None, line: float = 1
    ) -> None:
        corners = [(at[0] + side * radius, at[1] + side * radius) for side in (-1, 1)]
        self._draw.ellipse(_zoomed(corners), fill, edge, _wide(line))

    def line(self, start: Point, end: Point, colour: str, width: float = 1) -> None:
        self._draw.line(_zoomed([start, end]), colour, _wide(width))

    def text(
        self, at: Point, text: str, size: float, colour: str = INK, left: bool = False
    ) -> None:
        anchor = "lm" if left else "mm"
        self._draw.text(_zoomed([at])[0], text, colour, _font(size * ZOOM), anchor)

    def picture(self) -> Image.Image:
        return self._image.reduce(ZOOM)


def _zoomed(points: Sequence[Point]) -> list[Point]:
    return [(float(x) * ZOOM, float(y) * ZOOM) for x, y in points]


def _wide(line: float) -> int:
    return round(line * ZOOM)
