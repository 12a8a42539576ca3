"""OpenAI's Chat Completions API."""

from collections.abc import Iterator

from flowstone.proxy.dialect import Call, Dialect, Text, Turn, arguments_of, joined, texts
from flowstone.proxy.splice import Json

# Compatible servers add the last two, and want them back within a turn.
_WRITTEN = ("content", "refusal", "reasoning_content", "reasoning")
_DETAILS = "reasoning_details"


class ChatTurn(Turn):
    def __init__(self, tool: str) -> None:
        super().__init__(tool)
        self._earlier: Json = {}

    def begin(self, last: bool) -> None:
        super().begin(last)
        self._pieces: dict[str, list[str]] = {}
        self._calls: dict[int, tuple[Json, list[str]]] = {}
        self._spent: Json | None = None
        self._details: list[Json] = []

    def whole(self, reply: Json) -> Json:
        choice = reply["choices"][0]
        message = choice["message"]
        calls = message.get("tool_calls") or []
        self._stop(message, choice.get("finish_reason"))
        self._spent = reply.get("usage")
        if self.untouched:
            return reply
        for field in _WRITTEN:
            if message.get(field):
                self._earlier[field] = self._earlier.get(field, "") + message[field]
        if details := message.get(_DETAILS):
            self._earlier[_DETAILS] = [*self._earlier.get(_DETAILS, ()), *details]
        shown = _with_calls(message | self._earlier, [call for call in calls if not self._is_ours(call)])
        choice = choice | {"message": shown, "finish_reason": self._reason(choice)}
        return reply | {"choices": [choice], "usage": joined(self.usage, self._spent)}

    def event(self, event: Json) -> list[Json]:
        if "error" in event:
            self.again = False
            return [event]
        self.first_id = self.first_id or event.get("id", "")
        self._spent = event.get("usage") or self._spent
        choices = [self._choice(choice) for choice in event.get("choices") or ()]
        if self.untouched and None not in self.places.values():
            return [event]
        if not any(any(c["delta"].values()) or c["finish_reason"] for c in choices) and (
            self.again or not event.get("usage")
        ):
            return []
        shown = event | {"id": self.first_id, "choices": choices}
        if event.get("usage"):
            shown["usage"] = None if self.again else joined(self.usage, self._spent)
        return [shown]

    def follow_up(self, answers: list[str]) -> list[Json]:
        # Usage may come in several chunks, each with the round's total so far, so it is added only now.
        self.usage = joined(self.usage, self._spent)
        return self.said + [
            {"role": "tool", "tool_call_id": call.id, "content": answer}
            for call, answer in zip(self.ours, answers, strict=True)
        ]

    def final(self) -> list[Json]:
        said = (
            _with_calls(m, [call for call in m.get("tool_calls", ()) if not self._is_ours(call)])
            for m in self.said
        )
        return [message for message in said if message.get("content") or message.get("tool_calls")]

    def failure(self, error: Json) -> Json:
        return {"error": error}

    def _choice(self, choice: Json) -> Json:
        delta = choice.get("delta") or {}
        for field in _WRITTEN:
            if delta.get(field):
                self._pieces.setdefault(field, []).append(delta[field])
        for detail in delta.get(_DETAILS) or ():
            _add_detail(self._details, detail)
        shown = _with_calls(
            delta, [call for part in delta.get("tool_calls") or () for call in self._call(part)]
        )
        if self.rounds:
            shown.pop("role", None)
        if choice.get("finish_reason") and not self.stopped:
            calls = [
                call | {"function": call.get("function", {}) | {"arguments": "".join(pieces)}}
                for call, pieces in self._calls.values()
            ]
            written = {field: "".join(pieces) for field, pieces in self._pieces.items()}
            self._stop(
                {"role": "assistant", **written, _DETAILS: self._details, "tool_calls": calls},
                choice["finish_reason"],
            )
        return choice | {"delta": shown, "finish_reason": None if self.again else self._reason(choice)}

    def _call(self, part: Json) -> list[Json]:
        index = part.get("index", len(self._calls) - ("id" not in part))
        if index not in self._calls:
            self._calls[index] = ({key: value for key, value in part.items() if key != "index"}, [])
            shown = sum(place is not None for place in self.places.values())
            self.places[index] = None if self._is_ours(part) else shown
        self._calls[index][1].append((part.get("function") or {}).get("arguments") or "")
        return [] if self.places[index] is None else [part | {"index": self.places[index]}]

    def _is_ours(self, call: Json) -> bool:
        return (call.get("function") or {}).get("name") == self.tool

    def _stop(self, message: Json, reason: object) -> None:
        self.said = [{key: value for key, value in message.items() if value and key != "annotations"}]
        for call in message.get("tool_calls") or ():
            if self._is_ours(call):
                self.ours.append(Call(call["id"], self.tool, arguments_of(call["function"].get("arguments"))))
            else:
                self.theirs.append(call.get("id", ""))
        self.stop(reason in ("tool_calls", "stop"))

    def _reason(self, choice: Json) -> object:
        reason = choice.get("finish_reason")
        return "stop" if reason == "tool_calls" and not self.theirs else reason


def _add_detail(details: list[Json], piece: Json) -> None:
    """A stream sends a block of reasoning in pieces, under one index."""
    last = details[-1] if details else {}
    if (
        "data" in piece
        or not last
        or (last.get("type"), last.get("index")) != (piece.get("type"), piece.get("index"))
    ):
        details.append(dict(piece))
        return
    for name, value in piece.items():
        last[name] = (
            (last.get(name) or "") + (value or "") if name in ("text", "summary") else value or last.get(name)
        )


def _with_calls(message: Json, calls: list[Json]) -> Json:
    rest = {key: value for key, value in message.items() if key != "tool_calls"}
    return rest | {"tool_calls": calls} if calls else rest


class Chat(Dialect):
    turn = ChatTurn

    def suits(self, request: Json) -> bool:
        # Each of several choices would need rounds of its own, and `functions` may not stand beside `tools`.
        return super().suits(request) and request.get("n") in (None, 1) and not request.get("functions")

    def read(self, request: Json) -> Iterator[Call | Text]:
        for number, message in enumerate(request["messages"]):
            for call in message.get("tool_calls") or ():
                function = call.get("function") or call["custom"]
                yield Call(
                    call["id"],
                    function["name"],
                    arguments_of(function.get("arguments")) or {"input": function.get("input")},
                )
            if message.get("role") in ("user", "tool"):
                call_id = message.get("tool_call_id", "") if message["role"] == "tool" else None
                yield from texts(message.get("content"), ("messages", number, "content"), call_id)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", "function": function}
