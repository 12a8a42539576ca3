"""The `flowstone` command: the list of its verbs, and how an error becomes an exit status."""

import sys
from typing import Any

import typer
from typer.core import TyperGroup

from flowstone.cli import control, history, memory, rules, services, session
from flowstone.cli.compress import compress, retrieve
from flowstone.cli.crawl import crawl, publish
from flowstone.cli.dashboard import dashboard
from flowstone.cli.diff import diff
from flowstone.cli.export import export
from flowstone.cli.mcp import mcp
from flowstone.cli.open import open_archive
from flowstone.cli.options import Command
from flowstone.cli.pack import pack
from flowstone.cli.proxy import proxy
from flowstone.cli.query import query
from flowstone.cli.shell import shell
from flowstone.cli.status import status
from flowstone.cli.tail import tail
from flowstone.cli.text import say
from flowstone.cli.verify import verify
from flowstone.cli.worker import worker
from flowstone.events.errors import FlowstoneError, InputError

GROUPS: dict[str, dict[str, Command | typer.Typer]] = {
    "Crawling": {
        "crawl": crawl,
        "publish": publish,
        "status": status,
        "pause": control.pause,
        "resume": control.resume,
        "cancel": control.cancel,
        "session": session.commands(),
        "memory": memory.commands(),
    },
    "Results": {"query": query, "tail": tail, "diff": diff, "dashboard": dashboard},
    "Extracting": {"rules": rules.commands(), "shell": shell, "replay": control.replay},
    "Archives": {
        "open": open_archive,
        "pack": pack,
        "verify": verify,
        "export": export,
        "import": control.import_file,
    },
    "Language models": {"compress": compress, "retrieve": retrieve, "proxy": proxy, "mcp": mcp},
    "Running it": {"up": services.up, "down": services.down, "env": services.env, "worker": worker},
    "Storage": {"delete": history.delete, "prune": history.prune, "rebuild": history.rebuild},
}


class _Grouped(TyperGroup):
    """Typer groups commands only when Rich prints the help, which takes twice as long."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in GROUPS.items():
            helps = [self.commands[name].get_short_help_str(formatter.width - 14) for name in names]
            with formatter.section(title):
                formatter.write_dl([(name.ljust(9), text) for name, text in zip(names, helps, strict=True)])


def build() -> typer.Typer:
    app = typer.Typer(
        cls=_Grouped,
        help="Crawl once, replay forever.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for commands in GROUPS.values():
        for name, command in commands.items():
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name)
            else:
                app.command(name)(command)
    return app


def main() -> None:
    try:
        build()(prog_name="flowstone")
    except FlowstoneError as error:
        say(f"flowstone: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
