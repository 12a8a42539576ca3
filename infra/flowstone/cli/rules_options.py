"""Arguments that the commands which read a page share."""

import inspect
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

from flowstone.cli.options import Command, with_flags

if TYPE_CHECKING:
    from flowstone.fetch.page import Page

Source = Annotated[str, typer.Argument(metavar="SOURCE", help="A URL, or a saved HTML or JSON file.")]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="The address that a saved file came from.")]
Render = Annotated[
    Literal["auto", "always", "never"],
    typer.Option(
        metavar="auto|always|never", help="When a URL goes to the browser. A saved file never does."
    ),
]
Session = Annotated[str | None, typer.Option(metavar="NAME", help="Fetch with this login.")]
NoRobots = Annotated[bool, typer.Option("--no-robots", help="Ignore robots.txt.")]


class OnePage(NamedTuple):
    source: Source
    base_url: BaseUrl = None
    render: Render = "auto"
    session: Session = None
    no_robots: NoRobots = False

    def open(self) -> "Page":
        from flowstone.cli.rules_sources import one_page

        return one_page(self.source, self.base_url, self.render, self.session, not self.no_robots)


def takes_page(command: Command) -> Command:
    """Replaces a command's first parameter by the fields of OnePage."""
    fields = inspect.signature(OnePage).parameters.values()
    flags = {field.name: (field.annotation, field.default) for field in fields}
    return with_flags(command, flags, lambda given: OnePage(**given))
