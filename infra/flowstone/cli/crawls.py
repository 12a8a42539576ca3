"""Commands that start, steer and show crawls."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flowstone.cli.options import (
    Broker,
    Command,
    Crawl,
    JsonSummary,
    NoRobotsTags,
    Rules,
    Storage,
    argument,
    flag,
    open_client,
    switch,
    with_flags,
)
from flowstone.cli.text import byte_size, inert, say
from flowstone.events.errors import InputError
from flowstone.settings.quantities import duration, size

if TYPE_CHECKING:
    from flowstone.events.seed import Seed


def _value(kind: Any, metavar: str, text: str, **more: Any) -> tuple[Any, None]:
    return Annotated[kind | None, flag(metavar, text, **more)], None


def _switch(name: str, text: str) -> tuple[Any, bool]:
    return Annotated[bool, switch(name, text)], False


def _flags() -> dict[str, tuple[Any, Any]]:
    return {
        "urls": (Annotated[list[str] | None, argument("URL...", "Where to start.")], None),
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
        "chunk_tokens": _value(int, "N", "The most tokens in a chunk. Default: 512."),
        "every": _value(
            float, "TIME", "Crawl again at this interval, such as 6h, while workers run.", parser=duration
        ),
        "keep": _value(int, "N", "With --every: how many snapshots stay. Default: all."),
        "meta": _value(str, "JSON", "An object of your own, which comes back on the results."),
        "no_index": _switch("--no-index", "Leave the search index out of the archive."),
        "no_memory": _switch("--no-memory", "Use no lesson, and teach none."),
        "no_heal": _switch("--no-heal", "Read pages by the rules as they are, and keep no fingerprints."),
        "suggest_repairs": _switch(
            "--suggest-repairs", "Find repairs and offer them, but do not apply them."
        ),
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
        values["meta"] = values["meta"] and msgspec.json.decode(values["meta"], type=dict)
    except msgspec.DecodeError:
        raise InputError('--meta needs a JSON object, such as {"job": 7}.') from None
    try:
        return msgspec.convert(
            {k: v for k, v in values.items() if v is not None} | {"url": first, "urls": others}, Seed
        )
    except msgspec.ValidationError as error:
        problem, _, field = str(error).partition(" - at `$.")
        raise InputError(f"--{field.strip('`').replace('_', '-')}: {problem.replace('`', '')}.") from None


def _read_seeds(path: Path) -> list[str]:

    from flowstone.storage.text import decode, read_text
    from flowstone.urls.listing import read_urls

    if str(path) == "-":
        return read_urls(decode(sys.stdin.buffer.read(), "standard input"), "standard input")
    return read_urls(read_text(path), str(path))


@takes_seed
def crawl(
    seed: "Seed",
    context: typer.Context,
    output: Annotated[
        Path | None, flag("FILE.zim", "Default: HOST.zim, if no other site has it.", "--output", "-o")
    ] = None,
    fresh: Annotated[bool, switch("--fresh", "Cancel an unfinished crawl of these URLs.")] = False,
    no_worker: Annotated[
        bool, switch("--no-worker", "Leave all the work to workers that run elsewhere.")
    ] = False,
    as_json: JsonSummary = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Crawl a site into the tables and a ZIM archive. The same command resumes an unfinished crawl."""
    from flowstone.cli.summary import Report

    hint = "The same command resumes this crawl; with --fresh it starts again."
    with (
        open_client(broker, storage) as client,
        Report(client, as_json, context.params["rules"], hint) as report,
    ):
        report.result = client.crawl(
            seed, output=output or True, fresh=fresh, workers=not no_worker, watcher=report.watch
        )


@takes_seed
def publish(
    seed: "Seed",
    crawl_id: Annotated[str | None, flag("ID", "Makes sending it again harmless.")] = None,
    broker: Broker = None,
) -> None:
    """Send a seed to the workers, and print its crawl's id."""
    import msgspec

    from flowstone.events.seed import CrawlId

    try:
        seed = msgspec.structs.replace(seed, crawl_id=msgspec.convert(crawl_id, CrawlId | None))
    except msgspec.ValidationError:
        raise InputError("--crawl-id takes up to 64 letters, digits, '_' and '-'.") from None
    with open_client(broker) as client:
        print(client.publish(seed))


def pause(crawl: Crawl, broker: Broker = None, storage: Storage = None) -> None:
    """Stop a crawl until it is resumed, whoever started it."""
    with open_client(broker, storage) as client:
        say(f"Paused crawl {client.pause(crawl)}.")


def resume(
    crawl: Crawl, as_json: JsonSummary = False, broker: Broker = None, storage: Storage = None
) -> None:
    """Let a paused crawl go on. If no workers are running, this runs them until the crawl ends."""
    from flowstone.cli.summary import Report

    with (
        open_client(broker, storage) as client,
        Report(client, as_json, hint="It is paused again.") as report,
    ):
        crawl_id = client.resume(crawl)
        say(f"Resumed crawl {crawl_id}.")
        report.result = client.see_through(crawl_id, report.watch)


def cancel(crawl: Crawl, broker: Broker = None, storage: Storage = None) -> None:
    """End a crawl for good, as abandoned. What it has captured stays."""
    with open_client(broker, storage) as client:
        say(f"Cancelled crawl {client.cancel(crawl)}.")


def replay(
    crawl: Crawl,
    rules: Annotated[
        list[Path] | None, flag("FILE_OR_FOLDER", "In place of the crawl's own. Repeats.")
    ] = None,
    output: Annotated[Path | None, flag("FILE.zim", "Also pack an archive.", "--output", "-o")] = None,
    strict: Annotated[bool, switch("--strict", "Fail if a rule cannot convert a value.")] = False,
    no_digests: Annotated[bool, switch("--no-digests", "Make no digests.")] = False,
    index: Annotated[
        bool | None,
        switch("--index/--no-index", "Give the archive a search index. Default: as in the crawl."),
    ] = None,
    as_json: JsonSummary = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Derive a crawl again from the log, with no request to the site. Its rows replace the earlier ones."""
    from flowstone.cli.summary import Report

    with open_client(broker, storage) as client, Report(client, as_json, rules) as report:
        report.result = client.replay(
            crawl, rules or (), output=output, strict=strict, no_digests=no_digests, index=index
        )


def import_file(
    file: Annotated[Path, argument("FILE", "A .warc, .warc.gz, .wacz, .zim or .zimaa file.")],
    rules: Rules = None,
    output: Annotated[Path | None, flag("FILE", "Copy the ZIM archive here.", "--output", "-o")] = None,
    no_index: Annotated[bool, switch("--no-index", "Give the archive no search index.")] = False,
    no_robots_tags: NoRobotsTags = False,
    as_json: JsonSummary = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Take a WARC, WACZ or ZIM file in as a crawl, to query, extract from and pack. Nothing is fetched."""
    from flowstone.cli.summary import Report

    with open_client(broker, storage) as client, Report(client, as_json, rules) as report:
        report.result = client.import_file(
            file,
            rules or (),
            output=output,
            no_index=no_index,
            no_robots_tags=no_robots_tags,
            watcher=report.watch,
        )


def status(
    crawl: Annotated[str | None, argument("[CRAWL]", 'A crawl id, "last" or "previous".')] = None,
    as_json: Annotated[bool, switch("--json", "Print one JSON object.")] = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Show the latest crawls, their progress, and how far each role lags. Starts no broker."""
    with open_client(broker, storage) as client:
        found = client.status(crawl)
    if as_json:
        print(json.dumps(found))
        return
    crawls, workers = found["crawls"], found["workers"]
    for row in crawls:
        counts = f"{row['pages']:,} pages, {row['assets']:,} assets, {row['failures']:,} failed"
        if "pending" in row:
            counts += f", {row['pending']:,} to go, {byte_size(row['bytes'])}"
        print(inert(f"{row['crawl_id']}  {row['state']:<9} {row['url']}  {counts}"))
        if row["verdict"] in ("incomplete", "suspect"):
            print(inert(f"  It is {row['verdict']}: {row['reason']}."))
        if crawl and row["archive_path"]:
            print(inert(f"Archive: {row['archive_path']}"))
    if not crawls:
        print("No crawls yet.")
    print(inert(f"Storage: {found['storage']}"))
    lags = ", ".join(f"{role} {count:,}" for role, count in found["lag"].items())
    print(f"Broker {found['broker']}. Lag: {lags}" if found["broker"] else "The local broker is not running.")
    if not any(workers.values()):
        print("No worker is running. `flowstone up` starts them.")
    elif missing := [role for role, count in workers.items() if not count]:
        print(f"No worker is running for {', '.join(missing)}. `flowstone up` starts them.")
