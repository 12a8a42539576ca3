"""File names that Windows, macOS and Linux all accept and tell apart. Pure."""

import functools
import mimetypes
import re
import unicodedata
from collections.abc import Mapping

from flowstone.events.base import event_id

MAX_NAME = 80  # in bytes, before any extension or mark is added
MAX_FOLDER = 100  # so that a whole path leaves room within Windows' 260 characters

_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]|[. ]$|^[. ]')
_DEVICE = re.compile(r"(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[0-9¹²³]) *(?:\.|$)", re.IGNORECASE)
# From disk, the extension is all that a browser knows of a file's type.
_ACTIVE = re.compile(r"\.(?:[sxm]?html?|xht|mht|hta|svgz?|xml|xslt?|xbl|rss|atom|rdf)$", re.IGNORECASE)
_EXTENSIONS = {
    "text/html": (".html", ".htm"),
    "application/xhtml+xml": (".xhtml",),
    "text/markdown": (".md",),
    "application/xml": (".xml",),
    "text/javascript": (".js", ".mjs"),
    "image/x-icon": (".ico",),
    **{f"image/{name}": (f".{name}",) for name in ("webp", "avif")},
    **{f"font/{name}": (f".{name}",) for name in ("woff", "woff2", "ttf", "otf")},
}


def disk_paths(media_types: Mapping[str, str], reserved: str) -> dict[str, str]:
    """For each archive path, a path on disk. `reserved` is a name kept free at the top."""
    taken = {_folded(reserved)}
    folders = {"": ""}

    def claim(folder: str, stem: str, extension: str, source: str) -> str:
        path, attempt = f"{folder}{stem}{extension}", 0
        while _folded(path) in taken:
            path, attempt = f"{folder}{stem}~{event_id(source, attempt)[:8]}{extension}", attempt + 1
        taken.add(_folded(path))
        return path

    # Folders first, so that it is the file which yields where both want a name.
    for path in sorted(media_types):
        source = ""
        for segment in path.split("/")[:-1]:
            parent, source = folders[source], f"{source}{segment}/"
            if source not in folders:
                name = _valid(segment)
                if len(parent) + len(name) > MAX_FOLDER:
                    parent, name = parent[: parent.index("/") + 1], event_id(source)[:12]
                folders[source] = claim(parent, name, "", source) + "/"
    paths = {}
    for path in sorted(media_types):
        folder, slash, name = path.rpartition("/")
        stem, extension = _typed(name, media_types[path].partition(";")[0])
        paths[path] = claim(folders[folder + slash], _valid(stem), extension, path)
    return paths


def _typed(name: str, media_type: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.+)(\.[A-Za-z0-9]{1,8})", name)
    stem, own = (match[1], match[2]) if match else (name, "")
    right = _extensions(media_type)
    if own.lower() in right:
        return stem, own
    if media_type == "text/markdown" and own.lower() in _EXTENSIONS["text/html"]:
        return stem, right[0]
    # Source code and downloads come under these labels, and their own extension says more.
    is_vague = not right or media_type in ("text/plain", "application/octet-stream")
    if is_vague and own and not _ACTIVE.search(own):
        return stem, own
    return name, right[0] if right else ".bin"


@functools.cache
def _extensions(media_type: str) -> tuple[str, ...]:
    """From Python's own table, and not the machine's."""
    return _EXTENSIONS.get(media_type) or tuple(mimetypes.MimeTypes().guess_all_extensions(media_type))


def _valid(name: str) -> str:
    name = unicodedata.normalize("NFC", name).encode()[:MAX_NAME].decode(errors="ignore")
    name = _FORBIDDEN.sub("_", name)
    return f"_{name}" if not name or _DEVICE.match(name) else name


def _folded(path: str) -> str:
    return unicodedata.normalize("NFD", path.upper().casefold())
