"""Where a URL lives in an archive, and how one entry links to another.

A path depends on its own URL's key and media type, unless a variant with other content has that path. It is
`host/path`, decoded, wherever that loses nothing. Any other gets a mark, `~` and an 80-bit hash of the key,
so that distinct keys have distinct paths. No path holds `?`, `#` or `%`, on which readers disagree.
"""

import base64
import functools
import hashlib
import re
from urllib.parse import quote, unquote

from flowstone.urls.identity import ending, split, url_key

MAX_NAME = 200  # in bytes, as is the next
MAX_PATH = 800

_UNESCAPED = "/!$&'()*+,;=:@[]|^"
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f?#%\\/\ufffd]")
_MARK = re.compile(r"~[a-z2-7]{16}")
_EXTENSION = re.compile(r"(?<=.)\.[A-Za-z0-9]{1,8}$")
_PAGE_EXTENSIONS = frozenset({"", ".html", ".htm", ".php", ".asp", ".aspx", ".ashx", ".jsp", ".cgi", ".do"})
# Not the mimetypes module: its answers vary with the machine and the Python version.
_EXTENSIONS = {
    "application/epub+zip": ".epub",
    "application/gzip": ".gz",
    "application/json": ".json",
    "application/octet-stream": ".bin",
    "application/pdf": ".pdf",
    "application/x-gzip": ".gz",
    "application/x-tar": ".tar",
    "application/zip": ".zip",
    "audio/mpeg": ".mp3",
    "audio/ogg": ".ogg",
    "font/otf": ".otf",
    "font/ttf": ".ttf",
    "font/woff": ".woff",
    "font/woff2": ".woff2",
    "image/avif": ".avif",
    "image/gif": ".gif",
    "image/jpeg": ".jpg",
    "image/png": ".png",
    "image/svg+xml": ".svg",
    "image/webp": ".webp",
    "text/css": ".css",
    "text/csv": ".csv",
    "video/mp4": ".mp4",
    "video/webm": ".webm",
}


def archive_path(url: str, media_type: str = "text/html", *, as_variant: bool = False) -> str:
    """A file whose URL has no extension, or a page's, takes the extension of its media type."""
    key = url_key(url)
    address, _, route = key.partition("#")
    location, _, query = address.partition("?")
    query = "_".join(filter(None, (query, route.strip("!/"))))
    *folders, name = (unquote(segment) for segment in location.split("/"))
    stem, own = _split_extension(name or "index.html")
    extension = own
    if own.lower() in _PAGE_EXTENSIONS:
        extension = _EXTENSIONS.get(media_type.partition(";")[0], own)
    segments = [*folders, stem + own]
    path = "/".join(segments)
    if (
        key == location
        and not as_variant
        and extension == own
        and all(segment == _tidy(segment, MAX_NAME) for segment in segments)
        and len(path.encode()) <= MAX_PATH
        and quote("/".join([*folders, name]), _UNESCAPED) == location
        # A key that itself looks like a mark or a variant could take another key's place.
        and not _MARK.search(path)
        and name != "index.html"
    ):
        return path
    key += f" {ending(url)}" if as_variant else ""
    mark = base64.b32encode(hashlib.sha256(key.encode()).digest()[:10]).decode().lower()
    folder = "/".join(_tidy(segment, MAX_NAME) for segment in folders)
    if len(folder.encode()) > MAX_PATH - MAX_NAME:
        folder = _tidy(folders[0], MAX_NAME)
    label = _tidy(f"{stem}_{unquote(query)}" if query else stem, 100)
    return f"{folder}/{label}~{mark}{extension}"


def download_path(url: str, filename: str) -> str:
    """No header outlives packing, so a download gets its name from the end of its path."""
    plain, name = archive_path(url, ""), _tidy(filename, MAX_NAME)
    if plain.rpartition("/")[2] == name:
        return plain
    return f"{_split_extension(archive_path(url, '', as_variant=True))[0]}/{name}"


def variant_paths(url: str) -> list[str]:
    """The other paths that someone may type for a page which is, or may be, a folder."""
    path = archive_path(url)
    if _MARK.search(path):
        return []
    if url_key(url).endswith("/"):
        host = path.partition("/")[0]
        return [host, f"{host}/"]
    spelled_as_folder = split(url).path.endswith(("/", "/index.html", "/index.htm"))
    if spelled_as_folder or not _split_extension(path.rpartition("/")[2])[1]:
        return [f"{path}/", f"{path}/index.html"]
    return []


def href(source: str, target: str) -> str:
    """The relative, percent-encoded link from the entry at `source` to the entry at `target`."""
    return _href_from_folder(source.rpartition("/")[0], target)


@functools.lru_cache(maxsize=1 << 16)
def _href_from_folder(folder: str, target: str) -> str:
    here = folder.split("/") if folder else []
    there = target.split("/")
    shared = 0
    while shared < min(len(here), len(there) - 1) and here[shared] == there[shared]:
        shared += 1
    # Escaping all punctuation keeps "a:b" from reading as a scheme, and suits srcset and CSS too.
    return "../" * (len(here) - shared) + quote("/".join(there[shared:])) or "./"


def _split_extension(name: str) -> tuple[str, str]:
    match = _EXTENSION.search(name)
    return (name[: match.start()], match[0]) if match else (name, "")


def _tidy(segment: str, longest: int) -> str:
    segment = _UNSAFE.sub("_", segment).encode()[:longest].decode(errors="ignore")
    return "_" if segment in ("", ".", "..") else segment
