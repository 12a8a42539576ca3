"""Recognizes a text, gives each part to its compressor, and ends the result with one marker. Pure.

The result is shorter than the text in both tokens and characters, or else it is the text.
"""

import logging
import re
from collections import Counter
from dataclasses import replace
from importlib import import_module
from typing import Protocol, cast

from flowstone.compress import folding, layout, sampling, tokens
from flowstone.compress.options import Options, Shrunk
from flowstone.events.errors import FlowstoneError

MODULES = {
    "json": "json",
    "html": "html.markup",
    "tests": "testruns",
    "search": "grep",
    "code": "code",
    "log": "logs",
    "prose": "prose",
}
KINDS = (*MODULES, "table", "paths", "diff", "mixed", "text")
REF_LENGTH = 16  # 64 bits: among a million originals, two share a ref with a chance of 1 in 37 million
MIN_SAVING = 0.1  # for which anything is changed
MARKER_TOKENS = 50  # set aside from a budget

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")

log = logging.getLogger(__name__)


class Compressor(Protocol):
    def recognizes(self, text: str, options: Options) -> bool: ...
    def shrink(self, text: str, options: Options) -> Shrunk | None: ...


def route(text: str, options: Options, ref: str, kind: str | None = None) -> tuple[str, str]:
    """The output and the text's kind. `ref` names the original; `kind` overrides recognition."""
    source = text.removeprefix("\ufeff")
    if not options.lossless:
        source = _COLOUR.sub("", source)
    budget = (
        options.budget
        if options.budget and not options.lossless and tokens.exceeds(text, options.budget)
        else None
    )
    shrunk, kind = _shrink(source, replace(options, budget=budget and max(budget - MARKER_TOKENS, 1)), kind)
    if shrunk:
        is_slight = len(shrunk.text) > len(source) * (1 - MIN_SAVING) and not (budget or options.lossless)
        shrunk = None if is_slight or (options.lossless and shrunk.omitted) else shrunk
    output = _marked(shrunk, ref) if shrunk else text
    if budget and tokens.exceeds(output, budget):
        output = _cut(shrunk or Shrunk(source, ""), ref, budget, options.query)
    is_shorter = len(output) < len(text) and tokens.exceeds(text, tokens.count(output))
    return output if is_shorter else text, kind


def _marked(shrunk: Shrunk, ref: str) -> str:
    missing = f"omitted {shrunk.omitted}" if shrunk.omitted else "reformatted, no value omitted"
    marker = (shrunk.comment or "{}").replace("{}", f"[{missing}; flowstone retrieve {ref[:REF_LENGTH]}]")
    return shrunk.text.rstrip("\r\n") + f"\n{marker}\n"


def _cut(shrunk: Shrunk, ref: str, budget: int, query: str | None) -> str:
    """The last resort. A budget too small for the marker gets the marker all the same."""
    omitted = ", and ".join(filter(None, [shrunk.omitted, "the middle, for the budget"]))
    room = budget - tokens.count(_marked(Shrunk("", omitted), ref)) - 2
    if room < MARKER_TOKENS // 5:
        return _marked(Shrunk("", "all"), ref).lstrip()
    return _marked(Shrunk(sampling.ends(shrunk.text, room, query), omitted), ref)


def _shrink(
    text: str, options: Options, kind: str | None = None, depth: int = 0
) -> tuple[Shrunk | None, str]:
    try:
        if kind is None and depth < 2 and (numbered := layout.unnumbered(text)):
            return _shrink_numbered(*numbered, options)
        # Only parsing tells JSON from a log that starts and ends with brackets.
        data = _compressor("json")
        if kind is None and data.recognizes(text, options) and (shrunk := data.shrink(text, options)):
            return shrunk, "json"
        kind = kind or _recognize(text, options, may_split=depth == 0)
        if kind == "mixed":
            return _shrink_parts(text, options), kind
        return _by_kind(text, options, kind), kind
    except FlowstoneError:
        raise  # a setting that is wrong, or an extra that is missing
    except Exception as error:
        # Whoever asked needs the text more than the saving. The message could quote a secret in it.
        log.warning("Left a text whole, since its compressor raised %s.", type(error).__name__)
        return None, kind or "text"


def _by_kind(text: str, options: Options, kind: str) -> Shrunk | None:
    if options.is_result and (kind == "code" or (kind == "html" and not options.url)):
        return None
    if kind in ("table", "paths"):
        lines = text.rstrip("\r\n").replace("\r\n", "\n").split("\n")
        if kind == "paths":
            return Shrunk("\n".join(folding.by_folders(lines)), "")
        return Shrunk("\n".join(folding.by_words(lines, layout.delimiter_of(text) or " ")), "")
    if kind == "text" and options.budget:
        kind = "prose"
    return _compressor(kind).shrink(text, options) if kind in MODULES else None


def _compressor(kind: str) -> Compressor:
    return cast(Compressor, import_module(f"flowstone.compress.{MODULES[kind]}"))


def _recognize(text: str, options: Options, may_split: bool) -> str:
    """From the strictest form to the loosest."""
    if _compressor("html").recognizes(text, options):
        return "html"
    if not layout.is_diff(text) and _compressor("tests").recognizes(text, options) and "```" not in text:
        return "tests"
    if may_split and (blocks := layout.fenced(text)):
        # A program may have a fence in a string.
        edges = [0, *(edge for block in blocks for edge in (block.start, block.end)), len(text)]
        outside = "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        if not layout.is_diff(outside) and not _compressor("code").recognizes(outside, options):
            return "mixed"
    if layout.is_diff(text):
        return "diff"
    if _compressor("search").recognizes(text, options):
        return "search"
    if _compressor("code").recognizes(text, options):
        return "code"
    if folding.is_paths(text):
        return "paths"
    if layout.is_table(text):
        return "table"
    is_log = _compressor("log").recognizes(text, options)
    parts = layout.embedded(text, runs=not is_log) if may_split else []
    if any(not is_log or (part.end - part.start) * 2 > len(text) for part in parts):
        return "mixed"
    return "log" if is_log else "prose" if layout.is_prose(text) else "text"


def _shrink_numbered(lines: list[str], first: int, options: Options) -> tuple[Shrunk | None, str]:
    shrunk, kind = _shrink("\n".join(lines) + "\n", replace(options, first_line=first), depth=2)
    # The numbers may be a column of ids, or the very lines to edit.
    if options.lossless or options.is_result or not (shrunk and (shrunk.omitted or kind == "json")):
        return None, kind
    if kind == "code":
        # A line that occurs twice cannot be placed for certain, so it goes without.
        times = Counter(lines)
        numbers = {line: f"{number}\t" for number, line in enumerate(lines, first) if times[line] == 1}
        shrunk = replace(
            shrunk, text="\n".join(numbers.get(line, "\t") + line for line in shrunk.text.split("\n"))
        )
    return shrunk, kind


def _shrink_parts(text: str, options: Options) -> Shrunk | None:
    out, omissions, line = [], [], options.first_line
    fenced = {
        text[part.start : part.end] for part in layout.fenced(text)
    }  # examples, to be copied as they are
    for piece, name in layout.pieces(text):
        shrunk = None
        if name is not None and len(piece) >= layout.MIN_PART and not (options.is_result and piece in fenced):
            share = options.budget and max(options.budget * len(piece) // len(text), 1)
            shrunk, _ = _shrink(piece, replace(options, budget=share, name=name, first_line=line), depth=1)
        if shrunk and len(shrunk.text) < len(piece):
            out.append(shrunk.text.rstrip("\r\n") + "\n" * piece.endswith("\n"))
            omissions.append(shrunk.omitted and f"{shrunk.omitted} (part at line {line})")
        else:
            out.append(piece)
        line += piece.count("\n")
    lossy = list(filter(None, omissions))
    omitted = "; ".join(lossy[:3]) + (f"; more in {len(lossy) - 3} other parts" if lossy[3:] else "")
    return Shrunk("".join(out), omitted) if omissions else None
