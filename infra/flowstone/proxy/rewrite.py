"""Turns a client's request into the upstream's. It blocks, so the server calls it in a thread.

What a message becomes depends only on the options, on that message and on those before it. So it is the
same on every turn, and the provider's prompt cache keeps hitting.
"""

import json
import logging
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import groupby

from flowstone.compress import options as compressing
from flowstone.compress import tokens
from flowstone.compress.api import Compressed, compressed
from flowstone.compress.originals import Originals
from flowstone.compress.router import route
from flowstone.proxy import calls, responses, tool
from flowstone.proxy.dialect import Call, Dialect, Text, Turn, arguments_of, gist, is_models, is_signed
from flowstone.proxy.recall import Cache, Note, Notes, key_of
from flowstone.proxy.splice import Json, Path, Several, dumped, spliced

CACHED_CHARACTERS = 64_000_000
MAX_RETRIEVALS = 6  # rounds in one turn that are answered
MAX_ROUNDS = MAX_RETRIEVALS + 2  # after which the model has to end its turn
ENOUGH = "Error: that is enough retrieving for one turn. Go on with what you have."

_REMINDER = re.compile(r"<(system[-_]reminder|environment_\w+)>.*?(?:</\1>|$)", re.DOTALL)
_STREAMS = ("output", "stdout", "stderr")

log = logging.getLogger(__name__)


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
    added: list[str] = field(default_factory=list)  # what it has that the client's has not
    repeated: list[str] = field(default_factory=list)  # the bodies of the later rounds

    @property
    def history(self) -> list[Json]:
        """The client's. Responses takes a lone text in its place."""
        return entries if isinstance(entries := self.request[self.dialect.history], list) else []

    def turn_key(self, number: int, entries: list[Json]) -> str:
        """For the model's turn that starts at this entry of the client's history."""
        before = self.history[number - 1] if 0 < number <= len(self.history) else {}
        read = self.dialect.read({self.dialect.history: [before]})
        asked = [each.call_id or each.text for each in read if isinstance(each, Text)]
        return key_of("turn", number, self.refs[:1], asked, gist(entries, self.tool))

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
        plan = Plan(dialect, request, tool.free_name(tools))
        previous = request.get("previous_response_id")
        note = self._notes.get(key_of("response", previous)) if previous else Note()
        plan.refs += note.refs
        entries = list(dialect.read(request))
        has_results = any(isinstance(entry, Text) and entry.call_id is not None for entry in entries)
        if not (tools or has_results or note.response_id or self._options.user_text):
            return None
        edits = self._shortened(plan, entries, note)
        plan.entries = len(plan.history)
        edits |= self._restored(plan)
        # From the first turn on: tools open the cached prompt, so one added later would void all of it.
        ours = dialect.tool(plan.tool, tool.DESCRIPTION, tool.SCHEMA)
        edits |= {("tools", len(tools)): ours} if tools else {("tools",): [ours]}
        plan.added.append(dumped(ours))
        if note.response_id:
            edits["previous_response_id",] = note.response_id
        plan.body = spliced(body, edits)
        if note.unanswered:
            _append(plan, [responses.output(call.id, self._answer(plan, call)) for call in note.unanswered])
        return plan

    def follow_up(self, plan: Plan, turn: Turn) -> None:
        """Makes `plan` the next round's request. The tools stay the same, since thinking is bound to them."""
        is_answered = turn.rounds <= MAX_RETRIEVALS
        entries = turn.follow_up([self._answer(plan, call) if is_answered else ENOUGH for call in turn.ours])
        turn.hidden += entries
        _append(plan, entries)
        changes = {name: value for name, value in turn.carried.items() if not plan.request.get(name)}
        if isinstance(given := plan.request.get("container"), dict) and turn.carried:
            changes["container"] = given | {"id": turn.carried["container"]}
        if turn.rounds == MAX_ROUNDS:
            changes["tool_choice"] = plan.dialect.no_tool
        plan.body = spliced(plan.body, {(name,): value for name, value in changes.items()})
        plan.repeated.append(plan.body)

    def remember(self, plan: Plan, turn: Turn) -> None:
        """Must end before the client hears that the turn is over."""
        try:
            if turn.ours and turn.theirs:
                self._notes.put(plan.call_key(turn.theirs[0]), Note(turn.ours))
            if plan.refs:
                whole = turn.hidden + turn.final()
                key = plan.turn_key(len(plan.history), whole)
                if turn.hidden or self._notes.get(key).rounds:  # A second try may have needed none.
                    self._notes.put(key, Note(rounds=whole if turn.hidden else []))
            if (
                turn.last_id
                and plan.request.get("store") is not False
                and (plan.refs or turn.theirs or not turn.untouched)
            ):
                made = [each for each in plan.dialect.read({"input": turn.said}) if isinstance(each, Call)]
                note = Note(turn.ours, response_id=turn.last_id, refs=plan.refs, calls=made)
                self._notes.put(key_of("response", turn.first_id or turn.last_id), note)
        except Exception as error:
            log.warning("A note was not stored (%s), and will not outlast a restart.", type(error).__name__)

    def _restored(self, plan: Plan) -> dict[Path, object]:
        """Puts each turn back as the provider saw it, with what was retrieved in it."""
        edits: dict[Path, object] = {}
        for is_turn, group in groupby(enumerate(plan.history), lambda pair: is_models(pair[1])):
            numbers, shown = zip(*group, strict=True)
            if not (is_turn and plan.refs):
                continue
            if rounds := self._notes.get(plan.turn_key(numbers[0], list(shown))).rounds:
                edits |= {(plan.dialect.history, number): Several() for number in numbers}
                edits[plan.dialect.history, numbers[0]] = Several(_with_breakpoint(rounds, shown[-1]))
                plan.entries += len(rounds) - len(numbers)
                plan.added += (dumped(entry) for entry in rounds if not is_models(entry))
        return edits

    def _shortened(self, plan: Plan, entries: list[Call | Text], note: Note) -> dict[Path, object]:
        edits: dict[Path, object] = {}
        made = {call.id: call for call in note.calls}
        owed: dict[str | None, list[Call]] = {}
        signed = max((number for number, entry in enumerate(plan.history) if is_signed(entry)), default=-1)
        asked: dict[Path, str] = {}
        for entry in entries:
            if isinstance(entry, Call):
                made[entry.id] = entry
                owed[entry.id] = self._notes.get(plan.call_key(entry.id)).unanswered if plan.refs else []
                continue
            # What stands before signed thinking has to stay as it was sent, whatever may be called now.
            is_fixed = isinstance(number := entry.path[1:2] and entry.path[1], int) and number < signed
            may_cut = is_fixed or plan.dialect.may_retrieve(plan.request)
            if entry.call_id is None:
                options = compressing.Options(is_result=True, lossless=self._options.lossless)
                text = self._text(plan, entry, options, may_cut) if self._options.user_text else entry.text
                asked = {path: words for path, words in asked.items() if path[:2] == entry.path[:2]}
                asked[entry.path] = _REMINDER.sub("", entry.text)
            else:
                call = made.get(entry.call_id, Call("", "", {}))
                text = self._result(
                    plan, entry, call, " ".join(asked.values()).strip()[-calls.MAX_QUERY :], may_cut
                )
                for ours in owed.pop(entry.call_id, ()):
                    given = self._answer(plan, ours)
                    text += f"\n\n[{plan.tool} {dumped(ours.arguments)} gave:]\n{given}"
                    plan.added.append(given)
            if text != entry.text:
                edits[entry.path] = text
        return edits

    def _result(self, plan: Plan, entry: Text, call: Call, question: str, may_cut: bool) -> str:
        if len(entry.text) < self._options.min_chars or any(
            fnmatchcase(call.name, glob) for glob in self._options.keep
        ):
            return entry.text
        options = calls.options_for(call, question, plan.refs, self._options.lossless)
        if options is None:
            return entry.text
        wrapper = arguments_of(entry.text) if entry.text.startswith("{") else {}
        if not (streams := [name for name in _STREAMS if isinstance(wrapper.get(name), str)]):
            return self._text(plan, entry, options, may_cut)
        # A shell tool's answer keeps its form, with what the command printed shortened inside it.
        inner = {
            name: self._text(plan, Text((), wrapper[name], call.id), options, may_cut) for name in streams
        }
        return spliced(entry.text, {(name,): text for name, text in inner.items() if text != wrapper[name]})

    def _text(self, plan: Plan, entry: Text, options: compressing.Options, may_cut: bool) -> str:
        text = entry.text
        if len(text) < self._options.min_chars:
            return text
        short = self._cache.get(key_of(text, repr(options)), lambda: self._compress(text, options))
        if not short or self._notes.get(key := key_of("whole", entry.call_id, short.ref)).is_whole:
            return text
        if not may_cut:
            self._notes.put(key, Note(is_whole=True))
            return text
        plan.refs.append(short.ref)
        plan.shortened.append(short)
        return short.text

    def _compress(self, text: str, options: compressing.Options) -> Compressed | None:
        """A failure is cached like a success, so that a later turn does not change the message."""
        try:
            short = compressed(text, options, self._originals)
        except Exception as error:
            log.warning("A text went whole, because compressing it failed (%s).", type(error).__name__)
            return None
        return None if short.text == text else short

    def _answer(self, plan: Plan, call: Call) -> str:
        return tool.answer(call.arguments, plan.refs, self._originals)


def _with_breakpoint(rounds: list[Json], shown: Json) -> list[Json]:
    """The client's mark for the prompt cache, if it is at the end of its turn."""
    content, last = shown.get("content"), rounds[-1].get("content")
    if not (
        isinstance(content, list) and content and "cache_control" in content[-1] and isinstance(last, list)
    ):
        return rounds
    marked = last[-1] | {"cache_control": content[-1]["cache_control"]}
    return [*rounds[:-1], rounds[-1] | {"content": [*last[:-1], marked]}]


def warm_up() -> None:
    """Loads the tokenizer and the compressors, which the first request would otherwise wait for."""
    tokens.count(route("Ready.", compressing.Options(), "")[0])


def _append(plan: Plan, entries: list[Json]) -> None:
    key = plan.dialect.history
    if not plan.entries and isinstance(words := json.loads(plan.body)[key], str):
        entries = [{"role": "user", "content": words}, *entries]
        plan.body = spliced(plan.body, {(key,): entries})
    else:
        plan.body = spliced(plan.body, {(key, plan.entries + n): entry for n, entry in enumerate(entries)})
    plan.entries += len(entries)
