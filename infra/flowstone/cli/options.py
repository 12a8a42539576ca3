"""Flags that several commands share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from flowstone.client import Client


def flag(metavar: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **more)


def switch(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def argument(metavar: str, text: str | None = None) -> Any:
    return typer.Argument(metavar=metavar, help=text)


Command = Callable[..., None]
Crawl = Annotated[str, argument("CRAWL", 'A crawl id, "last" or "previous".')]
JsonSummary = Annotated[bool, switch("--json", "Print the summary as JSON.")]
Rules = Annotated[list[Path] | None, flag("FILE_OR_FOLDER", "Extract rows by these rule files. Repeats.")]
Port = Annotated[int, flag("N", "Default: any free port.", min=0, max=65535, show_default=False)]
NoBrowser = Annotated[bool, switch("--no-browser", "Only print the address.")]
NoRobotsTags = Annotated[bool, switch("--no-robots-tags", "Also index pages that are marked noindex.")]
Broker = Annotated[
    str | None, flag("HOST:PORT", "An existing Kafka. Default: FLOWSTONE_BROKER, or a local one.")
]
Storage = Annotated[
    str | None, flag("FOLDER", "A folder or s3:// URL. Default: FLOWSTONE_STORAGE, or the home.")
]


def open_client(broker: str | None = None, storage: str | None = None) -> "Client":
    from flowstone.client import Client

    return Client(broker, storage)


def with_flags(
    command: Command, flags: Mapping[str, tuple[Any, Any]], make: Callable[[dict[str, Any]], object]
) -> Command:
    """Replaces a command's first parameter by the flags, each a type and a default, that make its value."""

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        command(make({name: given.pop(name) for name in flags}), **given)

    keyword = inspect.Parameter.KEYWORD_ONLY
    own = [p.replace(kind=keyword) for p in list(inspect.signature(command).parameters.values())[1:]]
    added = [inspect.Parameter(n, keyword, annotation=a, default=d) for n, (a, d) in flags.items()]
    vars(wrapper)["__signature__"] = inspect.Signature([*added, *own])
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in (*added, *own)}
    return wrapper
