"""A scripted language model that speaks all three APIs on loopback, and a proxy in front of it."""

import asyncio
import contextlib
import hashlib
import json
import re
import threading

from aiohttp import web

from flowstone.proxy.server import Proxy

THOUGHT = {"type": "thinking", "thinking": "Let me think.", "signature": ""}  # a step that gets signed
PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}


def history(api, *results, question="Which rows stand out?", tool="look"):
    """A request in which the client's tool gave each of `results`, one a turn."""
    entries, schema = [{"role": "user", "content": question}], {"type": "object"}
    for number, result in enumerate(results):
        entries += exchange(api, f"call_{number}", result, tool)
    definition = {
        "messages": {"name": tool, "input_schema": schema},
        "chat": {"type": "function", "function": {"name": tool, "parameters": schema}},
        "responses": {"type": "function", "name": tool, "parameters": schema},
    }[api]
    request = {"model": "m", "tools": [definition], "input" if api == "responses" else "messages": entries}
    return request | ({"max_tokens": 9} if api == "messages" else {})


def exchange(api, call_id, result, tool="look"):
    call = _item(api, (call_id, tool, {}))
    if api == "responses":
        return [call, {"type": "function_call_output", "call_id": call_id, "output": result}]
    if api == "chat":
        return [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]
    block = {"type": "tool_result", "tool_use_id": call_id, "content": result}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [block]}]


def results(request):
    """Every tool result in a request, by its call's id."""
    found = {}
    for entry in request.get("messages") or request["input"]:
        for part in [entry, *(entry["content"] if isinstance(entry.get("content"), list) else ())]:
            if "output" in part:
                found[part.get("call_id") or part["id"]] = part["output"]
            elif call_id := part.get("tool_use_id") or part.get("tool_call_id"):
                found[call_id] = part["content"]
    return found


def _item(api, step):
    """A step is text, a call as (id, name, arguments), or a thinking block."""
    if isinstance(step, dict):
        return step
    if isinstance(step, str):
        content = [{"type": "output_text", "text": step, "annotations": []}]
        message = {"type": "message", "id": f"msg_{step}", "role": "assistant", "content": content}
        return message if api == "responses" else {"type": "text", "text": step}
    call_id, name, arguments = step
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "messages": {"type": "tool_use", "id": call_id, "name": name, "input": arguments},
        "chat": {"id": call_id, "type": "function", "function": function},
        "responses": {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, **function},
    }[api]


def _messages(items, reply_id, _):
    reason = "tool_use" if any("input" in item for item in items) else "end_turn"
    start = {"id": reply_id, "type": "message", "role": "assistant", "model": "m", "content": []}
    events = [
        {"type": "message_start", "message": start | {"usage": {"input_tokens": 10, "output_tokens": 1}}}
    ]
    for index, item in enumerate(items):
        fields = [field for field in ("text", "thinking", "signature") if field in item]
        deltas = [{"type": f"{field}_delta", field: item[field]} for field in fields]
        empty = dict.fromkeys(fields, "") or {"input": {}}
        if not fields:
            written = json.dumps(item["input"])
            deltas = [
                {"type": "input_json_delta", "partial_json": part} for part in (written[:5], written[5:])
            ]
        events.append({"type": "content_block_start", "index": index, "content_block": item | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}})
    whole = start | {
        "content": items,
        "stop_reason": reason,
        "usage": {"input_tokens": 10, "output_tokens": 5},
    }
    return whole, [*events, {"type": "message_stop"}]


def _chat(items, reply_id, _):
    text, calls = (
        "".join(item.get("text", "") for item in items),
        [item for item in items if "function" in item],
    )
    reason, usage = "tool_calls" if calls else "stop", {"prompt_tokens": 10, "completion_tokens": 5}
    deltas = [{"role": "assistant", "content": ""}, {"content": text}]
    for index, call in enumerate(calls):
        deltas.append(
            {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        )
        deltas.append(
            {"tool_calls": [{"index": index, "function": {"arguments": call["function"]["arguments"]}}]}
        )
    chunk = {"id": reply_id, "object": "chat.completion.chunk", "created": 1, "model": "m"}
    events = [
        chunk | {"choices": [{"index": 0, "delta": d, "finish_reason": None if d else reason}]}
        for d in [*deltas, {}]
    ]
    message = {"role": "assistant", "content": text or None} | ({"tool_calls": calls} if calls else {})
    whole = {
        "id": reply_id,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": usage,
    }
    return whole, [*events, chunk | {"choices": [], "usage": usage}, "[DONE]"]


def _responses(items, reply_id, request):
    start = {
        "id": reply_id,
        "object": "response",
        "status": "in_progress",
        "output": [],
        "tools": request.get("tools"),
    }
    events = [{"type": "response.created", "response": start}]
    for index, item in enumerate(items):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {"content": []} if "content" in item else {"arguments": ""}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        for part in item.get("content", ()):
            at["content_index"] = 0
            events.append({"type": "response.content_part.added", **at, "part": part | {"text": ""}})
            events.append({"type": "response.output_text.delta", **at, "delta": part["text"], "logprobs": []})
        if "arguments" in item:
            events.append(
                {"type": "response.function_call_arguments.delta", **at, "delta": item["arguments"]}
            )
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    whole = start | {
        "status": "completed",
        "output": items,
        "usage": {"input_tokens": 10, "output_tokens": 5},
    }
    events.append({"type": "response.completed", "response": whole})
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _binding(asked, end):
    before = re.sub(
        r', "cache_control": \{.*?\}', "", json.dumps([asked.get("tools"), asked["messages"][:end]])
    )
    return hashlib.sha256(before.encode()).hexdigest()


def frame(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


class Provider:
    """`script` holds each coming reply: a list of steps, or a handler. After it, the model says "Done."."""

    def __init__(self):
        self.script, self.bodies, self.seen, self.sent = [], [], [], []
        self._loop, self._stack = asyncio.new_event_loop(), contextlib.AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.url = self._run(self._listen())

    @property
    def requests(self):
        return [json.loads(body) for body in self.bodies]

    def proxy(self, rewriter, upstream=None):
        return self._run(self._stack.enter_async_context(Proxy(rewriter, upstream or self.url).listening(0)))

    def close(self):
        self._run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self):
        runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    def _fault(self, asked):
        """The rules in the SDKs' docs: a call has one result, and thinking is bound to all before it."""
        entries = asked.get("messages") or asked["input"]
        if isinstance(entries, str) or "previous_response_id" in asked:
            return None
        made = []
        for number, entry in enumerate(entries):
            parts = entry["content"] if isinstance(entry.get("content"), list) else []
            made += [part["id"] for part in parts if part.get("type") == "tool_use"]
            made += [call["id"] for call in entry.get("tool_calls") or ()]
            made += [entry["call_id"]] if entry.get("type", "").endswith("_call") else []
            for part in parts:
                if part.get("thinking") == THOUGHT["thinking"] and part["signature"] != _binding(
                    asked, number
                ):
                    return f"messages.{number}: the conversation has changed before this thinking block"
        return None if sorted(made) == sorted(results(asked)) else f"calls {made} lack their results"

    async def _handle(self, request):
        self.bodies.append(await request.content.read())
        self.seen.append(request)
        steps = self.script.pop(0) if self.script else ["Done."]
        if callable(steps):
            return await steps(request)
        api, asked = (
            next(api for api, path in PATHS.items() if request.path == path),
            json.loads(self.bodies[-1]),
        )
        if fault := self._fault(asked):
            return web.json_response(
                {"error": {"type": "invalid_request_error", "message": fault}}, status=400
            )
        steps = [step | {"signature": _binding(asked, None)} if step == THOUGHT else step for step in steps]
        write = {"messages": _messages, "chat": _chat, "responses": _responses}[api]
        whole, events = write([_item(api, step) for step in steps], f"reply_{len(self.bodies)}", asked)
        self.sent.append(b"".join(map(frame, events)) if asked.get("stream") else json.dumps(whole).encode())
        kind = "text/event-stream" if asked.get("stream") else "application/json"
        response = web.Response(body=self.sent[-1], content_type=kind, headers={"request-id": "r1"})
        response.enable_compression()
        return response
