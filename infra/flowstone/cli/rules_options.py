"""Arguments that the commands which read a page share."""

from typing import Annotated, Literal

import typer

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
