"""Flags that several commands share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from flowstone.client import Client
    from flowstone.storage import files

Command = Callable[..., None]
Crawl = Annotated[str, typer.Argument(metavar="CRAWL", help='A crawl id, "last" or "previous".')]
JsonSummary = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
Rules = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE_OR_FOLDER", help="Extract rows by these rule files. Repeats."),
]
Broker = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="An existing Kafka. Default: FLOWSTONE_BROKER, or a local one."),
]
Storage = Annotated[
    str | None,
    typer.Option(metavar="FOLDER", help="A folder or s3:// URL. Default: FLOWSTONE_STORAGE, or the home."),
]


def open_client(broker: str | None = None, storage: str | None = None) -> "Client":
    from flowstone.client import Client

    return Client(broker, storage)


def open_storage(location: str | None) -> "files.Storage":
    """The one that --storage names, or else the default."""
    from flowstone.settings import Settings
    from flowstone.storage import files

    return files.Storage(Settings.load(storage=location).storage)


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
