"""Where extracted rows go. An output is a function of the rows and a `Target`, found by its name."""

import importlib.metadata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import cast

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.extract.outputs.target import Row, Target

__all__ = ["Output", "Row", "Target", "output_for"]

Output = Callable[[Iterable[Row], Target], None]

GROUP = "flowstone.outputs"

_BUILT_IN = {
    "jsonl": "target:write_jsonl",
    "json": "target:write_json",
    "csv": "target:write_csv",
    "sqlite": "sqlite:write_sqlite",
    "parquet": "parquet:write_parquet",
}
_EXTENSIONS = {"ndjson": "jsonl", "db": "sqlite", "sqlite3": "sqlite"}


def output_for(name: str | None, path: Path | None = None) -> Output:
    """By name, or else by the file's extension, or else JSON Lines. Only the one chosen is imported."""
    known = {point.name: point for point in importlib.metadata.entry_points(group=GROUP)}
    for own, where in _BUILT_IN.items():
        known[own] = importlib.metadata.EntryPoint(own, f"{__name__}.{where}", GROUP)
    extension = path.suffix.lower().removeprefix(".") if path else ""
    chosen = name or _EXTENSIONS.get(extension, extension) or "jsonl"
    if chosen not in known:
        fault = f"There is no format {name!r}" if name else f"No format goes by the extension of {path}"
        raise InputError(f"{fault}. Give --format one of: {', '.join(sorted(known))}.")
    try:
        return cast(Output, known[chosen].load())
    except Exception as error:
        raise FlowstoneError(
            f"The output {chosen!r} ({known[chosen].value}) does not load: {error}"
        ) from error
