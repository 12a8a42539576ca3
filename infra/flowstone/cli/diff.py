"""`diff`: what changed between two crawls, with no broker."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli import options
from flowstone.cli.text import say
from flowstone.storage.whole import whole_file

if TYPE_CHECKING:
    from flowstone.history.diff import Change

SIGNS = {"added": "+", "removed": "-", "changed": "~", "failed": "?"}


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help='A crawl id, "last" or "previous".')],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Likewise.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the changes as a JSON array.")] = False,
    storage: options.Storage = None,
) -> None:
    """List the pages and records that were added, removed or changed between two crawls."""
    from flowstone.history.diff import Change
    from flowstone.materialize.formats import visible, write_json

    with options.open_client(storage=storage) as client:
        found = client.diff(old, new)
    counts: Counter[tuple[str, str]] = Counter()
    try:
        with whole_file(None) as out:
            if as_json:
                write_json(Change._fields, found, out)
                return
            for change in found:
                counts[change.kind, change.change] += 1
                out.writelines(f"{visible(line)}\n".encode() for line in _lines(change))
    except BrokenPipeError:
        return  # the reader, such as `head`, has all that it wants
    for kind in ("page", "record"):
        shown = [how for how in SIGNS if how != "failed" or counts[kind, how]]
        say(f"{kind.title()}s: " + ", ".join(f"{counts[kind, how]:,} {how}" for how in shown) + ".")


def _lines(change: "Change") -> Iterator[str]:
    sign, old, new = SIGNS[change.change], change.old or {}, change.new or {}
    if change.kind == "page":
        yield f"{sign} page {change.url}"
        fields = [name for name in change.fields if name == "title"]
    else:
        values = None if change.fields else _shown(old or new)
        yield " ".join(filter(None, [sign, "record", change.site, change.rule, change.key, values]))
        fields = change.fields
    for name in fields:
        yield f"    {name}: {_shown(old.get(name))} -> {_shown(new.get(name))}"


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
