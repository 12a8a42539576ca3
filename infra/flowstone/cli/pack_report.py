"""What `flowstone pack` says when it is done: the files written, and all that is not in them."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

from flowstone.archive.contents import FOLDER_HOST
from flowstone.archive.repack import Outcome
from flowstone.cli.pack_source import Source
from flowstone.cli.text import byte_size, counted, say

MAX_REASONS = 12


def report(source: Source, outcome: Outcome | None, output: Path, files: list[Path], as_json: bool) -> None:
    held = (
        f": {counted(outcome.pages, 'page')} and {counted(outcome.assets, 'other file')}" if outcome else ""
    )
    for file in files:
        say(f"Wrote {file} ({byte_size(file.stat().st_size)}){held}." if file == output else f"Wrote {file}.")
    if outcome:
        _say_absent(outcome)
        if outcome.unindexed:
            say(f"The archive has no search index, as {outcome.unindexed}")
        if outcome.unfinished:
            say(f"Crawl {source.crawl_id} has not finished. Let it end, or resume it, then pack again.")
    if as_json:
        print(json.dumps(_summary(source, outcome, output, files)))
    else:
        print(output)


def _say_absent(outcome: Outcome) -> None:
    for verb, reasons in (("Left out", outcome.left_out), ("Missing", outcome.missing)):
        groups = defaultdict(list)
        for url, reason in reasons.items():
            groups[reason].append(url)
        for reason, urls in sorted(groups.items(), key=lambda group: -len(group[1]))[:MAX_REASONS]:
            say(f"{verb}: {counted(len(urls), 'file')}, such as {_shown(urls[0])}: {reason}.")
        if len(groups) > MAX_REASONS:
            say(f"{verb}: more, for {counted(len(groups) - MAX_REASONS, 'other reason')}. --json lists all.")


def _shown(url: str) -> str:
    path = url.removeprefix(f"http://{FOLDER_HOST}/")
    return url if path == url else unquote(path)


def _summary(source: Source, outcome: Outcome | None, output: Path, files: list[Path]) -> dict[str, object]:
    with output.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return {
        "path": str(output.absolute()),
        "files": [str(file.absolute()) for file in files],
        "bytes": output.stat().st_size,
        "sha256": sha256,
        "crawl_id": source.crawl_id,
        **(outcome._asdict() if outcome else {}),
    }
