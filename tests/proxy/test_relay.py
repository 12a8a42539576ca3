"""What crosses the proxy, byte for byte."""

import asyncio
import contextlib
import gzip
import http.client
import json
import logging
import socket
import threading
import zlib

import pytest
import zstandard
from aiohttp import web
from tests.support.command import eventually
from tests.support.provider import PATHS, frame, history, results
from typer.testing import CliRunner

from flowstone.cli.main import build
from flowstone.compress import tokens
from flowstone.events.errors import InputError
from flowstone.proxy import rewrite, wire
from flowstone.proxy.recall import ENTRY, Cache
from flowstone.proxy.splice import spliced

every_api = pytest.mark.parametrize("api", PATHS)


def send(url, path, body, headers=(), method="POST"):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    connection.request(method, path, body, {"Connection": "close", **dict(headers)})
    response = connection.getresponse()
    response.connection = connection
    return response


def replying(**response):
    async def handler(_):
        return web.Response(**response)

    return handler


@every_api
def test_earlier_bytes_are_the_same_on_later_turns_and_after_a_restart(api, start, provider, rows):
    later = history(api, rows, rows.replace("ok", "fine"))
    later["input" if api == "responses" else "messages"].append({"role": "user", "content": "And id 77?"})
    for request in (history(api), history(api, rows), later):
        send(start(), PATHS[api], request).read()
    first, second, third = (body.rpartition(b"]")[0] for body in provider.bodies)
    assert third.startswith(second) and second.startswith(first)
    assert len(third) < len(rows)


def test_all_but_the_result_and_the_new_tool_keeps_its_form(start, provider, rows):
    before = (
        '{ "temperature": 1.10, "n": [1e400, -0, 123456789012345678901234567890],\n "messages": ['
        '{"role": "assistant", "content": [{"type": "thinking", "thinking": "\\u00e9\\/é\\ud83d",'
        ' "signature": "c2ln"}]}, {"role": "user",'
        ' "content": [{"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": '
    )
    after = ', "cache_control": {"type": "ephemeral"}}]}]}],'
    after += ' "tool_choice": {"type": "any"}, "tools": [{"name": "x"}'
    send(start(), "/v1/messages", f"{before}{json.dumps(rows)}{after}] }}".encode()).read()
    sent = provider.bodies[0].decode()
    assert sent.startswith(before) and after in sent and len(sent) < len(rows)


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_reply_passes_as_it_was_sent(api, stream, start, provider, rows):
    provider.script = [["Hello é", ("a", "look", {"n": 1.0})]]
    response = send(start(), PATHS[api], history(api, rows) | {"stream": stream})
    body = response.read()
    assert response.headers["request-id"] == "r1"
    if api == "responses":  # which repeats the tools
        assert b"flowstone_retrieve" not in body and b"Hello" in body
    else:
        assert body == provider.sent[0]


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", "/v1/models?after=a%2Fb", None, 200),
        ("PUT", "/odd//path", b"\xff\x00" * 600_000, 307),
        ("POST", "/v1/messages", b"{not json", 400),
        ("POST", "/v1/messages", b"[" * 100_000, 400),
        ("POST", "/v1/messages", b'{"messages": [{"role": "user", "content": "No tools"}]}', 429),
        ("POST", "/v1/chat/completions", b'{"messages": [], "tools": [{}], "n": 2}', 200),
        ("POST", "/v1/responses", b'{"input": [], "tools": [{}], "background": true}', 200),
    ],
    ids=range(7),
)
def test_other_requests_pass_unchanged(method, path, body, status, start, provider):
    packed, headers = (
        gzip.compress(b"reply"),
        {"Content-Encoding": "gzip", "Retry-After": "7", "Location": "/x"},
    )
    provider.script = [replying(status=status, body=packed, headers=headers)]
    response = send(start(), path, body, {"x-api-key": "k"}, method)
    assert (response.status, response.read()) == (status, packed)
    assert {name: response.headers[name] for name in headers} == headers
    (seen,) = provider.seen
    assert (seen.method, seen.raw_path, seen.headers["x-api-key"], provider.bodies) == (
        method,
        path,
        "k",
        [body or b""],
    )


def test_body_past_the_limit_goes_whole(start, provider, rows, monkeypatch):
    monkeypatch.setattr(wire, "MAX_BYTES", 1000)
    send(start(), PATHS["chat"], request := history("chat", rows * 50)).read()
    assert provider.requests == [request]


@pytest.mark.parametrize(
    ("name", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstandard.compress)]
)
def test_packed_request_is_compressed_too(name, pack, start, provider, rows, ref):
    send(
        start(), PATHS["chat"], pack(json.dumps(history("chat", rows)).encode()), {"Content-Encoding": name}
    ).read()
    assert ref in results(provider.requests[0])["call_0"]


def test_tokens_are_counted_on_what_would_be_sent_and_savings_on_what_was(start, provider, rows):
    url, provider.script = start(), [replying(body=b'{"input_tokens": 3}')]
    assert send(url, "/v1/messages/count_tokens", history("messages", rows)).read() == b'{"input_tokens": 3}'
    send(url, "/v1/messages", history("messages", rows)).read()
    saved = tokens.count(rows) - tokens.count(results(provider.requests[1])["call_0"])
    stats = json.load(send(url, "/flowstone/stats", None, method="GET"))
    assert provider.bodies[0] == provider.bodies[1]
    assert (stats["requests"], stats["tokens_saved"]) == (1, saved - stats["tokens_added"])
    assert saved > 1000 > stats["tokens_added"] > 0


@pytest.mark.parametrize(
    ("options", "shortened"),
    [({}, 1), ({"user_text": True}, 2), ({"keep": ("lo*",)}, 0), ({"min_chars": 10**6}, 0)],
)
def test_options_choose_what_is_compressed(options, shortened, start, provider, rows, ref):
    send(start(**options), PATHS["chat"], history("chat", rows, question=rows)).read()
    assert sum(ref in message.get("content", "") for message in provider.requests[0]["messages"]) == shortened


@pytest.mark.parametrize(
    ("tool", "arguments", "is_whole"),
    [
        ("mcp__flowstone__retrieve", {"ref": "ab"}, True),
        ("bash", {"command": "flowstone retrieve ab"}, True),
        ("retrieve", {"query": "rows"}, False),
    ],
)
def test_original_that_the_client_retrieved_stays_whole(tool, arguments, is_whole, start, provider, rows):
    request = history("messages", rows, tool=tool)
    request["messages"][1]["content"][0]["input"] = arguments
    send(start(), PATHS["messages"], request).read()
    assert (provider.requests[0]["messages"] == request["messages"]) == is_whole


def test_original_goes_if_compression_fails_and_is_not_tried_again(start, provider, rows, monkeypatch):
    tries = []
    monkeypatch.setattr(rewrite, "compressed", lambda *_, **__: tries.append(1) or 1 / 0)
    url = start()
    for _ in range(2):
        send(url, PATHS["chat"], history("chat", rows)).read()
    assert [results(request) for request in provider.requests] == [{"call_0": rows}] * 2
    assert tries == [1]


def test_text_streams_at_once_and_hanging_up_ends_the_upstream_request(start, provider):
    ended, first = threading.Event(), frame({"choices": [{"index": 0, "delta": {"content": "Hi"}}]})

    async def endless(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(first)
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    provider.script = [endless]
    with send(start(), PATHS["chat"], history("chat")) as response:
        assert response.read(len(first)) == first
    assert ended.wait(20)


def test_stream_that_breaks_upstream_breaks_for_the_client(start, provider):
    async def broken(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b": hello\n\n")
        request.transport.close()
        return response

    provider.script = [broken]
    with pytest.raises(http.client.IncompleteRead):
        send(start(), PATHS["chat"], history("chat")).read()


@every_api
def test_unreachable_upstream_is_a_502_and_no_key_is_kept(api, start, rows, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "flowstone")
    with contextlib.closing(socket.socket()) as deaf:
        deaf.bind(("127.0.0.1", 0))
        upstream = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        response = send(start(upstream), f"{PATHS[api]}?key=sk-1", history(api, rows), {"x-api-key": "sk-1"})
    body = json.load(response)
    assert (response.status, "type" in body) == (502, api == "messages")
    assert upstream in body["error"]["message"] and eventually(lambda: "saved" in caplog.text)
    assert "sk-1" not in f"{body}{caplog.text}{[f.read_bytes() for f in tmp_path.rglob('*') if f.is_file()]}"


@pytest.mark.parametrize(
    "headers", [{"Host": "site.test"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}]
)
def test_web_page_is_refused(headers, start, provider):
    assert send(start(), PATHS["chat"], history("chat"), headers).status == 403
    assert not provider.seen


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("", "/v1/responses?a=b", "/v1/responses?a=b"),
        ("/", "/responses", "/v1/responses"),
        ("", "/v1/v1/responses", "/v1/responses"),
        ("/v1/", "/v1/responses", "/v1/responses"),
        ("/api/v4", "/responses", "/api/v4/responses"),
        ("/gateway", "/v1/responses", "/gateway/v1/responses"),
        ("", "/openai/responses", "/openai/responses"),
    ],
)
def test_version_may_be_in_either_base_url(base, path, expected, start, provider):
    provider.script = [replying()]
    send(start(provider.url + base), path, history("responses")).read()
    assert provider.seen[0].raw_path == expected


@pytest.mark.parametrize("tail", ["?key=1", "x"])
def test_bad_upstream_is_named(tail, provider):
    outcome = CliRunner().invoke(build(), ["proxy", "--port", "0", "--upstream", provider.url + tail])
    assert isinstance(outcome.exception, InputError) and "--upstream" in str(outcome.exception)


def test_cache_drops_the_least_recently_used():
    cache, made = Cache(2 * (ENTRY + 1), len), []
    for key in "abacab":
        cache.get(key, lambda key=key: made.append(key) or key)
    assert made == list("abcb")


@pytest.mark.parametrize(
    ("text", "edits", "expected"),
    [
        (" { } ", {("a",): 1}, ' {"a":1 } '),
        ('{"a": [ ], "b": "]"}', {("a", 0): 1, ("a", 1): 2, ("b",): None}, '{"a": [1,2 ], "b": null}'),
        ('{"\\u0061": [1.0, {"c": 2}]}', {("a", 1, "c"): "é"}, '{"\\u0061": [1.0, {"c": "é"}]}'),
    ],
)
def test_splice_changes_only_what_it_is_told_to(text, edits, expected):
    assert spliced(text, edits) == expected
