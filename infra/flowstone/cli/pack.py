"""`flowstone pack`: a stored crawl or a plain folder as a ZIM file or an executable, with no broker."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import unquote

import typer

from flowstone.cli import options
from flowstone.cli.text import byte_size, counted, say
from flowstone.settings.quantities import size

if TYPE_CHECKING:
    from flowstone.client.archives import Packed

MAX_REASONS = 12


def _flag(metavar: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **more)


def pack(
    source: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help='A crawl id, "last", a folder, or a ZIM for an executable.'),
    ],
    output: Annotated[Path | None, _flag("FILE", "Default: named for the site.", "--output", "-o")] = None,
    format: Annotated[str, _flag("zim|executable", "An executable opens itself.")] = "zim",
    title: Annotated[str | None, _flag("TEXT", "At most 30 characters.")] = None,
    description: Annotated[str | None, _flag("TEXT", "At most 80 characters.")] = None,
    language: Annotated[str | None, _flag("CODE", "Such as en, fra or en,de.")] = None,
    icon: Annotated[Path | None, _flag("FILE", "An image, which is scaled to 48 by 48.")] = None,
    level: Annotated[int | None, _flag("N", "The zstd level. Default: 9.", min=1, max=19)] = None,
    threads: Annotated[int | None, _flag("N", "Default: one for each core.", min=1, max=64)] = None,
    no_index: Annotated[bool, typer.Option("--no-index", help="Build no search index.")] = False,
    no_robots_tags: Annotated[
        bool, typer.Option("--no-robots-tags", help="Also index pages that are marked noindex.")
    ] = False,
    skip_type: Annotated[
        list[str] | None, _flag("TYPE", "Leave out media such as video, pdf or 'image/*'. Repeatable.")
    ] = None,
    skip_larger: Annotated[int | None, _flag("SIZE", "Leave out media over this size.", parser=size)] = None,
    main: Annotated[str | None, _flag("PATH", "A folder's main page. Default: index.html.")] = None,
    base_url: Annotated[str | None, _flag("URL", "The address that a folder is a copy of.")] = None,
    follow_symlinks: Annotated[
        bool, typer.Option("--follow-symlinks", help="Also follow links that lead out of a folder.")
    ] = False,
    base: Annotated[Path | None, _flag("FILE", "For an executable: a viewer built on another OS.")] = None,
    app: Annotated[bool, typer.Option("--app", help="For an executable: add a desktop launcher.")] = False,
    as_json: options.JsonSummary = False,
    storage: options.Storage = None,
) -> None:
    """Pack a crawl, finished or not, or a folder, as a ZIM file or an executable."""
    flags = {name: value for name, value in locals().items() if name not in ("as_json", "storage")}
    from flowstone.client import archives
    from flowstone.settings import Settings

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
