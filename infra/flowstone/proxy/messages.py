"""Anthropic's Messages API."""

from collections.abc import Iterator

from flowstone.proxy.dialect import Call, Dialect, Text, Turn, arguments_of, is_for_code, joined, texts
from flowstone.proxy.splice import Json


class MessagesTurn(Turn):
    def __init__(self, tool: str) -> None:
        super().__init__(tool)
        self._shown: list[Json] = []
        self._deltas: list[Json] = []
        self._spent: Json = {}
        self._container: Json = {}

    def whole(self, reply: Json) -> Json:
        self.said = reply["content"]
        for block in self.said:
            self._open(block)
            self._close(block)
        self._stop(reply, reply.get("usage"))
        if self.untouched:
            return reply
        return reply | {
            "content": self._shown,
            "stop_reason": self._reason(reply),
            "usage": self.usage,
            **self._container,
        }

    def event(self, event: Json) -> list[Json]:
        match event.get("type"):
            case "message_start":
                self._spent = event["message"].get("usage") or {}
                self._keep_container(event["message"])
                return [] if self.rounds else [event]
            case "content_block_start" | "content_block_delta" | "content_block_stop":
                return self._block_event(event)
            case "message_delta":
                counts = {key: n for key, n in (event.get("usage") or {}).items() if n is not None}
                self._stop(event["delta"], self._spent | counts)
                if not self.untouched:
                    delta = event["delta"] | self._container | {"stop_reason": self._reason(event["delta"])}
                    event = event | {"delta": delta, "usage": self.usage}
            case "error":
                self.again = False
        return [] if self.again else [event]

    def follow_up(self, answers: list[str]) -> list[Json]:
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": answer}
            for call, answer in zip(self.ours, answers, strict=True)
        ]
        # The API writes empty text blocks, but takes none.
        said = [block for block in self.said if block.get("text") != ""]
        return [{"role": "assistant", "content": said}, {"role": "user", "content": results}]

    def final(self) -> list[Json]:
        said = [block for block in self.said if block.get("text") != "" and not self._is_ours(block)]
        return [{"role": "assistant", "content": said}] if said else []

    def failure(self, error: Json) -> Json:
        return {"type": "error", "error": error}

    def _block_event(self, event: Json) -> list[Json]:
        index = event["index"]
        if event["type"] == "content_block_start":
            self.said.append(dict(event["content_block"]))
            self.places[index] = self._open(self.said[-1])
            self._deltas = []
        elif event["type"] == "content_block_delta":
            self._deltas.append(event["delta"])
        else:
            _fill(self.said[-1], self._deltas)
            self._close(self.said[-1])
        place = self.places[index]
        return [] if place is None else [event if place == index else event | {"index": place}]

    def _is_ours(self, block: Json) -> bool:
        return block["type"] == "tool_use" and bool(block["name"] == self.tool)

    def _open(self, block: Json) -> int | None:
        if self._is_ours(block):
            return None
        self._shown.append(block)
        return len(self._shown) - 1

    def _close(self, block: Json) -> None:
        if self._is_ours(block):
            self.ours.append(Call(block["id"], self.tool, arguments_of(block.get("input"))))
        elif block["type"] == "tool_use":
            self.theirs.append(block["id"])

    def _stop(self, ending: Json, usage: Json | None) -> None:
        self.stop(ending.get("stop_reason") == "tool_use")
        self.usage = joined(self.usage, usage)
        self._keep_container(ending)

    def _keep_container(self, reply: Json) -> None:
        if container := reply.get("container"):
            self._container, self.carried = {"container": container}, {"container": container["id"]}

    def _reason(self, ending: Json) -> object:
        reason = ending.get("stop_reason")
        return "end_turn" if reason == "tool_use" and not self.theirs else reason


def _fill(block: Json, deltas: list[Json]) -> None:
    for field in ("text", "thinking", "signature", "content"):
        if pieces := [delta[field] for delta in deltas if delta.get(field)]:
            block[field] = (block.get(field) or "") + "".join(pieces)
    if citations := [delta["citation"] for delta in deltas if "citation" in delta]:
        block["citations"] = citations
    if written := "".join(delta.get("partial_json", "") for delta in deltas):
        block["input"] = arguments_of(written)


class Messages(Dialect):
    no_tool = {"type": "none"}
    turn = MessagesTurn

    def read(self, request: Json) -> Iterator[Call | Text]:
        for number, message in enumerate(request["messages"]):
            content, path = message.get("content"), ("messages", number, "content")
            has_results = False
            for place, block in enumerate(content if isinstance(content, list) else ()):
                if block.get("type") == "tool_use":
                    yield Call(
                        block["id"], block["name"], arguments_of(block.get("input")), is_for_code(block)
                    )
                elif block.get("type") == "tool_result":
                    has_results = True
                    yield from texts(block.get("content"), (*path, place, "content"), block["tool_use_id"])
            # Text beside results is the client's reminder to the model, and no question of the user's.
            if message.get("role") == "user" and not has_results:
                yield from texts(content, path)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}
