"""OpenAI's Responses API."""

from collections.abc import Iterator

from flowstone.proxy.dialect import Call, Dialect, Text, Turn, arguments_of, is_for_code, joined, texts
from flowstone.proxy.splice import Json

_OPENINGS = ("response.created", "response.queued", "response.in_progress")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_CLIENT_CALLS = (
    *("function_call", "custom_tool_call", "computer_call", "local_shell_call", "shell_call"),
    *("apply_patch_call", "mcp_approval_request"),
)


def output(call_id: str, answer: str) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": answer}


class ResponsesTurn(Turn):
    def __init__(self, tool: str) -> None:
        super().__init__(tool)
        self._shown: list[Json] = []
        self._opened = 0
        self._sequence = -1

    def whole(self, reply: Json) -> Json:
        self.last_id = reply.get("id", "")
        self.said = reply.get("output") or self.said  # some servers name the items only as they stream
        for item in self.said:
            if self._is_ours(item):
                self.ours.append(Call(item["call_id"], self.tool, arguments_of(item.get("arguments"))))
                continue
            self._shown.append(item)
            if item.get("type") in _CLIENT_CALLS:
                self.theirs.append(item.get("call_id", ""))
        self.stop(reply.get("status", "completed") == "completed")
        self.usage = joined(self.usage, reply.get("usage"))
        reply = self._without_tool(reply)
        if self.untouched:
            return reply
        return reply | {"id": self.first_id or self.last_id, "output": self._shown, "usage": self.usage}

    def event(self, event: Json) -> list[Json]:
        kind = event.get("type")
        changes: Json = {}
        if kind in _OPENINGS:
            if self.rounds:
                return []
            self.first_id = event["response"].get("id", "")
            changes["response"] = self._without_tool(event["response"])
        elif kind in _ENDINGS:
            changes["response"] = self.whole(event["response"])
            if self.again:
                return []
        elif (index := event.get("output_index")) is not None:
            if index not in self.places:
                self.places[index] = None if self._is_ours(event.get("item", {})) else self._opened
                self._opened += self.places[index] is not None
            if kind == "response.output_item.done":
                self.said.append(event["item"])
            if self.places[index] is None:
                return []
            changes["output_index"] = self.places[index]
        if "sequence_number" in event:
            self._sequence = self._sequence + 1 if self._sequence >= 0 else event["sequence_number"]
            changes["sequence_number"] = self._sequence
        return [event if all(event[key] == value for key, value in changes.items()) else event | changes]

    def follow_up(self, answers: list[str]) -> list[Json]:
        return self.said + [output(call.id, answer) for call, answer in zip(self.ours, answers, strict=True)]

    def final(self) -> list[Json]:
        return [item for item in self.said if not self._is_ours(item)]

    def failure(self, error: Json) -> Json:
        return error | {"type": "error", "sequence_number": self._sequence + 1, "error": error}

    def _is_ours(self, item: Json) -> bool:
        return item.get("type") == "function_call" and item.get("name") == self.tool

    def _without_tool(self, response: Json) -> Json:
        """A response repeats the request's tools."""
        if not response.get("tools"):
            return response
        return response | {"tools": [tool for tool in response["tools"] if tool.get("name") != self.tool]}


class Responses(Dialect):
    history = "input"
    turn = ResponsesTurn

    def suits(self, request: Json) -> bool:
        # With any of these, the client reads the output or keeps its tools where the proxy cannot see.
        elsewhere = any(request.get(key) for key in ("background", "conversation", "prompt"))
        return isinstance(request.get("input"), str | list) and not elsewhere

    def read(self, request: Json) -> Iterator[Call | Text]:
        if isinstance(request["input"], str):
            yield Text(("input",), request["input"])
            return
        for number, item in enumerate(request["input"]):
            kind, path = item.get("type"), ("input", number, "output")
            if kind in ("function_call", "custom_tool_call", "shell_call", "local_shell_call"):
                given = (
                    item.get("action") or arguments_of(item.get("arguments")) or {"input": item.get("input")}
                )
                yield Call(item["call_id"], item.get("name", "shell"), given, is_for_code(item))
            elif kind == "shell_call_output" and not is_for_code(item):
                for place, result in enumerate(item["output"]):
                    for stream in ("stdout", "stderr"):
                        yield from texts(result.get(stream), (*path, place, stream), item["call_id"])
            elif kind in ("function_call_output", "custom_tool_call_output", "local_shell_call_output"):
                if not is_for_code(item):
                    yield from texts(item.get("output"), path, item.get("call_id") or item["id"])
            elif item.get("role") == "user":
                yield from texts(item.get("content"), ("input", number, "content"))

    def tool(self, name: str, description: str, schema: Json) -> Json:
        # Strict, the default here, would make every argument required.
        return {
            "type": "function",
            "name": name,
            "description": description,
            "parameters": schema,
            "strict": False,
        }
