"""Packs and exports what is stored. Nothing here needs a broker, or adds to the storage."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from flowstone.client.preflight import default_output, require_writable
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.facts import CrawlDeleted, CrawlStarted
from flowstone.settings import Settings

if TYPE_CHECKING:
    from flowstone.archive.repack import Outcome
    from flowstone.materialize.reader import CrawlReader
    from flowstone.storage.files import Storage

File = str | os.PathLike[str]

_CRAWL_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class Packed(NamedTuple):
    path: Path
    files: list[Path]  # `path`, and any launchers
    crawl_id: str | None
    outcome: "Outcome | None"  # None for a ZIM file, which goes in as it is


class Exported(NamedTuple):
    crawl_id: str
    written: int
    unit: str  # of `written`: "response", "file" or "page"
    left_out: list[str]  # URLs whose bodies are no longer stored


def pack(
    settings: Settings,
    source: File = "last",
    output: File | None = None,
    *,
    format: str = "zim",
    title: str | None = None,
    description: str | None = None,
    language: str | None = None,
    icon: File | None = None,
    level: int | None = None,
    threads: int | None = None,
    no_index: bool = False,
    no_robots_tags: bool = False,
    skip_type: str | Sequence[str] | None = None,
    skip_larger: int | None = None,
    main: str | None = None,
    base_url: str | None = None,
    follow_symlinks: bool = False,
    base: File | None = None,
    app: bool = False,
) -> Packed:
    """Writes a crawl, finished or not, or a folder, as a ZIM file or an executable."""
    from flowstone.archive.contents import Label
    from flowstone.archive.crawled import read_crawl
    from flowstone.archive.folder import read_folder
    from flowstone.archive.metadata import (
        MAX_DESCRIPTION,
        MAX_TITLE,
        checked_icon,
        checked_languages,
        checked_text,
    )
    from flowstone.archive.repack import Omissions, Recipe, repack, type_globs
    from flowstone.archive.scratch import FileBodies, Overlay
    from flowstone.storage.bodies import BodyStore
    from flowstone.viewer import executable
    from flowstone.zim.reader import Reader

    for flag, number, most in (("--level", level, 19), ("--threads", threads, 64)):
        if number is not None and not 1 <= number <= most:
            raise InputError(f"{flag} {number} is not from 1 to {most}.")
    label = Label(
        checked_text(title, "--title", MAX_TITLE),
        checked_text(description, "--description", MAX_DESCRIPTION),
        checked_languages(language),
        checked_icon(Path(icon)) if icon else b"",
    )
    globs = type_globs([skip_type] if isinstance(skip_type, str) else skip_type or ())
    recipe = Recipe(label, Omissions(globs, skip_larger), no_index, no_robots_tags, level, threads)
    viewer = Path(base) if base else None
    if is_executable := format == "executable":
        executable.check(viewer)
    elif format != "zim":
        raise InputError(f"--format {format} is not one of zim, executable.")
    elif base or app:
        raise InputError("--base and --app are for an executable. Add --format executable.")

    name, path, crawl = os.fspath(source), Path(source), None
    is_folder, is_zim = (source != "last" and is_kind(name) for is_kind in (os.path.isdir, os.path.isfile))
    if not (is_folder or is_zim or _CRAWL_ID.fullmatch(name)):
        cure = "`flowstone crawl` it first" if "://" in name else 'Name a folder, a crawl id or "last"'
        raise InputError(f"There is no folder or crawl {name!r}. {cure}.")
    if not is_folder and (main or base_url or follow_symlinks):
        raise InputError(f"--main, --base-url and --follow-symlinks are for a folder, and {name} is none.")
    if is_folder:
        stem, inputs = path.resolve().name or "site", [path]
    elif is_zim:
        with Reader(path):
            stem, inputs = path.stem, [path]
        if not is_executable:
            raise InputError(f"{name} is a ZIM file already. Add --format executable to make it open itself.")
        if recipe != Recipe():
            raise InputError(
                f"{name} goes in as it is. To change it, `flowstone import` it, then pack that crawl."
            )
    else:
        crawl = _reader(storage := settings.files(), name, "packed")
        stem = next((default_output(each.url).stem for each in crawl.events(CrawlStarted)), crawl.crawl_id)
        inputs = [Path(storage.path(folder)) for folder in ("archives", "bodies") if storage.is_local]
    target = Path(output or (executable.default_name(stem, viewer) if is_executable else f"{stem}.zim"))
    _require_apart(target, [*inputs, *(Path(file) for file in (icon, base) if file)])
    require_writable(target)

    try:
        # Beside the output, since the system's temporary folder may be small, or held in memory.
        with tempfile.TemporaryDirectory(prefix=".flowstone-", dir=target.parent) as folder:
            scratch, outcome = Path(folder).absolute(), None
            archive = path if is_zim else scratch / "archive.zim" if is_executable else target
            if crawl:
                bodies = Overlay(scratch, BodyStore(storage))
                outcome = repack(read_crawl(crawl, bodies), bodies, archive, recipe)
            elif is_folder:
                lent, cores = FileBodies(scratch), threads or os.cpu_count() or 1
                contents = read_folder(
                    path, lent, main=main, base_url=base_url, follow_symlinks=follow_symlinks, processes=cores
                )
                outcome = repack(contents, lent, archive, recipe)
            files = executable.build(archive, target, base=viewer, app=app) if is_executable else [target]
    except OSError as error:
        raise FlowstoneError(f"Cannot write {target}: {error.strerror}.") from None
    return Packed(target, files, crawl.crawl_id if crawl else None, outcome)


def export(settings: Settings, crawl: str, output: File, format: str | None = None) -> Exported:
    """Writes a finished crawl as warc, wacz, folder, markdown or llms: by default as `output` ends."""
    from flowstone.exchange.formats import format_for
    from flowstone.exchange.stored import StoredCrawl
    from flowstone.storage.bodies import BodyStore

    chosen = format_for(target := Path(output), format)
    reader = _reader(storage := settings.files(), crawl, "exported")
    fetched, derivation = reader.fetched(), reader.shown()
    if fetched is None or not reader.is_complete(fetched, derivation):
        raise InputError(f"Crawl {reader.crawl_id} has not finished. Let it end, or resume it, then export.")
    stored = StoredCrawl(reader, BodyStore(storage), derivation, fetched.urls)
    try:
        return Exported(reader.crawl_id, chosen.write(stored, target), chosen.unit, sorted(stored.gaps))
    except OSError as error:
        raise FlowstoneError(f"Cannot write {target}: {error.strerror}.") from None


def _reader(storage: "Storage", crawl: str, done: str) -> "CrawlReader":
    from flowstone.materialize.lookup import find_crawl
    from flowstone.materialize.reader import CrawlReader

    if crawl != "last" and _CRAWL_ID.fullmatch(crawl) and CrawlReader(storage, crawl).events(CrawlDeleted):
        raise InputError(f"Crawl {crawl} was deleted, so it cannot be {done}. Crawl the site again.")
    return CrawlReader(storage, find_crawl(storage, crawl))


def _require_apart(output: Path, inputs: list[Path]) -> None:
    real = Path(os.path.realpath(output))
    for each in inputs:
        if each.is_dir() and real.is_relative_to(each.resolve()):
            beside = each.resolve().parent / output.name
            raise InputError(
                f"{output} would be inside the input {each}. Write elsewhere, as with -o {beside}."
            )
        if each.is_file() and os.path.exists(output) and output.samefile(each):
            raise InputError(f"{output} is an input, and would be overwritten. Name another file with -o.")
