"""Named logins and proxies. An error says where, and never what: no message repeats a secret."""

import base64
import re
import urllib.parse
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flowstone.client.crawls import Watcher, ignore
from flowstone.events.errors import InputError
from flowstone.settings import Settings
from flowstone.settings.quantities import counted
from flowstone.storage.text import read_text

if TYPE_CHECKING:
    from flowstone.storage.sessions import Session, SessionStore

MAX_SHOWN = 4

_HEADER = re.compile(r"([A-Za-z0-9!#$%&'*+.^_`|~-]+) *: *([!-~][ -~]*)")
_OF_THE_CONNECTION = frozenset(
    {"host", "connection", "content-length", "transfer-encoding", "accept-encoding", "proxy-authorization"}
)
_PROXY = re.compile(
    r"(?:(?P<scheme>https?|socks5h?)://)?(?:(?P<user>(?!.*://)\S*)@)?"
    r"(?P<host>[\w.-]+|\[[0-9a-f:.]+\]):(?P<port>[0-9]{1,5})(?:/|:(?P<after>[^:\s]+:\S+))?",
    re.IGNORECASE,
)


def add_session(
    settings: Settings,
    name: str,
    *,
    cookies: str | Path | Sequence[str | Path] = (),
    headers: str | Sequence[str] | Mapping[str, str] = (),
    basic_auth: str | None = None,
    hosts: str | Sequence[str] = (),
    proxies: str | Sequence[str] = (),
    proxy_file: str | Path | None = None,
    cdp: str | None = None,
    ask_password: Callable[[], str] | None = None,
    watcher: Watcher = ignore,
) -> str:
    """Replaces any session of that name, and says what the new one holds. `cookies` names files."""
    import ada_url

    from flowstone.client import cookie_files
    from flowstone.storage.sessions import Session, check_name

    check_name(name)
    if not (cookies or headers or basic_auth or proxies or proxy_file or cdp):
        raise InputError("Give --cookies, --header, --basic-auth, --proxy, --proxies or --cdp.")
    if (headers or basic_auth) and not hosts:
        raise InputError("--header and --basic-auth need --host, so that no other site is sent them.")
    if hosts and not (headers or basic_auth):
        raise InputError("--host goes with --header or --basic-auth. Cookies name their own hosts.")
    places = [_host(each) for each in _each(hosts)]
    sent = _headers(
        [f"{k}: {v}" for k, v in headers.items()] if isinstance(headers, Mapping) else _each(headers)
    )
    states = [cookie_files.read(Path(file), watcher) for file in _each(cookies)]
    lines = [(f"--proxy {number}", text) for number, text in enumerate(_each(proxies), 1)]
    lines += _lines(Path(proxy_file)) if proxy_file else ()
    rotation = tuple(dict.fromkeys(_proxy(*line) for line in lines))
    if cdp and not (re.match(r"(?:https?|wss?)://", cdp) and ada_url.check_url(cdp)):
        raise InputError("--cdp takes an http, https, ws or wss URL, such as http://127.0.0.1:9222.")
    if basic_auth:
        if any(each.lower() == "authorization" for each in sent):
            raise InputError("Give --basic-auth or an Authorization header, not both.")
        if ":" not in basic_auth:
            if ask_password is None:
                raise InputError("basic_auth has no password. Write USER:PASSWORD.")
            basic_auth += f":{ask_password()}"
        sent["Authorization"] = (
            "Basic " + base64.b64encode(basic_auth.encode(errors="surrogateescape")).decode()
        )
    session = Session(
        name=name,
        revision=uuid.uuid4().hex,
        cookies=tuple(cookie for state in states for cookie in state.cookies),
        origins=tuple(origin for state in states for origin in state.origins),
        headers=dict.fromkeys(places, sent),
        proxies=rotation,
        cdp=cdp or None,
    )
    _store(settings).put(session)
    return _described(session)


def list_sessions(settings: Settings) -> dict[str, str]:
    """By name, what each session holds, without its secrets, or why it cannot be read."""
    store, found = _store(settings), {}
    for name in store.names():
        try:
            found[name] = _described(store.get(name))
        except InputError as error:
            found[name] = str(error)
    return found


def remove_session(settings: Settings, name: str) -> None:
    """A crawl that uses it pauses."""
    _store(settings).remove(name)


def _store(settings: Settings) -> "SessionStore":
    from flowstone.storage.sessions import SessionStore

    return SessionStore(settings.files())


def _each(given: str | Path | Sequence[str | Path]) -> list[str]:
    return [str(given)] if isinstance(given, str | Path) else list(map(str, given))


def _host(text: str) -> str:
    """A key of Session.headers."""
    import ada_url

    try:
        url = ada_url.URL(text if "://" in text else f"http://{text}")
        if url.protocol not in ("http:", "https:") or url.username or url.password or "*" in url.host:
            raise ValueError
    except ValueError:
        raise InputError("--host takes one host, such as example.org or https://example.org:8443.") from None
    if "://" not in text and url.port == "443":
        return f"https://{url.hostname}"
    return f"https://{url.host}" if url.protocol == "https:" else url.host


def _headers(given: Iterable[str]) -> dict[str, str]:
    found = {}
    for number, text in enumerate(given, 1):
        for place, line in _lines(Path(text[1:])) if text.startswith("@") else [(f"--header {number}", text)]:
            if not (header := _HEADER.fullmatch(line.strip())):
                raise InputError(f"{place} is not a header. Write 'Name: value', in ASCII, on one line.")
            if header[1].lower() in _OF_THE_CONNECTION:
                raise InputError(f"{place}: a session cannot set {header[1]}.")
            found[header[1].lower()] = header[1], header[2]
    return dict(found.values())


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


def _described(session: "Session") -> str:
    parts = []
    if session.cookies:
        domains = [cookie["domain"].lstrip(".") for cookie in session.cookies]
        parts.append(f"{counted(len(domains), 'cookie')} for {_some(domains)}")
    if session.origins:
        parts.append(f"local storage for {_some([origin['origin'] for origin in session.origins])}")
    if session.headers:
        names = [name for headers in session.headers.values() for name in headers]
        parts.append(f"{_some(names)} for {_some(list(session.headers))}")
    if session.proxies:
        parts.append(f"{len(session.proxies):,} {'proxy' if len(session.proxies) == 1 else 'proxies'}")
    if session.cdp:
        parts.append("a remote browser")
    return "; ".join(parts)


def _some(words: list[str]) -> str:
    distinct = sorted(set(words))
    more = f" and {len(distinct) - MAX_SHOWN:,} more" if len(distinct) > MAX_SHOWN else ""
    return ", ".join(distinct[:MAX_SHOWN]) + more
