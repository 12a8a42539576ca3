"""What the SOURCE of `flowstone pack` names, and where its output may go. Nothing large is read yet."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from flowstone.archive.contents import Contents
from flowstone.archive.crawled import read_crawl
from flowstone.archive.folder import read_folder
from flowstone.archive.scratch import FileBodies, Overlay
from flowstone.cli.options import open_storage
from flowstone.client.preflight import default_output, require_writable
from flowstone.events.errors import InputError
from flowstone.events.facts import CrawlDeleted, CrawlStarted
from flowstone.materialize.lookup import find_crawl
from flowstone.materialize.reader import CrawlReader
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.zim.reader import Reader

_CRAWL_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class Source(NamedTuple):
    stem: str  # of the default output
    inputs: list[Path]
    # Takes a scratch folder and a number of cores. None for a ZIM file.
    read: Callable[[Path, int | None], tuple[Contents, BodyStore]] | None = None
    crawl_id: str | None = None


def find_source(
    name: str, storage: str | None, main: str | None, base_url: str | None, follow_symlinks: bool
) -> Source:
    path = Path(name)

    def read(scratch: Path, cores: int | None) -> tuple[Contents, BodyStore]:
        bodies, cores = FileBodies(scratch), cores or os.cpu_count() or 1
        return read_folder(
            path, bodies, main=main, base_url=base_url, follow_symlinks=follow_symlinks, processes=cores
        ), bodies

    if name != "last" and os.path.isdir(name):
        return Source(path.resolve().name or "site", [path], read)
    is_file = name != "last" and os.path.isfile(name)
    if not is_file and not _CRAWL_ID.fullmatch(name):
        cure = "`flowstone crawl` it first" if "://" in name else 'Name a folder, a crawl id or "last"'
        raise InputError(f"There is no folder or crawl {name!r}. {cure}.")
    if main or base_url or follow_symlinks:
        raise InputError(f"--main, --base-url and --follow-symlinks are for a folder, and {name} is none.")
    if is_file:
        with Reader(path):
            return Source(path.stem, [path])
    return _crawl(name, open_storage(storage))


def require_output(output: Path, inputs: list[Path]) -> None:
    real = Path(os.path.realpath(output))
    for each in inputs:
        if each.is_dir() and real.is_relative_to(each.resolve()):
            beside = each.resolve().parent / output.name
            raise InputError(
                f"{output} would be inside the input {each}. Write elsewhere, as with -o {beside}."
            )
        if each.is_file() and os.path.exists(output) and output.samefile(each):
            raise InputError(f"{output} is an input, and would be overwritten. Name another file with -o.")
    require_writable(output)


def _crawl(name: str, storage: Storage) -> Source:
    if name != "last" and CrawlReader(storage, name).events(CrawlDeleted):
        raise InputError(f"Crawl {name} was deleted, so it cannot be packed. Crawl the site again.")
    reader = CrawlReader(storage, find_crawl(storage, name))

    def read(scratch: Path, _: int | None) -> tuple[Contents, BodyStore]:
        bodies = Overlay(scratch, BodyStore(storage))
        return read_crawl(reader, bodies), bodies

    stem = next((default_output(each.url).stem for each in reader.events(CrawlStarted)), reader.crawl_id)
    inputs = [Path(storage.path(folder)) for folder in ("archives", "bodies") if storage.is_local]
    return Source(stem, inputs, read, reader.crawl_id)
