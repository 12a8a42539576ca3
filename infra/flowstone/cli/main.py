"""The `flowstone` command: the list of its verbs, and how an error becomes an exit status."""

import gc
import os
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from flowstone.cli import crawls, history, memory, rules, schedule, services, session
from flowstone.cli.archives import export, open_archive, pack
from flowstone.cli.crawls import crawl, publish, status
from flowstone.cli.models import compress, mcp, proxy, retrieve
from flowstone.cli.options import Command
from flowstone.cli.results import dashboard, diff, query, tail
from flowstone.cli.rules import shell
from flowstone.cli.services import worker
from flowstone.cli.text import say
from flowstone.cli.verify import verify
from flowstone.events.errors import FlowstoneError, InputError

GROUPS: dict[str, dict[str, Command | typer.Typer]] = {
    "Crawling": {
        "crawl": crawl,
        "publish": publish,
        "status": status,
        "pause": crawls.pause,
        "resume": crawls.resume,
        "cancel": crawls.cancel,
        "schedule": schedule.commands(),
        "session": session.commands(),
        "memory": memory.commands(),
    },
    "Results": {"query": query, "tail": tail, "diff": diff, "dashboard": dashboard},
    "Extracting": {"rules": rules.commands(), "shell": shell, "replay": crawls.replay},
    "Archives": {
        "open": open_archive,
        "pack": pack,
        "verify": verify,
        "export": export,
        "import": crawls.import_file,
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
    # pyarrow imports NumPy, whose pool of threads would spin at the start of every process.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports, and a frontier's millions of objects, would otherwise be walked again and again.
    gc.set_threshold(50_000, 10, 100)
    try:
        build()(prog_name="flowstone")
    except FlowstoneError as error:
        say(f"flowstone: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # or the exit would walk them once more
