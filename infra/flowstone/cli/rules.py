"""`flowstone rules`: write, check and run extraction rules, with no broker."""

import contextlib
import re
from pathlib import Path
from typing import Annotated

import typer

from flowstone.cli import rules_options as options
from flowstone.cli.text import counted, inert
from flowstone.events.errors import FlowstoneError


def commands() -> typer.Typer:
    app = typer.Typer(help="Write, check and run extraction rules.", no_args_is_help=True)
    for command in (validate, run, dump, suggest):
        app.command()(command)
    return app


def validate(
    rules: Annotated[list[Path], typer.Argument(metavar="RULES...", help="Rule files, or folders of them.")],
) -> None:
    """Check rule files, and name the line of the first fault."""
    from flowstone.extract.rules.load import load_rules

    for rule in load_rules(rules):
        print(inert(f"{rule.name}: valid, {counted(len(rule.fields), 'field')}"))


def run(
    rules: Annotated[Path, typer.Argument(metavar="RULES", help="A rule file, or a folder of them.")],
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="URLs, or saved HTML or JSON files.")
    ],
    base_url: options.BaseUrl = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            help="jsonl, json, csv, sqlite, parquet or a plug-in. Default: the file's extension, or jsonl."
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail at a value that does not convert, or if no row is found.")
    ] = False,
    follow: Annotated[
        bool, typer.Option("--follow", help="Also fetch the links that the rules' `follow` selects.")
    ] = False,
    max_pages: Annotated[
        int, typer.Option(min=1, metavar="N", help="With --follow: pages for each source. Default: 100.")
    ] = 100,
    no_heal: Annotated[bool, typer.Option("--no-heal", help="Neither use nor keep fingerprints.")] = False,
    render: options.Render = "auto",
    session: options.Session = None,
    no_robots: options.NoRobots = False,
    timeout: Annotated[float, typer.Option(metavar="S", help="For each request. Default: 30.")] = 30,
    delay: Annotated[float, typer.Option(metavar="S", help="Between requests to a host. Default: 0.")] = 0,
) -> None:
    """Extract rows from pages, and report how well each field was filled."""
    from flowstone.cli.rules_healing import Fingerprints
    from flowstone.cli.rules_run import Run
    from flowstone.cli.rules_sources import Sources, check_sources
    from flowstone.extract.outputs import Target, output_for
    from flowstone.extract.rules.load import load_rules

    loaded, write = load_rules([rules]), output_for(format, output)
    check_sources(sources, base_url, follow, output)
    columns = [*dict.fromkeys(field.name for rule in loaded for field in rule.fields), "_rule", "_url"]
    target = Target(output, columns, {rule.name: rule.key for rule in loaded})
    fingerprints = None if no_heal else Fingerprints(rules)
    with Sources(base_url, render, session, not no_robots, timeout, delay) as opener:
        job = Run(loaded, opener, fingerprints, strict)
        try:
            write(job.rows(sources, max_pages if follow else None), target)
        except BrokenPipeError:
            return  # the reader, such as `head`, has all that it wants
        except OSError as error:
            raise FlowstoneError(f"Cannot write {output or 'the rows'}: {error.strerror}.") from None
    job.finish()
    if job.missing:
        raise typer.Exit(3)


@options.takes_page
def dump(wanted: options.OnePage) -> None:
    """Print the HTML that rules see: rendered where that matters, and as the parser mended it."""
    import turbohtml

    from flowstone.cli.rules_sources import source_from

    page = wanted.open()
    if (document := source_from(page).document) is None:
        _print(page.html)
        return
    text = document.serialize()
    if str(turbohtml.parse(text.encode(), detect_encoding=True).encoding).lower() != "utf-8":
        text = "\ufeff" + text  # outranks the page's own <meta charset>, so that the dump reads back the same
    _print(text)


@options.takes_page
def suggest(
    wanted: options.OnePage,
    example: Annotated[
        list[str],
        typer.Option("--example", "-e", metavar="[NAME=]VALUE", help="A value on the page. Repeat for more."),
    ],
    name: Annotated[str, typer.Option(help="Of the rule. Default: items.")] = "items",
) -> None:
    """Draft a rule from example values, and print it as YAML."""
    from flowstone.cli.memory_hints import hints_for
    from flowstone.cli.rules_sources import source_from
    from flowstone.extract.suggest import suggest as draft

    page = source_from(wanted.open())
    _print(draft(page, [_named(text) for text in example], name, hints_for(page)))


def _named(example: str) -> tuple[str | None, str]:
    match = re.fullmatch(r"([^\W\d][\w-]*)?=(.*)", example, re.DOTALL)
    return (match[1], match[2]) if match else (None, example)


def _print(text: str) -> None:
    from flowstone.extract.outputs import Target

    with contextlib.suppress(BrokenPipeError), Target().open() as out:
        shown = "\t".join(map(inert, text.split("\t"))) if out.isatty() else text
        out.write(shown.removesuffix("\n").encode(errors="replace") + b"\n")
