"""The flags that make a seed, which `crawl` and `publish` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flowstone.cli.options import Command, with_flags
from flowstone.events.errors import InputError
from flowstone.settings.quantities import duration, size

if TYPE_CHECKING:
    from flowstone.events.seed import Seed


def _value(kind: Any, metavar: str, text: str, **more: Any) -> tuple[Any, None]:
    return Annotated[kind | None, typer.Option(metavar=metavar, help=text, **more)], None


def _switch(name: str, text: str) -> tuple[Any, bool]:
    return Annotated[bool, typer.Option(name, help=text)], False


def _flags() -> dict[str, tuple[Any, Any]]:
    return {
        "urls": (Annotated[list[str] | None, typer.Argument(metavar="URL...", help="Where to start.")], None),
        "seeds": _value(
            Path, "FILE", "More URLs: a list, or a table with a URL column. - reads standard input."
        ),
        "scope_prefix": _value(str, "PATH", "Follow links under this path. Default: the seed's folder."),
        "exclude": _value(list[str], "GLOB", "Leave out URLs or paths that match. Repeats."),
        "subdomains": _switch("--subdomains", "Follow links to the seed's subdomains too."),
        "max_pages": _value(int, "N", "At most this many pages for each seed."),
        "max_depth": _value(int, "N", "At most this many links from a seed."),
        "max_time": _value(float, "T", "Stop fetching after this long, such as 15m.", parser=duration),
        "max_bytes": _value(int, "N", "Stop after this much for each seed, such as 500MB.", parser=size),
        "max_file_bytes": _value(int, "N", "Give up on a larger file. Default: 2GiB.", parser=size),
        "max_variants": _value(
            int,
            "N",
            "Pages of one series, such as a calendar, to follow that bring nothing new. Default: 1000.",
        ),
        "priority": _value(int, "N", "Goes before other crawls with a lower one. Default: 0."),
        "concurrency": _value(int, "N", "Requests at once to one host. Default: 8."),
        "delay": _value(
            float,
            "S",
            "Least time between requests to one host. Default: as remembered, or 0.",
            parser=duration,
        ),
        "timeout": _value(float, "S", "How long a server may be silent. Default: 30.", parser=duration),
        "retries": _value(int, "N", "Further tries after an error that may pass. Default: 3."),
        "user_agent": _value(str, "UA", "Default: that of a current Chrome."),
        "no_robots": _switch("--no-robots", "Do not read robots.txt."),
        "no_robots_tags": _switch(
            "--no-robots-tags", "Ignore nofollow and noindex in links, meta robots and X-Robots-Tag."
        ),
        "no_sitemaps": _switch("--no-sitemaps", "Do not read sitemaps."),
        "session": _value(str, "NAME", "A login or proxies from `flowstone session add`."),
        "render": _value(str, "auto|always|never", "When to use a browser. Default: auto."),
        "extend": _switch(
            "--continue", "Extend the last snapshot: retry its failures, take a higher budget."
        ),
        "rules": _value(list[Path], "FILE_OR_FOLDER", "Extract rows by these rule files. Repeats."),
        "strict": _switch("--strict", "Fail if a rule cannot convert a value."),
        "accept": _switch("--accept", "Take the result even if it is far worse than the last snapshot."),
        "no_archive": _switch("--no-archive", "Fill the tables only."),
        "no_digests": _switch("--no-digests", "Make no Markdown for language models."),
        "no_index": _switch("--no-index", "Leave the search index out of the archive."),
        "no_memory": _switch("--no-memory", "Use no lesson, and teach none."),
        "no_assets": _switch("--no-assets", "Fetch pages only."),
    }


def takes_seed(command: Command) -> Command:
    """Replaces a command's first parameter, a seed, by the flags that make one."""
    return with_flags(command, _flags(), _seed)


def _seed(values: dict[str, Any]) -> "Seed":
    import msgspec

    from flowstone.client.crawls import rules_of
    from flowstone.events.seed import Seed

    urls = list(values.pop("urls") or ())
    if listing := values.pop("seeds"):
        urls += _read_seeds(listing)
    if not urls:
        raise InputError("Give a URL to start from, such as https://example.org/.")
    values["rules"] = rules_of(values["rules"] or ())
    values["continue"] = values.pop("extend")
    first, *others = urls
    try:
        return msgspec.convert(
            {k: v for k, v in values.items() if v is not None} | {"url": first, "urls": others}, Seed
        )
    except msgspec.ValidationError as error:
        problem, _, field = str(error).partition(" - at `$.")
        raise InputError(f"--{field.strip('`').replace('_', '-')}: {problem.replace('`', '')}.") from None


def _read_seeds(path: Path) -> list[str]:
    import sys

    from flowstone.storage.text import decode, read_text
    from flowstone.urls.listing import read_urls

    if str(path) == "-":
        return read_urls(decode(sys.stdin.buffer.read(), "standard input"), "standard input")
    return read_urls(read_text(path), str(path))
