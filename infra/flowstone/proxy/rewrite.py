"""Turns a client's request into the upstream's. It blocks, so the server calls it in a thread.

What a message becomes depends only on the options, on that message and on those before it. So it is the
same on every turn, and the provider's prompt cache keeps hitting.
"""

import json
import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from flowstone.compress import options as compressing
from flowstone.compress import tokens
from flowstone.compress.api import Compressed, Range, compress, retrieve
from flowstone.compress.originals import Originals
from flowstone.compress.router import route
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.proxy import responses
from flowstone.proxy.dialect import Call, Dialect, Text, Turn
from flowstone.proxy.recall import Cache, Note, Notes, key_of
from flowstone.proxy.splice import Json, Path, dumped, spliced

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

CACHED_CHARACTERS = 64_000_000
MAX_QUERY = 1000

_QUERY_KEYS = ("query", "q", "question", "prompt", "pattern", "search")
_NAME_KEYS = ("file_path", "path", "filename", "file", "url")

log = logging.getLogger(__name__)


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
        return retrieve(ref, lines=lines, chars=chars, search=search, originals=originals) or "Nothing found."
    except FlowstoneError as error:
        return f"Error: {error}"


def _range(written: object) -> Range | None:
    if not written:
        return None
    if not (match := _RANGE.fullmatch(str(written).strip())):
        raise InputError(f"{str(written)[:80]!r} is not a range. Write one such as 120-180.")
    first, dash, last = match.groups()
    return int(first), int(last) if last else None if dash else int(first)


@dataclass(frozen=True, slots=True)
class Options:
    min_chars: int = 2000
    user_text: bool = False
    lossless: bool = False
    keep: tuple[str, ...] = ()  # globs for the tools whose results stay whole


@dataclass(slots=True)
class Plan:
    """A request on its way upstream."""

    dialect: Dialect
    request: Json  # the client's
    tool: str
    body: str = ""
    entries: int = 0  # in the body's history
    refs: list[str] = field(default_factory=list)  # of the originals that this conversation may have
    shortened: list[Compressed] = field(default_factory=list)

    def call_key(self, call_id: str) -> str:
        # Some servers number calls from 0 in each turn, so the id alone does not tell a conversation.
        return key_of("call", call_id, len(self.refs), self.refs[-1:])


class Rewriter:
    def __init__(self, originals: Originals, options: Options) -> None:
        self._originals, self._options = originals, options
        self._notes = Notes(originals.bodies.storage)
        self._cache = Cache[Compressed | None](CACHED_CHARACTERS, lambda short: short.size if short else 0)

    def plan(self, dialect: Dialect, body: str) -> Plan | None:
        """None for a request that should go as it is."""
        request = json.loads(body)
        if not dialect.suits(request):
            return None
        tools = request.get("tools") or []
        plan = Plan(dialect, request, free_name(tools))
        previous = request.get("previous_response_id")
        note = self._notes.get(key_of("response", previous)) if previous else Note()
        plan.refs += note.refs
        entries = list(dialect.read(request))
        has_results = any(isinstance(entry, Text) and entry.call_id is not None for entry in entries)
        if not (tools or has_results or note.response_id or self._options.user_text):
            return None
        edits = self._shortened(plan, entries, note)
        # From the first turn on: tools open the cached prompt, so one added later would void all of it.
        tool = dialect.tool(plan.tool, DESCRIPTION, SCHEMA)
        edits |= {("tools", len(tools)): tool} if tools else {("tools",): [tool]}
        if note.response_id:
            edits["previous_response_id",] = note.response_id
        plan.body = spliced(body, edits)
        history = request[dialect.history]
        plan.entries = 0 if isinstance(history, str) else len(history)
        if note.unanswered:
            _append(plan, [responses.output(call.id, self._answer(plan, call)) for call in note.unanswered])
        return plan

    def follow_up(self, plan: Plan, turn: Turn, is_last: bool) -> None:
        """Makes `plan` the next round's request. In the last, the model cannot call the tool again."""
        _append(plan, turn.follow_up([self._answer(plan, call) for call in turn.ours]))
        if is_last:
            tools = plan.request.get("tools")
            plan.body = spliced(
                plan.body, {("tools",): tools} if tools else {("tool_choice",): plan.dialect.no_tool}
            )

    def remember(self, plan: Plan, turn: Turn) -> None:
        """Must end before the client hears that the turn is over."""
        try:
            if turn.ours and turn.theirs:
                self._notes.put(plan.call_key(turn.theirs[0]), Note(turn.ours))
            if (
                turn.last_id
                and plan.request.get("store") is not False
                and (plan.refs or turn.theirs or not turn.untouched)
            ):
                tools = {item["call_id"]: item.get("name", "") for item in turn.said if "call_id" in item}
                note = Note(turn.ours, turn.last_id, plan.refs, tools)
                self._notes.put(key_of("response", turn.first_id or turn.last_id), note)
        except Exception as error:
            log.warning("A note was not stored (%s), and will not outlast a restart.", type(error).__name__)

    def _shortened(self, plan: Plan, entries: list[Call | Text], note: Note) -> dict[Path, object]:
        edits: dict[Path, object] = {}
        calls = {call_id: Call(call_id, name, {}) for call_id, name in note.tools.items()}
        owed: dict[str | None, list[Call]] = {}
        question = ""
        for entry in entries:
            if isinstance(entry, Call):
                calls[entry.id] = entry
                owed[entry.id] = self._notes.get(plan.call_key(entry.id)).unanswered if plan.refs else []
                continue
            if entry.call_id is None:
                # No query: the last question was about something else, and the next may not count.
                text = self._text(plan, entry.text, "", "") if self._options.user_text else entry.text
                question = entry.text[-MAX_QUERY:]
            else:
                text = self._result(plan, entry.text, calls.get(entry.call_id, Call("", "", {})), question)
                for call in owed.pop(entry.call_id, ()):
                    text += f"\n\n[{plan.tool} {dumped(call.arguments)} gave:]\n{self._answer(plan, call)}"
            if text != entry.text:
                edits[entry.path] = text
        return edits

    def _result(self, plan: Plan, text: str, call: Call, question: str) -> str:
        if _is_retrieval(call) or any(fnmatchcase(call.name, glob) for glob in self._options.keep):
            return text
        query = " ".join([*_strings(call, _QUERY_KEYS), question]).strip()[: 2 * MAX_QUERY]
        return self._text(plan, text, query, next(iter(_strings(call, _NAME_KEYS)), ""))

    def _text(self, plan: Plan, text: str, query: str, name: str) -> str:
        if len(text) < self._options.min_chars:
            return text
        short = self._cache.get(key_of(text, query, name), lambda: self._compress(text, query, name))
        if not short:
            return text
        plan.refs.append(short.ref)
        plan.shortened.append(short)
        return short.text

    def _compress(self, text: str, query: str, name: str) -> Compressed | None:
        """A failure is cached like a success, so that a later turn does not change the message."""
        url = name if name.startswith(("http://", "https://")) else None
        try:
            short = compress(
                text, query, lossless=self._options.lossless, name=name, url=url, originals=self._originals
            )
        except Exception as error:
            log.warning("A text went whole, because compressing it failed (%s).", type(error).__name__)
            return None
        return None if short.text == text else short

    def _answer(self, plan: Plan, call: Call) -> str:
        return answer(call.arguments, plan.refs, self._originals)


def warm_up() -> None:
    """Loads the tokenizer and the compressors, which the first request would otherwise wait for."""
    tokens.count(route("Ready.", compressing.Options(), "")[0])


def _is_retrieval(call: Call) -> bool:
    """An original that the client fetched itself, through the MCP server or a shell, is wanted whole."""
    by_tool = call.name.endswith("retrieve") and "ref" in call.arguments
    return by_tool or "flowstone retrieve" in str(call.arguments.get("command") or call.arguments.get("cmd"))


def _strings(call: Call, keys: tuple[str, ...]) -> list[str]:
    return [value for key in keys if isinstance(value := call.arguments.get(key), str)]


def _append(plan: Plan, entries: list[Json]) -> None:
    key = plan.dialect.history
    if not plan.entries and isinstance(words := json.loads(plan.body)[key], str):
        entries = [{"role": "user", "content": words}, *entries]
        plan.body = spliced(plan.body, {(key,): entries})
    else:
        plan.body = spliced(plan.body, {(key, plan.entries + n): entry for n, entry in enumerate(entries)})
    plan.entries += len(entries)
