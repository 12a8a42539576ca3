"""The `flowstone` command: the list of its verbs, and how an error becomes an exit status."""

import sys

import typer

from flowstone.cli import memory, rules, services, session
from flowstone.cli.compress import compress, retrieve
from flowstone.cli.crawl import crawl, publish
from flowstone.cli.dashboard import dashboard
from flowstone.cli.delete import delete, prune
from flowstone.cli.diff import diff
from flowstone.cli.export import export
from flowstone.cli.importing import import_file
from flowstone.cli.mcp import mcp
from flowstone.cli.open import open_archive
from flowstone.cli.pack import pack
from flowstone.cli.proxy import proxy
from flowstone.cli.query import query
from flowstone.cli.rebuild import rebuild
from flowstone.cli.replay import replay
from flowstone.cli.shell import shell
from flowstone.cli.status import status
from flowstone.cli.tail import tail
from flowstone.cli.text import say
from flowstone.cli.verify import verify
from flowstone.cli.worker import worker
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
    for command in (crawl, publish, replay, status, tail, worker):
        app.command()(command)
    app.command()(services.up)
    app.command()(services.down)
    app.command()(services.env)
    for verb in (query, diff, rebuild, delete, prune):
        app.command()(verb)
    app.command()(pack)
    app.command("open")(open_archive)
    app.command()(verify)
    app.command()(export)
    app.command("import")(import_file)
    app.add_typer(session.commands(), name="session")
    app.add_typer(rules.commands(), name="rules")
    app.add_typer(memory.commands(), name="memory")
    app.command()(compress)
    app.command()(retrieve)
    app.command()(shell)
    app.command()(dashboard)
    app.command()(proxy)
    app.command()(mcp)
    return app


def main() -> None:
    try:
        build()(prog_name="flowstone")
    except FlowstoneError as error:
        say(f"flowstone: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
