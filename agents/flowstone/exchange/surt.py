"""The key under which pywb looks a URL up in an index. It must match to the byte, or the page is not found.

The library that pywb uses for it is under the AGPL, so the tests compare the two.
"""

import re
from urllib.parse import quote_from_bytes, unquote_to_bytes

from flowstone.urls.identity import split, without_fragment

_UNESCAPED = "!\"$&'()*+,/:;<=>?@[\\]^`{|}"
_PATH_SESSIONS = (
    re.compile(r"(.*/)\((?:[a-z]\([0-9a-z]{24}\))+\)/([^?]+\.aspx.*)"),
    re.compile(r"(.*/)\([0-9a-z]{24}\)/([^?]+\.aspx.*)"),
)
_QUERY_SESSIONS = tuple(
    re.compile(f"(.*){parameter}(?:&(.*))?")
    for parameter in (
        "jsessionid=[0-9a-z]{32}",
        "phpsessid=[0-9a-z]{32}",
        "sid=[0-9a-z]{32}",
        "aspsessionid[a-z]{8}=[a-z]{24}",
        "cfid=[^&]+&cftoken=[^&]+",
    )
)


def search_key(url: str) -> str:
    parts = split(without_fragment(url))
    port = parts.host.rpartition(parts.hostname)[2].removeprefix("]")
    name = re.sub(r"^www\d*\.", "", parts.hostname.replace("..", ".").strip("."))
    path = _without(_PATH_SESSIONS, _flattened(_respelled(parts.path)))
    query = _without(_QUERY_SESSIONS, _respelled(parts.query))
    query = "&".join(sorted(query.split("&"), key=lambda pair: pair.split("=", 1)))
    host = ",".join(reversed(name.split(".")))
    return f"{host}{port}){path.removesuffix('/') or '/'}{'?' if query else ''}{query}"


def _respelled(text: str) -> str:
    data = text.encode()
    while (plain := unquote_to_bytes(data)) != data:
        data = plain
    return quote_from_bytes(data, _UNESCAPED).lower()


def _flattened(path: str) -> str:
    """Dot segments can be back once escapes are undone."""
    kept: list[str] = []
    for segment in path.split("/")[1:]:
        if segment == ".." and kept:
            kept.pop()
        elif segment != ".":
            kept.append(segment)
    return "/" + "/".join([*filter(None, kept[:-1]), *kept[-1:]])


def _without(sessions: tuple[re.Pattern[str], ...], text: str) -> str:
    for session in sessions:
        if found := session.fullmatch(text):
            text = found[1] + (found[2] or "")
    return text
