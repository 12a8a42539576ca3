"""The export formats. A new one is a writer and a row in `FORMATS`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from flowstone.events.errors import InputError
from flowstone.exchange.folders import write_folder, write_llms, write_markdown
from flowstone.exchange.stored import StoredCrawl
from flowstone.exchange.wacz import write_wacz
from flowstone.exchange.warc import write_warc


class Format(NamedTuple):
    write: Callable[[StoredCrawl, Path], int]  # returns how many `unit`s it wrote
    unit: str
    endings: tuple[str, ...]


FORMATS = {
    "warc": Format(write_warc, "response", (".warc", ".warc.gz")),
    "wacz": Format(write_wacz, "response", (".wacz",)),
    "folder": Format(write_folder, "file", ()),
    "markdown": Format(write_markdown, "page", (".md",)),
    "llms": Format(write_llms, "page", ()),
}


def format_for(target: Path, name: str | None) -> Format:
    known = ", ".join(FORMATS)
    if name is not None:
        if name not in FORMATS:
            raise InputError(f"--format {name} is not one of {known}.")
        return FORMATS[name]
    for each in FORMATS.values():
        if target.name.lower().endswith(each.endings):
            return each
    if target.suffix and not target.is_dir():
        raise InputError(f"The ending of {target} names no format. Add --format with one of {known}.")
    return FORMATS["folder"]
