"""Writes, checks and runs extraction rules on single pages, with no broker.

A source is a URL, a saved HTML or JSON file, or a `Page` that was fetched already.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from flowstone.events.errors import FlowstoneError
from flowstone.settings import Settings

if TYPE_CHECKING:
    from flowstone.events.seed import RenderMode
    from flowstone.extract.rules.rule import Rule
    from flowstone.extract.source import Source as Parsed
    from flowstone.fetch.page import Page

    Rules = str | Path | dict[str, Any] | Rule  # a file, a folder of files, or one rule
    Source = str | Path | Page


class FetchOptions(TypedDict, total=False):
    base_url: str | None  # the address that a saved file came from
    render: RenderMode
    session: str | None
    robots: bool
    timeout: float
    delay: float


@dataclass(frozen=True)
class Extracted:
    rows: list[dict[str, Any]]  # empty if they went to an output
    report: list[str]
    warnings: list[str]
    repairs: dict[str, dict[str, str]]  # the selectors that healing found, by rule and field
    missing: int  # pages that could not be fetched, not counting links that the site itself has broken
    shortfalls: list[str]  # of the rules' `expect`


def check_rules(settings: Settings, *rules: Rules) -> list[Rule]:
    """Raises InputError, with the file and line of the first fault."""
    from flowstone.extract.rules.load import load_rules, parse_rule

    files = [Path(each) for each in rules if isinstance(each, str | Path)]
    others = [each for each in rules if not isinstance(each, str | Path)]
    return load_rules(files) + [parse_rule(r, "items", True) if isinstance(r, dict) else r for r in others]


def run_rules(
    settings: Settings,
    rules: Rules,
    *sources: Source,
    follow: bool = False,
    max_pages: int = 100,
    strict: bool = False,
    heal: bool = True,
    suggest_repairs: bool = False,
    output: str | Path | None = None,
    format: str | None = None,
    **options: Unpack[FetchOptions],
) -> Extracted:
    """With `output`, rows are written to that file as they come. With only `format`, to standard output."""
    from flowstone.events.seed import Options
    from flowstone.extract.healing import FingerprintStore
    from flowstone.extract.outputs import Target, output_for
    from flowstone.extract.report import left_out
    from flowstone.extract.runner import Runner
    from flowstone.fetch.sources import Sources

    loaded, path = check_rules(settings, rules), Path(output) if output else None
    write = output_for(format, path) if path or format else None
    mode = Options(no_heal=not heal, suggest_repairs=suggest_repairs).heal
    runner = Runner(loaded, FingerprintStore(settings.files()), strict, mode)
    opened = Sources(settings, sources, follow, path, **options)

    def rows() -> Iterator[dict[str, Any]]:
        yield from opened.rows(runner, max_pages)
        if not runner.pages:
            raise FlowstoneError(" ".join(["No source could be fetched.", *opened.warnings]))
        if strict and not any(tally.rows for tally in runner.report.tallies.values()):
            raise FlowstoneError(" ".join(["No row was found.", *opened.warnings, *runner.warnings()]))

    with opened:
        kept = [] if write else list(rows())
        if write:
            columns = [*dict.fromkeys(f.name for rule in loaded for f in rule.all_fields), "_rule", "_url"]
            try:
                write(rows(), Target(path, columns, {rule.name: rule.key for rule in loaded}))
            except BrokenPipeError:
                raise
            except OSError as error:
                raise FlowstoneError(f"Cannot write {output or 'the rows'}: {error.strerror}.") from None
    report = [*runner.report.lines(), *left_out(runner.repeats.total())]
    short = runner.report.shortfalls(loaded, runner.repeats)
    warnings = [*opened.warnings, *runner.warnings(), *(f"{each}." for each in short)]
    warnings += [] if short else runner.remember()
    return Extracted(kept, report, warnings, runner.report.repairs(), opened.missing, short)


def accept_repairs(settings: Settings, rules: str | Path, *fields: str) -> dict[Path, str]:
    """Writes the repairs of the last run or crawl into the rule files, and gives each one's diff.

    With `fields`, only those. A repair of a selector that was edited since is left out.
    """
    from flowstone.extract.healing import FingerprintStore
    from flowstone.extract.healing.accepting import accept
    from flowstone.extract.rules.load import rule_files

    check_rules(settings, rules)
    store = FingerprintStore(settings.files())
    diffs = {file: diff for file in rule_files(Path(rules)) if (diff := accept(file, store, fields))}
    if not diffs:
        what = f"for {', '.join(fields)} in" if fields else "for"
        raise FlowstoneError(
            f"No repair is on offer {what} {rules}. A run or a crawl that heals leaves them."
        )
    return diffs


def suggest_rule(
    settings: Settings,
    source: Source,
    examples: Mapping[str, str] | Sequence[tuple[str | None, str]],
    name: str = "items",
    siblings: Sequence[Source] = (),
    **options: Unpack[FetchOptions],
) -> str:
    """A rule, as YAML, from values on the page, by field name. Rules that memory knows are tried first.

    The draft for a detail page is checked on `siblings`, or else on pages like it that it links to.
    """
    from flowstone.client.memory import remembered_rules
    from flowstone.content.template import tags_of
    from flowstone.extract.suggest import suggest
    from flowstone.fetch.sources import Sources, source_from
    from flowstone.urls.identity import site_name

    given = list(examples.items()) if isinstance(examples, Mapping) else examples
    with Sources(settings, [source, *siblings], **options) as sources:
        page = source_from(opened := sources.open(source))
        site = "" if page.is_saved else site_name(page.url)
        hints = [] if page.document is None else remembered_rules(settings, site, tags_of(page.document))

        def others() -> list[Parsed]:
            is_fetched = isinstance(source, str) and "://" in source
            named = [source_from(sources.open(each)) for each in siblings]
            return named or (sources.pages_like(opened) if is_fetched else [])

        return suggest(page, given, name, hints, others)


def open_page(settings: Settings, source: Source, **options: Unpack[FetchOptions]) -> Page:
    from flowstone.fetch.sources import Sources

    with Sources(settings, [source], **options) as sources:
        return sources.open(source)


def dump_page(settings: Settings, source: Source, **options: Unpack[FetchOptions]) -> str:
    """The HTML that rules see: rendered where that matters, and as the parser mended it."""
    import turbohtml

    from flowstone.fetch.sources import source_from

    page = open_page(settings, source, **options)
    if (document := source_from(page).document) is None:
        return page.html
    text = document.serialize()
    is_utf8 = str(turbohtml.parse(text.encode(), detect_encoding=True).encoding).lower() == "utf-8"
    # A byte order mark outranks the page's own <meta charset>, so that the dump reads back the same.
    return text if is_utf8 else "\ufeff" + text
