"""`session add`, `list` and `remove`. No message here repeats a secret, even a mistyped one."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from flowstone.cli.options import (
    Storage,
    argument,
    flag,
    open_client,
)
from flowstone.cli.text import inert, say
from flowstone.events.errors import InputError

Name = Annotated[str, argument("NAME")]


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
        flag(
            "FILE",
            "A cookies.txt, a Playwright storage state or a JSON list of cookies. Repeats.",
            "--cookies",
            "--storage-state",
        ),
    ] = None,
    header: Annotated[
        list[str] | None, flag("'NAME: VALUE'", "A request header, or @FILE with one a line. Repeats.")
    ] = None,
    basic: Annotated[
        str | None,
        flag(
            "USER[:PASSWORD]",
            "Without a password, it is asked for or read from standard input.",
            "--basic-auth",
        ),
    ] = None,
    host: Annotated[
        list[str] | None, flag("HOST[:PORT]", "Where headers and basic auth may go. Repeats.")
    ] = None,
    proxy: Annotated[
        list[str] | None, flag("URL", "An http, https, socks5 or socks5h proxy. Repeats, to rotate.")
    ] = None,
    proxies: Annotated[Path | None, flag("FILE", "More proxies, one a line.")] = None,
    cdp: Annotated[str | None, flag("URL", "A remote browser's DevTools endpoint.")] = None,
    storage: Storage = None,
) -> None:
    """Store a login or proxies under a name. It replaces any session of that name."""
    with open_client(storage=storage) as client:
        holds = client.add_session(
            name,
            cookies=cookies or (),
            headers=header or (),
            basic_auth=basic,
            hosts=host or (),
            proxies=proxy or (),
            proxy_file=proxies,
            cdp=cdp,
            ask_password=_password,
            watcher=say,
        )
    say(f"Saved {name}: {holds}. Use it with --session {name}.")


def list_sessions(storage: Storage = None) -> None:
    """Show what each session holds, without its secrets."""
    with open_client(storage=storage) as client:
        found = client.list_sessions()
    for name, holds in found.items():
        print(inert(f"{name:{max(map(len, found))}}  {holds}"))
    if not found:
        say("There is no session. Make one with `flowstone session add`.")


def remove(name: Name, storage: Storage = None) -> None:
    """Delete a session. A crawl that uses it pauses."""
    with open_client(storage=storage) as client:
        client.remove_session(name)
    say(f"Removed {name}.")


def _password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, err=True))
    if not (line := sys.stdin.readline()):
        raise InputError("--basic-auth has no password, and none came on standard input.")
    return line.rstrip("\r\n")
