"""How alike two screenshots are: the share of their tiles that match, blank ones aside."""

import io
from typing import NamedTuple

from PIL import Image, ImageChops

THRESHOLD = 0.75
TILE = 32
TOLERANCE = 3  # the mean difference over a tile, of 255, in its worst channel


class Pair(NamedTuple):
    path: str
    url: str
    score: float | None  # None where the live page did not load
    problem: str = ""
    live: bytes = b""  # a PNG, as is the next
    archived: bytes = b""

    @property
    def differs(self) -> bool:
        return self.score is not None and self.score < THRESHOLD


def similarity(one: bytes, other: bytes) -> float:
    """From 0 to 1. Takes two images of one size. Blank space that both have earns nothing."""
    first, second = (Image.open(io.BytesIO(png)).convert("RGB") for png in (one, other))
    differences = _tiles(ImageChops.difference(first, second))
    drawn = map(max, _detail(first), _detail(second))
    judged = [gap <= TOLERANCE for gap, ink in zip(differences, drawn, strict=True) if ink or gap > TOLERANCE]
    return sum(judged) / len(judged) if judged else 1.0


def _detail(image: Image.Image) -> bytes:
    """For each tile, how much its pixels differ from their neighbours: 0 where it is one colour."""
    return _tiles(ImageChops.difference(image, ImageChops.offset(image, 1, 1)))


def _tiles(image: Image.Image) -> bytes:
    red, green, blue = image.split()
    return ImageChops.lighter(ImageChops.lighter(red, green), blue).reduce(TILE).tobytes()
