"""Reads a cookie file into the form of Playwright's storage state. An error never quotes the file."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import ada_url
import msgspec

from flowstone.events.errors import InputError
from flowstone.settings.quantities import counted
from flowstone.storage.text import read_text
from flowstone.urls.identity import is_address

LATEST_EXPIRY = 253402300799  # the end of the year 9999; Playwright refuses a later one

# Spaces stand for tabs in a file that went through a clipboard.
_LINE = re.compile(
    r"(#HttpOnly_)?(\S+)\s+(TRUE|FALSE)\s+(/[^\t]*?)\s+(TRUE|FALSE)(?:\t\t|\s+(-?[0-9]+(?:\.[0-9]*)?)\s+)"
    r"(\S.*)",
    re.IGNORECASE,
)
_SAME_SITE = {"strict": "Strict", "lax": "Lax", "none": "None", "no_restriction": "None"}


class State(NamedTuple):
    cookies: list[dict[str, Any]]
    origins: list[dict[str, Any]]


class _Cookie(msgspec.Struct, rename="camel"):
    name: str
    value: str
    domain: str
    path: str = "/"
    expires: float | None = None
    secure: bool = False
    http_only: bool = False
    same_site: str | None = None
    expiration_date: float | None = None  # as browser extensions call it
    expiry: float | None = None  # and Selenium


class _Item(msgspec.Struct):
    name: str
    value: str


class _Origin(msgspec.Struct, rename="camel"):
    origin: str
    local_storage: list[_Item] = []


class _State(msgspec.Struct):
    cookies: list[_Cookie] = []
    origins: list[_Origin] = []


def read(path: Path, say: Callable[[str], object]) -> State:
    text = read_text(path).strip("\x1a")
    state = _from_json(path, text) if text.lstrip().startswith(("{", "[")) else _from_lines(path, text)
    cookies = [_checked(f"{path}: cookie {n}", cookie) for n, cookie in enumerate(state.cookies, 1)]
    now = time.time()
    live = [cookie for cookie in cookies if not 0 < cookie["expires"] < now]
    origins = [msgspec.to_builtins(origin) for origin in state.origins if origin.local_storage]
    if not live and not origins:
        fault = "Every cookie in it has expired" if cookies else "It holds no cookie"
        raise InputError(f"{path}: {fault}. Log in and export it again.")
    if len(live) < len(cookies):
        say(f"{path}: left out {counted(len(cookies) - len(live), 'expired cookie')}.")
    return State(live, origins)


def _from_json(path: Path, text: str) -> _State:
    try:
        found: _State | list[_Cookie] = msgspec.json.decode(text, type=_State | list[_Cookie], strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is neither a storage state nor a list of cookies: {error}.") from None
    return _State(found) if isinstance(found, list) else found


def _from_lines(path: Path, text: str) -> _State:
    cookies = []
    for number, line in enumerate(text.splitlines(), 1):
        line = line.strip()
        if not line or (line.startswith("#") and not line.startswith("#HttpOnly_")):
            continue
        if not (fields := _LINE.fullmatch(line)):
            raise InputError(
                f"{path}:{number}: not a line of a cookies.txt, which has a domain, TRUE or FALSE, a path, "
                "TRUE or FALSE, an expiry in seconds, a name and a value, with tabs between."
            )
        http_only, domain, subdomains, folder, secure, expires, rest = fields.groups()
        name, _, value = map(str.strip, rest.partition("\t" if "\t" in rest else " "))
        domain = f".{domain.lstrip('.')}" if subdomains.upper() == "TRUE" else domain
        is_secure = secure.upper() == "TRUE"
        cookies.append(_Cookie(name, value, domain, folder, float(expires or 0), is_secure, bool(http_only)))
    return _State(cookies)


def _checked(place: str, cookie: _Cookie) -> dict[str, Any]:
    if re.search(r"[\x00-\x1f\x7f]", cookie.name + cookie.value + cookie.path):
        raise InputError(f"{place} holds a tab or another control character.")
    try:
        bare = cookie.domain.lstrip(".")
        # This also drops the port that wget writes.
        domain = bare if is_address(bare) else ada_url.URL(f"http://{bare}").hostname
    except ValueError:
        raise InputError(f"{place} has no valid domain.") from None
    expires = cookie.expires or cookie.expiration_date or cookie.expiry or 0
    same_site = _SAME_SITE.get((cookie.same_site or "").lower())
    return {
        "name": cookie.name,
        "value": cookie.value,
        "domain": f".{domain}" if cookie.domain.startswith(".") and not is_address(domain) else domain,
        "path": cookie.path or "/",
        "expires": int(min(expires, LATEST_EXPIRY)) if expires > 0 else -1,
        "httpOnly": cookie.http_only,
        "secure": cookie.secure,
    } | ({"sameSite": same_site} if same_site else {})
