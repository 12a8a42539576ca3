"""`session add`, `list` and `remove`. No message here repeats a secret, even a mistyped one."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli.options import Storage, open_storage
from flowstone.cli.text import counted, inert, say
from flowstone.events.errors import InputError

if TYPE_CHECKING:
    from flowstone.storage.sessions import Session, SessionStore

Name = Annotated[str, typer.Argument(metavar="NAME")]
MAX_SHOWN = 4


def commands() -> typer.Typer:
    app = typer.Typer(help="Named logins and proxies, for --session.", no_args_is_help=True)
    app.command()(add)
    app.command("list")(list_sessions)
    app.command()(remove)
    return app


def add(
    name: Name,
    cookies: Annotated[
        list[Path] | None,
        typer.Option(
            "--cookies",
            "--storage-state",
            metavar="FILE",
            help="A cookies.txt, a Playwright storage state or a JSON list of cookies. Repeats.",
        ),
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option(metavar="'NAME: VALUE'", help="A request header, or @FILE with one a line. Repeats."),
    ] = None,
    basic: Annotated[
        str | None,
        typer.Option(
            "--basic-auth",
            metavar="USER[:PASSWORD]",
            help="Without a password, it is asked for or read from standard input.",
        ),
    ] = None,
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST[:PORT]", help="Where headers and basic auth may go. Repeats."),
    ] = None,
    proxy: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="An http, https, socks5 or socks5h proxy. Repeats, to rotate."),
    ] = None,
    proxies: Annotated[Path | None, typer.Option(metavar="FILE", help="More proxies, one a line.")] = None,
    cdp: Annotated[
        str | None, typer.Option(metavar="URL", help="A remote browser's DevTools endpoint.")
    ] = None,
    storage: Storage = None,
) -> None:
    """Store a login or proxies under a name. It replaces any session of that name."""
    import uuid

    from flowstone.cli import session_cookies, session_values
    from flowstone.storage.sessions import Session, check_name

    check_name(name)
    if not (cookies or header or basic or proxy or proxies or cdp):
        raise InputError("Give --cookies, --header, --basic-auth, --proxy, --proxies or --cdp.")
    if (header or basic) and not host:
        raise InputError("--header and --basic-auth need --host, so that no other site is sent them.")
    if host and not (header or basic):
        raise InputError("--host goes with --header or --basic-auth. Cookies name their own hosts.")
    hosts = [session_values.host(each) for each in host or ()]
    headers = session_values.headers(header or ())
    states = [session_cookies.read(path) for path in cookies or ()]
    rotation = session_values.proxies(proxy or (), proxies)
    endpoint = session_values.cdp(cdp) if cdp else None
    if basic:
        if any(each.lower() == "authorization" for each in headers):
            raise InputError("Give --basic-auth or an Authorization header, not both.")
        user, colon, password = basic.partition(":")
        headers["Authorization"] = session_values.basic(user, password if colon else _password())
    session = Session(
        name=name,
        revision=uuid.uuid4().hex,
        cookies=tuple(cookie for state in states for cookie in state.cookies),
        origins=tuple(origin for state in states for origin in state.origins),
        headers=dict.fromkeys(hosts, headers),
        proxies=rotation,
        cdp=endpoint,
    )
    _store(storage).put(session)
    say(f"Saved {name}: {_described(session)}. Use it with --session {name}.")


def list_sessions(storage: Storage = None) -> None:
    """Show what each session holds, without its secrets."""
    store = _store(storage)
    names = store.names()
    for name in names:
        try:
            description = _described(store.get(name))
        except InputError as error:
            description = str(error)
        print(inert(f"{name:{max(map(len, names))}}  {description}"))
    if not names:
        say("There is no session. Make one with `flowstone session add`.")


def remove(name: Name, storage: Storage = None) -> None:
    """Delete a session. A crawl that uses it pauses."""
    _store(storage).remove(name)
    say(f"Removed {name}.")


def _store(location: str | None) -> "SessionStore":
    from flowstone.storage.sessions import SessionStore

    return SessionStore(open_storage(location))


def _password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, err=True))
    if not (line := sys.stdin.readline()):
        raise InputError("--basic-auth has no password, and none came on standard input.")
    return line.rstrip("\r\n")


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
