"""The tool with which the model gets an original back."""

import re
from collections.abc import Collection

from flowstone.compress.api import Range, retrieve
from flowstone.compress.originals import Originals
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.proxy.splice import Json

MAX_ANSWER = 60_000  # characters

# These are part of every cached prompt: a change of wording costs each conversation one cache miss.
NAME = "flowstone_retrieve"
DESCRIPTION = (
    "Long texts in this conversation may be shortened, and then end in a marker with "
    "`flowstone retrieve REF`. This tool gives the exact original: all of it, or the part that one of lines, "
    "chars and search picks. Use it in place of that command, before you quote or edit an omitted part, "
    "and with no other tool in the same message."
)
SCHEMA = {
    "type": "object",
    "properties": {
        "ref": {"type": "string", "description": "The REF in the marker."},
        "lines": {"type": "string", "description": "A range of lines, from 1, such as 120-180."},
        "chars": {"type": "string", "description": "A range of characters, such as 1-4000."},
        "search": {"type": "string", "description": "Gives the numbered lines that have this text."},
    },
    "required": ["ref"],
}

_RANGE = re.compile(r"\[?(\d{1,12})\s*(?:([-:,])\s*(\d{1,12})?)?\]?")


def free_name(tools: list[Json]) -> str:
    taken = {(tool.get("function") or tool.get("custom") or tool).get("name") for tool in tools}
    names = (NAME, *(f"{NAME}_{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in names if name not in taken)


def answer(arguments: Json, refs: Collection[str], originals: Originals) -> str:
    """A mistake is explained to the model, which can try again."""
    ref = str(arguments.get("ref", "")).strip().lower()
    if ref not in refs:
        return f"Error: no text in this conversation was shortened under the ref {ref[:80]!r}."
    try:
        lines, chars = _range(arguments.get("lines")), _range(arguments.get("chars"))
        search = str(arguments.get("search") or "") or None
        text = retrieve(ref, lines=lines, chars=chars, search=search, originals=originals)
    except FlowstoneError as error:
        return f"Error: {error}"
    if len(text) <= MAX_ANSWER:
        return text or "Nothing found."
    start = chars[0] if chars else 1
    rest = "fewer lines" if lines or search else f"chars {start + MAX_ANSWER}-{start + len(text) - 1}"
    return f"{text[:MAX_ANSWER]}\n[{len(text) - MAX_ANSWER:,} more characters: ask for {rest}, or search]"


def _range(written: object) -> Range | None:
    if not written:
        return None
    if not (match := _RANGE.fullmatch(str(written).strip())):
        raise InputError(f"{str(written)[:80]!r} is not a range. Write one such as 120-180.")
    first, dash, last = match.groups()
    return int(first), int(last) if last else None if dash else int(first)
