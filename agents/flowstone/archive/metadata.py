"""An archive's title, description, languages and icon."""

import colorsys
import contextlib
import functools
import hashlib
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import langcodes
from PIL import BmpImagePlugin, IcoImagePlugin, Image, ImageDraw, ImageOps, PngImagePlugin

from flowstone.archive.contents import FOLDER_HOST, Catalog, Label
from flowstone.events.derived import Document
from flowstone.events.errors import InputError
from flowstone.storage.bodies import BodyStore
from flowstone.urls.identity import split, url_key

SIDE = 48
MAX_CANDIDATES = 16
MAX_FILE = 4 << 20
MAX_PIXELS = 2048 * 2048

_FORMATS = ("PNG", "ICO", "JPEG", "GIF", "WEBP", "BMP")

MAX_TITLE = 30
MAX_DESCRIPTION = 80
MAX_PAGE_TITLE = 240

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+")
_TITLE_SEPARATOR = re.compile(r" [-|–—·•»] |: ")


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


class Site(NamedTuple):
    seeds: tuple[str, ...]
    title: str
    description: str
    page: Document  # gives the language and the icon
    label: Label = Label()


def metadata(site: Site, captured_at: float, media_types: Iterable[str]) -> dict[str, str]:
    source = site.seeds[0]
    host = split(source).host
    title = site.label.title or _short_title(_one_line(site.title), host)
    # A folder's stand-in address would tell a reader nothing, and give all folders one name.
    subject = title if host == FOLDER_HOST else url_key(source)
    counts = Counter(media_type.partition(";")[0] for media_type in media_types)
    name = "_".join(re.findall(r"[\w.-]+", unquote(subject)))[:100] or host
    more = f" and {len(site.seeds) - 1} more" if len(site.seeds) > 1 else ""
    return {
        "Name": name + more.replace(" ", "_"),
        "Title": title,
        "Description": site.label.description
        or fit(site.description, MAX_DESCRIPTION)
        or fit(f"Offline copy of {subject.rstrip('/')}{more}", MAX_DESCRIPTION),
        "Language": site.label.language or language_code(site.page.language),
        "Date": datetime.fromtimestamp(captured_at, UTC).date().isoformat(),
        "Creator": title if host == FOLDER_HOST else host,
        "Publisher": "Flowstone",
        **({} if host == FOLDER_HOST else {"Source": source}),
        "Scraper": _scraper(),
        "Counter": ";".join(f"{media_type}={count}" for media_type, count in sorted(counts.items())),
    }


def checked_text(text: str | None, flag: str, longest: int) -> str:
    """A user's words are refused where a site's would be cut."""
    if text is None:
        return ""
    line = unicodedata.normalize("NFC", _one_line(text))
    if not line:
        raise InputError(f"{flag} is empty. Give some text, or leave the flag out to use the site's own.")
    if len(line) > longest:
        raise InputError(
            f"{flag} has {len(line)} characters, and openZIM allows {longest}. "
            f"Shorten it, for example to {fit(line, longest)!r}."
        )
    return line


def checked_languages(tags: str | None) -> str:
    codes = {tag: language_code(tag) for tag in ([] if tags is None else tags.split(","))}
    for tag, code in codes.items():
        if code == "und" and tag.strip() != "und":
            raise InputError(f"--language {tag!r} is no language code. Give one such as en, fra or pt-BR.")
    return ",".join(dict.fromkeys(codes.values()))


def page_title(document: Document) -> str:
    """An untitled page goes by its file name, since a reader would otherwise suggest its whole path."""
    if title := fit(document.title, MAX_PAGE_TITLE):
        return title
    name = url_key(document.url).partition("?")[0].rstrip("/").rpartition("/")[2]
    return fit(re.sub(r"\.x?html?$", "", unquote(name)), MAX_PAGE_TITLE) or split(document.url).host


def language_code(tag: str) -> str:
    """ISO 639-3 for a BCP 47 tag. "und" is that standard's code for an undetermined language."""
    try:
        language = langcodes.Language.get(re.split(r"[-_,;\s]", tag.strip())[0])
        return language.to_alpha3() if language.is_valid() else "und"
    except (ValueError, LookupError):
        return "und"


def fit(text: str, longest: int) -> str:
    """One line of at most `longest` code points, so of no more graphemes, cut between words if it can be."""
    text = _one_line(text)
    if len(text) <= longest:
        return text
    end = text.rfind(" ", longest // 2, longest)
    if end < 0:
        end = longest - 1
        while end > 1 and unicodedata.category(text[end]).startswith("M"):
            end -= 1
    return text[:end].rstrip(" ,;:-|–—\u200d") + "…"


def _short_title(title: str, host: str) -> str:
    """A long title of the form "Name | slogan" or "Home | Name" gives up all but the name."""
    lead = _TITLE_SEPARATOR.split(title)[0]
    generic = lead.lower() in ("", "home", "homepage", "index", "welcome", "overview", "introduction")
    if not title or (generic and lead == title and host != FOLDER_HOST):
        title = host
    elif len(title) > MAX_TITLE:
        title = _TITLE_SEPARATOR.split(title)[-1] if generic else lead
    return fit(title, MAX_TITLE)


def _one_line(text: str) -> str:
    return _BLANKS.sub(" ", text).strip()


@functools.cache
def _scraper() -> str:
    return f"Flowstone {version('flowstone')}"
