"""The archive's 48 by 48 PNG: the site's best raster icon, or a pattern made from its host."""

import colorsys
import contextlib
import hashlib
import io
from pathlib import Path

from PIL import BmpImagePlugin, IcoImagePlugin, Image, ImageDraw, ImageOps, PngImagePlugin

from flowstone.archive.contents import Catalog
from flowstone.events.derived import Document
from flowstone.events.errors import InputError
from flowstone.storage.bodies import BodyStore
from flowstone.urls.identity import split

SIDE = 48
MAX_CANDIDATES = 16
MAX_FILE = 4 << 20
MAX_PIXELS = 2048 * 2048

_FORMATS = ("PNG", "ICO", "JPEG", "GIF", "WEBP", "BMP")


def illustration(page: Document, catalog: Catalog, bodies: BodyStore) -> bytes:
    site = split(page.url)
    urls = [*page.icons[:MAX_CANDIDATES], f"{site.origin}/favicon.ico"]
    items = filter(None, map(catalog.find, urls))
    images = filter(None, (_decode(_read(item.sha256, bodies)) for item in items))
    return _square(max(images, key=_merit, default=None) or _pattern(site.host))


def checked_icon(path: Path) -> bytes:
    """The illustration made from a user's file."""
    if not path.is_file():
        raise InputError(f"--icon {path} is not a file. Name an image, such as logo.png.")
    try:
        image = _decode(path.read_bytes()) if path.stat().st_size <= MAX_FILE else None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if image is None:
        raise InputError(
            f"--icon {path} cannot be used. Save it as {', '.join(_FORMATS[:-1])} or {_FORMATS[-1]}, "
            f"of at most {MAX_FILE >> 20} MiB and {MAX_PIXELS:,} pixels."
        )
    return _square(image)


def _square(best: Image.Image) -> bytes:
    output = io.BytesIO()
    square = Image.new("RGBA", (SIDE, SIDE))
    if best.width > SIDE * best.height or best.height > SIDE * best.width:
        best = best.resize((SIDE, SIDE))  # scaled evenly, it would be under a pixel thick
    fitted = ImageOps.contain(best, square.size, Image.Resampling.LANCZOS)
    square.paste(fitted, ((SIDE - fitted.width) // 2, (SIDE - fitted.height) // 2))
    square.save(output, "PNG")
    return output.getvalue()


def _merit(image: Image.Image) -> tuple[int, bool, int]:
    """Large enough, then square, then nearest in size: it was drawn to be seen that small."""
    return min(*image.size, SIDE), image.width == image.height, -image.width


def _read(sha256: str, bodies: BodyStore) -> bytes:
    body = bytearray()
    for chunk in bodies.chunks(sha256):
        body += chunk
        if len(body) > MAX_FILE:
            return b""
    return bytes(body)


def _decode(body: bytes) -> Image.Image | None:
    # Pillow's decoders raise many types on a damaged file, and no icon is worth failing an archive for.
    with contextlib.suppress(Exception):
        if body.startswith(b"\0\0\1\0") and _ico_pixels(body) > MAX_PIXELS:
            return None
        with Image.open(io.BytesIO(body), formats=_FORMATS) as image:
            if image.width * image.height <= MAX_PIXELS:
                return image.convert("RGBA")
    return None


def _ico_pixels(body: bytes) -> int:
    """Pillow decodes an ICO on opening it, and its frame may be far larger than its directory says."""
    frame = body[IcoImagePlugin.IcoFile(io.BytesIO(body)).entry[0].offset :]
    decoder = PngImagePlugin.PngImageFile if frame.startswith(b"\x89PNG") else BmpImagePlugin.DibImageFile
    width, height = decoder(io.BytesIO(frame)).size
    return width * height


def _pattern(host: str) -> Image.Image:
    """Mirrored squares. A letter would need a font, whose rendering differs between machines."""
    digest = hashlib.sha256(host.encode()).digest()
    colour = tuple(round(255 * part) for part in colorsys.hls_to_rgb(digest[0] / 255, 0.38, 0.55))
    image = Image.new("RGBA", (SIDE, SIDE), colour)
    draw = ImageDraw.Draw(image)
    for row in range(5):
        for column in range(5):
            if digest[1 + 3 * row + abs(column - 2)] & 1:
                left, top = 9 + 6 * column, 9 + 6 * row
                draw.rectangle((left, top, left + 5, top + 5), fill="white")
    return image
