"""`rules` and `shell`: write, check and run extraction rules, with no broker."""

import ast
import code
import contextlib
import functools
import inspect
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeVar

import typer

from flowstone.cli.options import (
    Command,
    argument,
    flag,
    open_client,
    switch,
    with_flags,
)
from flowstone.cli.text import inert, say
from flowstone.settings.quantities import counted

T = TypeVar("T")
Source = Annotated[str, argument("SOURCE", "A URL, or a saved HTML or JSON file.")]
BaseUrl = Annotated[str | None, flag("URL", "The address that a saved file came from.")]
Render = Annotated[
    Literal["auto", "always", "never"],
    flag("auto|always|never", "When a URL goes to the browser. A saved file never does."),
]
Session = Annotated[str | None, flag("NAME", "Fetch with this login.")]
NoRobots = Annotated[bool, switch("--no-robots", "Ignore robots.txt.")]

HELP = """  page.css("h1")   page.xpath("//a/@href")   page.find_by_text("Price")   page.text   page.json()
  An element has the same searches, and .text, .attrs, .selector and .find_similar().
  fetch(url) gets another page. Ctrl-D leaves."""


class OnePage(NamedTuple):
    source: Source
    base_url: BaseUrl = None
    render: Render = "auto"
    session: Session = None
    no_robots: NoRobots = False

    def call(self, function: Callable[..., T], **more: object) -> T:
        """For a method of the client."""
        options = {"base_url": self.base_url, "render": self.render, "session": self.session}
        return function(self.source, robots=not self.no_robots, **options, **more)


def takes_page(command: Command) -> Command:
    """Replaces a command's first parameter by the fields of OnePage."""
    fields = inspect.signature(OnePage).parameters.values()
    flags = {field.name: (field.annotation, field.default) for field in fields}
    return with_flags(command, flags, lambda given: OnePage(**given))


def commands() -> typer.Typer:
    app = typer.Typer(help="Write, check and run extraction rules.", no_args_is_help=True)
    for command in (validate, run, accept, dump, suggest):
        app.command()(command)
    return app


def validate(
    rules: Annotated[list[Path], argument("RULES...", "Rule files, or folders of them.")],
) -> None:
    """Check rule files, and name the line of the first fault."""
    with open_client() as client:
        checked = client.check_rules(*rules)
    for rule in checked:
        print(inert(f"{rule.name}: valid, {counted(len(rule.all_fields), 'field')}"))


def run(
    rules: Annotated[Path, argument("RULES", "A rule file, or a folder of them.")],
    sources: Annotated[list[str], argument("SOURCE...", "URLs, or saved HTML or JSON files.")],
    base_url: BaseUrl = None,
    output: Annotated[Path | None, flag("FILE", "Default: standard output.", "--output", "-o")] = None,
    format: Annotated[
        str | None,
        typer.Option(
            help="jsonl, json, csv, sqlite, parquet or a plug-in. Default: the file's extension, or jsonl."
        ),
    ] = None,
    strict: Annotated[
        bool, switch("--strict", "Fail at a value that does not convert, or if no row is found.")
    ] = False,
    follow: Annotated[
        bool, switch("--follow", "Also fetch the links that the rules' `follow` selects.")
    ] = False,
    max_pages: Annotated[int, flag("N", "With --follow: pages for each source. Default: 100.", min=1)] = 100,
    no_heal: Annotated[bool, switch("--no-heal", "Neither use nor keep fingerprints.")] = False,
    suggest_repairs: Annotated[
        bool, switch("--suggest-repairs", "Find repairs and offer them, but do not apply them.")
    ] = False,
    render: Render = "auto",
    session: Session = None,
    no_robots: NoRobots = False,
    timeout: Annotated[float, flag("S", "For each request. Default: 30.")] = 30,
    delay: Annotated[float, flag("S", "Between requests to a host. Default: 0.")] = 0,
) -> None:
    """Extract rows from pages, and report how well each field was filled."""
    from flowstone.cli.repairs import offer

    try:
        with open_client() as client:
            done = client.run_rules(
                rules,
                *sources,
                follow=follow,
                max_pages=max_pages,
                strict=strict,
                heal=not no_heal,
                suggest_repairs=suggest_repairs,
                output=output,
                format=format or (None if output else "jsonl"),
                base_url=base_url,
                render=render,
                session=session,
                robots=not no_robots,
                timeout=timeout,
                delay=delay,
            )
    except BrokenPipeError:
        return  # the reader, such as `head`, has all that it wants
    for line in (*done.report, *(f"warning: {warning}" for warning in done.warnings)):
        say(line)
    for name, repairs in done.repairs.items():
        offer([rules], name, repairs)
    if done.missing or done.shortfalls:
        raise typer.Exit(3)


def accept(
    rules: Annotated[Path, argument("RULES", "A rule file, or a folder of them.")],
    field: Annotated[list[str] | None, flag("NAME", "Only this field's. Repeat for more.")] = None,
) -> None:
    """Write the repairs that the last run or crawl found into the rule files."""
    from flowstone.cli.repairs import shown

    with open_client() as client:
        for file, diff in client.accept_repairs(rules, *field or ()).items():
            say(f"Repaired {file}:\n{shown(diff)}")


@takes_page
def dump(wanted: OnePage) -> None:
    """Print the HTML that rules see: rendered where that matters, and as the parser mended it."""
    with open_client() as client:
        _print(wanted.call(client.dump_page))


@takes_page
def suggest(
    wanted: OnePage,
    example: Annotated[
        list[str], flag("[NAME=]VALUE", "A value on the page. Repeat for more.", "--example", "-e")
    ],
    name: Annotated[str, typer.Option(help="Of the rule. Default: items.")] = "items",
    sibling: Annotated[
        list[str] | None, flag("SOURCE", "Another page like it, to check the draft on. Repeat for more.")
    ] = None,
) -> None:
    """Draft a rule from example values, and print it as YAML."""
    examples = [_named(text) for text in example]
    with open_client() as client:
        _print(wanted.call(client.suggest_rule, examples=examples, name=name, siblings=sibling or ()))


def _named(example: str) -> tuple[str | None, str]:
    match = re.fullmatch(r"([^\W\d][\w-]*)?=(.*)", example, re.DOTALL)
    return (match[1], match[2]) if match else (None, example)


def _print(text: str) -> None:
    from flowstone.extract.outputs import Target

    with contextlib.suppress(BrokenPipeError), Target().open() as out:
        shown = "\t".join(map(inert, text.split("\t"))) if out.isatty() else text
        out.write(shown.removesuffix("\n").encode(errors="replace") + b"\n")


@takes_page
def shell(wanted: OnePage) -> None:
    """Try selectors on a page at a Python prompt. Code on standard input runs as a script."""

    from flowstone.fetch import fetch

    with open_client() as client:
        page = wanted.call(client.open_page)
    names = {
        "page": page,
        "fetch": functools.partial(fetch, session=wanted.session, robots=not wanted.no_robots),
    }
    if not sys.stdin.isatty():
        _script(sys.stdin.read(), names)
        return
    with contextlib.suppress(ImportError):  # Windows has no readline
        import readline
        import rlcompleter

        readline.set_completer(rlcompleter.Completer(names).complete)
        readline.parse_and_bind("tab: complete")
    code.interact(f"page = {inert(repr(page))}\n{HELP}", local=names, exitmsg="")


def _script(text: str, names: dict[str, object]) -> None:
    """Shows the value of each expression, as the prompt would, and stops at the first error."""

    try:
        exec(compile(ast.Interactive(ast.parse(text, "<stdin>").body), "<stdin>", "single"), names)
    except Exception as error:
        sys.exit(inert("".join(traceback.format_exception_only(error)).rstrip()))
