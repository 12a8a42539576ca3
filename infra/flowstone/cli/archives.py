"""`open`, `pack` and `export`: read and write archives, with no broker."""

import hashlib
import json
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import unquote

import typer

from flowstone.cli.options import (
    Crawl,
    JsonSummary,
    NoBrowser,
    NoRobotsTags,
    Port,
    Storage,
    argument,
    flag,
    switch,
)
from flowstone.cli.text import byte_size, say
from flowstone.events.errors import InputError
from flowstone.settings import Settings
from flowstone.settings.quantities import counted, size

if TYPE_CHECKING:
    from flowstone.client.archives import Packed

MAX_REASONS = 12


def open_archive(
    file: Annotated[Path, argument("FILE.zim", "Any ZIM archive, or packed executable.")],
    port: Port = 0,
    no_browser: NoBrowser = False,
    window: Annotated[bool, switch("--window", "Use a native window, not the browser.")] = False,
    extract: Annotated[
        Path | None, flag("FILE.zim", "Write an executable's plain archive, and stop.")
    ] = None,
) -> None:
    """Serve an archive on loopback and open it in the browser."""

    from flowstone.viewer import running
    from flowstone.viewer.window import show, toolkit
    from flowstone.zim.reader import Reader

    if extract and (window or port):
        raise InputError("--extract serves nothing, so it takes neither --window nor --port.")
    with Reader(file) as reader:
        if extract:
            running.extract(reader, extract)
        else:
            front = partial(show, toolkit(), running.title_of(reader) or file.name) if window else None
            running.run(reader, port, browser=not no_browser, front=front)


def pack(
    source: Annotated[str, argument("SOURCE", 'A crawl id, "last", a folder, or a ZIM for an executable.')],
    output: Annotated[Path | None, flag("FILE", "Default: named for the site.", "--output", "-o")] = None,
    format: Annotated[str, flag("zim|executable", "An executable opens itself.")] = "zim",
    title: Annotated[str | None, flag("TEXT", "At most 30 characters.")] = None,
    description: Annotated[str | None, flag("TEXT", "At most 80 characters.")] = None,
    language: Annotated[str | None, flag("CODE", "Such as en, fra or en,de.")] = None,
    icon: Annotated[Path | None, flag("FILE", "An image, which is scaled to 48 by 48.")] = None,
    level: Annotated[int | None, flag("N", "The zstd level. Default: 9.", min=1, max=19)] = None,
    threads: Annotated[int | None, flag("N", "Default: one for each core.", min=1, max=64)] = None,
    no_index: Annotated[bool, switch("--no-index", "Build no search index.")] = False,
    no_robots_tags: NoRobotsTags = False,
    skip_type: Annotated[
        list[str] | None, flag("TYPE", "Leave out media such as video, pdf or 'image/*'. Repeatable.")
    ] = None,
    skip_larger: Annotated[int | None, flag("SIZE", "Leave out media over this size.", parser=size)] = None,
    main: Annotated[str | None, flag("PATH", "A folder's main page. Default: index.html.")] = None,
    base_url: Annotated[str | None, flag("URL", "The address that a folder is a copy of.")] = None,
    follow_symlinks: Annotated[
        bool, switch("--follow-symlinks", "Also follow links that lead out of a folder.")
    ] = False,
    base: Annotated[Path | None, flag("FILE", "For an executable: a viewer built on another OS.")] = None,
    app: Annotated[bool, switch("--app", "For an executable: add a desktop launcher.")] = False,
    as_json: JsonSummary = False,
    storage: Storage = None,
) -> None:
    """Pack a crawl, finished or not, or a folder, as a ZIM file or an executable."""
    flags = {name: value for name, value in locals().items() if name not in ("as_json", "storage")}
    from flowstone.client import archives

    packed = archives.pack(Settings.load(storage=storage), **flags)
    path, outcome = packed.path, packed.outcome
    held = outcome and f": {counted(outcome.pages, 'page')} and {counted(outcome.assets, 'other file')}"
    say(f"Wrote {path} ({byte_size(path.stat().st_size)}){held or ''}.")
    for launcher in packed.files[1:]:
        say(f"Wrote {launcher}.")
    if outcome:
        _say_absent("Left out", outcome.left_out)
        _say_absent("Missing", outcome.missing)
        if outcome.unindexed:
            say(f"The archive has no search index, as {outcome.unindexed}")
        if outcome.unfinished:
            say(f"Crawl {packed.crawl_id} has not finished. Let it end, or resume it, then pack again.")
    print(json.dumps(_summary(packed)) if as_json else path)
    if outcome and (outcome.unfinished or outcome.curable):
        raise typer.Exit(3)


def _say_absent(verb: str, reasons: dict[str, str]) -> None:
    from flowstone.archive.contents import FOLDER_HOST

    groups = defaultdict(list)
    for url, reason in reasons.items():
        path = url.removeprefix(f"http://{FOLDER_HOST}/")
        groups[reason].append(url if path == url else unquote(path))
    for reason, files in sorted(groups.items(), key=lambda group: -len(group[1]))[:MAX_REASONS]:
        say(f"{verb}: {counted(len(files), 'file')}, such as {files[0]}: {reason}.")
    if len(groups) > MAX_REASONS:
        say(f"{verb}: more, for {counted(len(groups) - MAX_REASONS, 'other reason')}. --json lists all.")


def _summary(packed: "Packed") -> dict[str, object]:
    with packed.path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return {
        "path": str(packed.path.absolute()),
        "files": [str(file.absolute()) for file in packed.files],
        "bytes": packed.path.stat().st_size,
        "sha256": sha256,
        "crawl_id": packed.crawl_id,
        **(packed.outcome._asdict() if packed.outcome else {}),
    }


def export(
    crawl: Crawl,
    output: Annotated[Path, flag("PATH", "The file, or a new or empty folder.", "--output", "-o")],
    format: Annotated[
        str | None, flag("warc|wacz|folder|markdown|llms", "Default: by PATH's ending, or folder.")
    ] = None,
    storage: Storage = None,
) -> None:
    """Write a crawl as WARC, WACZ, a folder that opens from disk, Markdown or llms.txt."""
    from flowstone.client import archives

    done = archives.export(Settings.load(storage=storage), crawl, output, format)
    say(f"Wrote {counted(done.written, done.unit)} of crawl {done.crawl_id} to {output}.")
    if gaps := done.left_out:
        say(f"Left out the pruned or missing bodies of {counted(len(gaps), 'URL')}, such as {gaps[0]}.")
