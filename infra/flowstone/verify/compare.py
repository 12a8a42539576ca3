"""Photographs a sample of an archive's pages, live and as the viewer shows them."""

import asyncio
import contextlib
import io
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from PIL import Image, ImageChops

from flowstone.archive.record import Record
from flowstone.events.errors import FlowstoneError
from flowstone.urls.identity import split
from flowstone.verify.camera import NoPicture, OnePort, open_camera, shoot
from flowstone.viewer.server import Viewer
from flowstone.web.guard import Guard
from flowstone.zim.reader import Reader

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


@contextlib.contextmanager
def viewing(reader: Reader) -> Iterator[Viewer]:
    with Viewer(reader, search_box=False) as viewer:
        viewer.start()
        try:
            yield viewer
        finally:
            viewer.shutdown()


async def compare(reader: Reader, crawl: Record, sample: int, chromium: str, guard: Guard) -> list[Pair]:
    """As in a crawl, only a page on the host of a private seed may reach private addresses."""
    pages = crawl.pages[:sample]
    seeds = {split(seed).hostname: seed for seed in crawl.seeds}
    pairs = []
    with viewing(reader) as viewer:
        async with open_camera(chromium) as camera:
            offline = await camera.context(OnePort(viewer.server_address[1]), private=True)
            online = {private: await camera.context(guard, private) for private in (False, True)}
            for path, url in pages:
                context = online[await _is_private(guard, seeds.get(split(url).hostname))]
                shots = await asyncio.gather(
                    shoot(context, url, settle=True),
                    shoot(offline, viewer.url + quote(path)),
                    return_exceptions=True,
                )
                pairs.append(_pair(path, url, *shots))
    return pairs


def _pair(path: str, url: str, live: bytes | BaseException, archived: bytes | BaseException) -> Pair:
    for shot in (live, archived):
        if isinstance(shot, BaseException) and not isinstance(shot, NoPicture):
            raise shot
    if isinstance(archived, BaseException):
        return Pair(path, url, 0.0, f"archived page: {archived}", live if isinstance(live, bytes) else b"")
    if isinstance(live, BaseException):
        return Pair(path, url, None, f"live page: {live}", b"", archived)
    return Pair(path, url, similarity(live, archived), "", live, archived)


async def _is_private(guard: Guard, seed: str | None) -> bool:
    with contextlib.suppress(FlowstoneError):
        return seed is not None and await guard.is_private(seed)
    return False
