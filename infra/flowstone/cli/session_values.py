"""Checks the hosts, headers and proxies given to `session add`. An error says where, and never what."""

import base64
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from pathlib import Path

import ada_url

from flowstone.cli.text import read_text
from flowstone.events.errors import InputError

_HEADER = re.compile(r"([A-Za-z0-9!#$%&'*+.^_`|~-]+) *: *([!-~][ -~]*)")
_OF_THE_CONNECTION = frozenset(
    {"host", "connection", "content-length", "transfer-encoding", "accept-encoding", "proxy-authorization"}
)
_PROXY = re.compile(
    r"(?:(?P<scheme>https?|socks5h?)://)?(?:(?P<user>(?!.*://)\S*)@)?"
    r"(?P<host>[\w.-]+|\[[0-9a-f:.]+\]):(?P<port>[0-9]{1,5})(?:/|:(?P<after>[^:\s]+:\S+))?",
    re.IGNORECASE,
)


def host(text: str) -> str:
    """A key of Session.headers."""
    try:
        url = ada_url.URL(text if "://" in text else f"http://{text}")
        if url.protocol not in ("http:", "https:") or url.username or url.password or "*" in url.host:
            raise ValueError
    except ValueError:
        raise InputError("--host takes one host, such as example.org or https://example.org:8443.") from None
    if "://" not in text and url.port == "443":
        return f"https://{url.hostname}"
    return f"https://{url.host}" if url.protocol == "https:" else url.host


def headers(given: Iterable[str]) -> dict[str, str]:
    found = {}
    for number, text in enumerate(given, 1):
        for place, line in _lines(Path(text[1:])) if text.startswith("@") else [(f"--header {number}", text)]:
            if not (header := _HEADER.fullmatch(line.strip())):
                raise InputError(f"{place} is not a header. Write 'Name: value', in ASCII, on one line.")
            if header[1].lower() in _OF_THE_CONNECTION:
                raise InputError(f"{place}: a session cannot set {header[1]}.")
            found[header[1].lower()] = header[1], header[2]
    return dict(found.values())


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()


def proxies(given: Iterable[str], listing: Path | None) -> tuple[str, ...]:
    lines = [(f"--proxy {number}", text) for number, text in enumerate(given, 1)]
    lines += _lines(listing) if listing else ()
    return tuple(dict.fromkeys(_proxy(place, text) for place, text in lines))


def cdp(text: str) -> str:
    if not (re.match(r"(?:https?|wss?)://", text) and ada_url.check_url(text)):
        raise InputError("--cdp takes an http, https, ws or wss URL, such as http://127.0.0.1:9222.")
    return text


def _proxy(place: str, text: str) -> str:
    """Also reads HOST:PORT:USER:PASSWORD, as proxy vendors list them."""
    proxy = _PROXY.fullmatch(text.strip())
    if not proxy or not 0 < int(proxy["port"]) < 65536:
        raise InputError(
            f"{place} is not a proxy. Write SCHEME://[USER:PASSWORD@]HOST:PORT, "
            "with http, https, socks5 or socks5h."
        )
    if proxy["after"]:
        words = proxy["after"].split(":", 1)
    else:
        words = [urllib.parse.unquote(word) for word in (proxy["user"] or "").split(":", 1)]
    login = ":".join(urllib.parse.quote(word, safe="") for word in words)
    return f"{(proxy['scheme'] or 'http').lower()}://{login and f'{login}@'}{proxy['host']}:{proxy['port']}"


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    lines = enumerate((line.strip() for line in read_text(path).splitlines()), 1)
    kept = [(f"{path}:{number}", line) for number, line in lines if line and not line.startswith("#")]
    if not kept:
        raise InputError(f"{path} is empty.")
    return iter(kept)
