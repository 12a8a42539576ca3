"""Which pages belong to a seed. Files that a page embeds are fetched from anywhere, unless excluded."""

import fnmatch
import functools
import posixpath
import re
from collections.abc import Iterable
from urllib.parse import unquote

import msgspec

from flowstone.events.errors import InputError
from flowstone.events.seed import Options
from flowstone.urls.identity import is_address, plain_escapes, resolve, split


class Scope(msgspec.Struct, frozen=True):
    hosts: tuple[str, ...]
    prefix: str
    subdomains: bool = False

    @classmethod
    def of(cls, seed: str, options: Options, final_url: str | None = None) -> "Scope":
        """`final_url` is where the seed's redirects led. The scope follows them."""
        start, end = split(seed), split(final_url or seed)
        hosts = (end.host, start.host) if _bare(start.host) == _bare(end.host) else (end.host,)
        prefix = _folder(start.path)
        if options.scope_prefix is not None:
            prefix = _prefix(options.scope_prefix, seed)
        elif end.path == start.path + "/" or not _under(end.path, prefix):
            prefix = _folder(end.path)
        return cls(tuple(dict.fromkeys(hosts)), plain_escapes(prefix), options.subdomains)

    def holds(self, url: str) -> bool:
        _, host, path, _ = split(url)
        return (host in self.hosts or self._is_subdomain(host)) and _under(plain_escapes(path), self.prefix)

    def _is_subdomain(self, host: str) -> bool:
        parent = _bare(self.hosts[0])
        return (
            self.subdomains and not is_address(parent.rsplit(":", 1)[0]) and f".{host}".endswith(f".{parent}")
        )

    def __str__(self) -> str:
        return f"{self.hosts[0]}{self.prefix}*{' and its subdomains' if self.subdomains else ''}"


def is_excluded(url: str, globs: tuple[str, ...]) -> bool:
    """A glob may match the whole URL, or its path with or without the query, escaped or not."""
    if not globs:
        return False
    _, _, path, query = split(url)
    matches = _matcher(globs).match
    return any(
        matches(form) or matches(unquote(form)) for form in {url, path, f"{path}?{query}" if query else path}
    )


@functools.lru_cache(maxsize=256)
def _matcher(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(glob) for glob in globs))


def _prefix(given: str, seed: str) -> str:
    url = resolve(given if "://" in given else "/" + given.lstrip("/"), seed)
    if url is None:
        raise InputError(f"The scope prefix {given!r} is not a path, such as /docs/.")
    return split(url).path


def _under(path: str, prefix: str) -> bool:
    return path.startswith(prefix) or path + "/" == prefix


def _folder(path: str) -> str:
    return path[: path.rindex("/") + 1]


def _bare(host: str) -> str:
    return host.removeprefix("www.")


def pattern_of(urls: Iterable[str]) -> str:
    """A glob for the paths of some URLs, for people to read."""
    paths = {split(url).path for url in urls}
    folder = posixpath.commonpath([path.rpartition("/")[0] or "/" for path in paths]).rstrip("/")
    return (min(paths) if len(paths) == 1 else f"{folder}/*")[:200]
