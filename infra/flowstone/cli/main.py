"""The `flowstone` command: the list of its verbs, and how an error becomes an exit status."""

import sys

import typer

from flowstone.cli import services
from flowstone.cli.query import query
from flowstone.cli.open import open_archive
from flowstone.events.errors import FlowstoneError, InputError


def build() -> typer.Typer:
    app = typer.Typer(
        help="Crawl once, replay forever.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.command()(services.up)
    app.command()(services.down)
    app.command()(query)
    app.command("open")(open_archive)
    return app


def main() -> None:
    try:
        build()(prog_name="flowstone")
    except FlowstoneError as error:
        print(f"flowstone: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
