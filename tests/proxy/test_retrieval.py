"""The retrieve tool, as the official SDKs see it. They load slowly, so only the tests here import them."""

import json
import ssl
import urllib.request
from itertools import pairwise

import pytest
from aiohttp import web
from tests.support.provider import PATHS, THOUGHT, exchange, frame, history, results

from flowstone.proxy.rewrite import ENOUGH, MAX_ROUNDS
from flowstone.proxy.tool import MAX_ANSWER, NAME, answer

streamed_or_not = pytest.mark.parametrize("stream", [False, True])
every_api = pytest.mark.parametrize("api", PATHS)


def ask(url, api, stream, request):
    """The reply's text, its calls, its stop reason and its usage, and the reply itself."""
    if api == "messages":
        import anthropic as sdk
    else:
        import openai as sdk
    # Loading the certificates takes longer than a test.
    http = sdk.DefaultHttpxClient(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), trust_env=False)
    options = {"api_key": "sk-secret", "max_retries": 0, "http_client": http}
    if api == "messages":
        endpoint = sdk.Anthropic(base_url=url, **options).messages
    else:
        client = sdk.OpenAI(base_url=f"{url}/v1", **options)
        endpoint = client.responses if api == "responses" else client.chat.completions
    if stream and api == "chat":  # whose helper takes only strict tools
        request = {"model": "m", "messages": request["messages"], "extra_body": {"tools": request["tools"]}}
    with http:
        if stream:
            with endpoint.stream(**request) as events:
                assert all(
                    f'"{NAME}"' not in event.to_json(warnings=False) or NAME in str(request["tools"])
                    for event in events
                )
                final = {"messages": "message", "chat": "completion", "responses": "response"}[api]
                reply = getattr(events, f"get_final_{final}")()
        else:
            reply = endpoint.create(**request)
    if api == "chat":
        (choice,), usage = reply.choices, (reply.usage.prompt_tokens, reply.usage.completion_tokens)
        calls = [
            (c.id, c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls or ()
        ]
        assert choice.finish_reason == ("tool_calls" if calls else "stop")
        return choice.message.content or "", calls, usage, reply
    usage = (reply.usage.input_tokens, reply.usage.output_tokens)
    if api == "responses":
        assert len(reply.tools) == len(request["tools"])
        calls = [
            (c.call_id, c.name, json.loads(c.arguments)) for c in reply.output if c.type == "function_call"
        ]
        return reply.output_text, calls, usage, reply
    calls = [(block.id, block.name, block.input) for block in reply.content if block.type == "tool_use"]
    assert reply.stop_reason == ("tool_use" if calls else "end_turn")
    return "".join(block.text for block in reply.content if block.type == "text"), calls, usage, reply


@every_api
@streamed_or_not
def test_model_gets_the_original_and_the_client_sees_one_reply(api, stream, start, provider, rows, ref):
    theirs = ("b", "look", {"page": 2})
    provider.script = [["Let me see. ", ("a", NAME, {"ref": ref})], ["Found.", theirs]]
    assert ask(start(), api, stream, history(api, rows))[:3] == ("Let me see. Found.", [theirs], (10, 10))
    first, second = map(results, provider.requests)
    assert ref in first["call_0"] and len(first["call_0"]) < len(rows) / 2
    assert second == first | {"a": rows}
    assert b"Let me see. " in provider.bodies[1]


@every_api
@streamed_or_not
def test_call_beside_the_clients_is_answered_on_the_next_turn(api, stream, start, provider, rows, ref):
    theirs = ("b", "look", {"page": 2})
    provider.script = [[("a", NAME, {"ref": ref}), theirs]]
    request = history(api, rows)
    assert ask(start(), api, stream, request)[:3] == ("", [theirs], (10, 5))
    request["input" if api == "responses" else "messages"] += exchange(api, "b", "page two")
    ask(start(), api, stream, request)
    result = results(provider.requests[1])["b"]
    assert result.startswith("page two") and result.endswith(rows)


@every_api
@streamed_or_not
def test_rounds_are_bounded(api, stream, start, provider, rows, ref):
    provider.script = [[(f"a{n}", NAME, {"ref": ref, "lines": "1"})] for n in range(9)]
    request = history(api, rows)
    assert ask(start(), api, stream, request)[:2] == ("", [])
    assert len(provider.requests) == MAX_ROUNDS + 1
    first, *_, last = provider.requests
    assert last["tools"] == first["tools"] and "none" in str(last["tool_choice"])
    assert (results(last)["a0"], results(last)[f"a{MAX_ROUNDS - 1}"]) == ("[\n", ENOUGH)


def as_history(api, reply):
    if api == "messages":
        return [{"role": "assistant", "content": [block.to_dict() for block in reply.content]}]
    if api == "chat":
        return [reply.choices[0].message.to_dict()]
    return [item.to_dict() for item in reply.output]


@every_api
@streamed_or_not
def test_hidden_rounds_come_back_byte_for_byte_on_later_turns(api, stream, start, provider, rows, ref):
    think, key = [THOUGHT] * (api == "messages"), "input" if api == "responses" else "messages"
    provider.script = [
        [*think, "Let me see. ", ("a", NAME, {"ref": ref})],
        [*think, "Found.", ("b", "look", {})],
    ]
    provider.script += [
        [*think, ("c", NAME, {"ref": ref, "lines": "2"})],
        [*think, "Done."],
        [*think, "Done."],
    ]
    request = history(api, rows)
    for following in (exchange(api, "b", "two")[1], {"role": "user", "content": "Again."}, None):
        reply = ask(start(), api, stream, request)[3]  # each time through a proxy that has just started
        request[key] += [*as_history(api, reply), following]
    assert results(provider.requests[-1]).items() >= {"a": rows, "b": "two", "c": " {\n"}.items()
    for earlier, later in pairwise(provider.requests):
        assert json.dumps(later[key]).startswith(json.dumps(earlier[key])[:-1])
    assert json.dumps(provider.requests[-1]).count('"Let me see. "') == 1


@pytest.mark.parametrize("choice", [{"type": "none"}, {"type": "tool", "name": "look"}])
def test_nothing_is_cut_that_the_model_may_not_ask_for_and_that_lasts(choice, start, provider, rows):
    provider.script = [[THOUGHT, ("b", "look", {})]] + [[THOUGHT, "Done."]] * 2
    request, other = history("messages", rows), rows.replace("ok", "fine")
    request["messages"] += as_history("messages", ask(start(), "messages", False, request)[3])
    request["messages"].append(exchange("messages", "b", other)[1])
    reply = ask(start(), "messages", False, request | {"tool_choice": choice})[3]
    request["messages"] += [*as_history("messages", reply), {"role": "user", "content": "Again."}]
    ask(start(), "messages", False, request)
    first, second, third = map(results, provider.requests)
    assert first["call_0"] != rows and second == third == first | {"b": other}


def test_later_round_keeps_the_container_and_outlasts_a_429(start, provider, rows, ref):
    async def first(_):
        call = {"type": "tool_use", "id": "a", "name": NAME, "input": {"ref": ref}}
        return web.json_response({"content": [call], "stop_reason": "tool_use", "container": {"id": "box"}})

    async def busy(_):
        return web.Response(status=429, headers={"Retry-After": "0"})

    provider.script = [first, busy]
    text, _, _, reply = ask(url := start(), "messages", False, history("messages", rows))
    assert (text, reply.container.id, provider.requests[2]["container"]) == ("Done.", "box", "box")
    with urllib.request.urlopen(f"{url}/flowstone/stats") as stats:
        assert json.load(stats)["tokens_saved"] < 0  # It read the whole text, and the short one twice.


def test_streamed_reasoning_details_go_into_the_next_round(start, provider, rows, ref):
    async def first(_):
        call = {"index": 0, "id": "a", "function": {"name": NAME, "arguments": json.dumps({"ref": ref})}}
        pieces = [{"text": "Hm"}, {"text": "m.", "signature": "s"}]
        deltas = [{"role": "assistant", "reasoning_details": [{"index": 0} | each]} for each in pieces]
        choices = [{"index": 0, "delta": delta} for delta in (*deltas, {"tool_calls": [call]})]
        choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls"})
        chunks = ({"id": "r", "object": "chat.completion.chunk", "choices": [each]} for each in choices)
        return web.Response(body=b"".join(map(frame, chunks)), content_type="text/event-stream")

    provider.script = [first]
    ask(start(), "chat", True, history("chat", rows))
    assert provider.requests[1]["messages"][-2]["reasoning_details"] == [
        {"index": 0, "text": "Hmm.", "signature": "s"}
    ]


def test_long_original_comes_in_pages_and_a_file_keeps_its_own_line_numbers(originals):
    ref = originals.put("".join(f"{n}\tline {n}\n" for n in range(500, 20_000)).encode())
    assert answer({"ref": ref, "lines": "501"}, [ref], originals) == "501\tline 501\n"
    page = answer({"ref": ref}, [ref], originals)
    assert len(page) < MAX_ANSWER + 100 and f"ask for chars {MAX_ANSWER + 1}-" in page


@every_api
def test_clients_tool_of_the_same_name_stays_its_own(api, start, provider):
    provider.script = [[("a", NAME, {})]]
    assert ask(start(), api, False, history(api, tool=NAME))[1] == [("a", NAME, {})]
    assert f"{NAME}_2" in str(provider.requests[0]["tools"][1])


@streamed_or_not
def test_thinking_reaches_both_sides_with_its_signature(stream, start, provider, rows, ref):
    thought = {"type": "thinking", "thinking": "Hm, é.", "signature": "c2ln"}
    provider.script = [[thought, ("a", NAME, {"ref": ref})]]
    reply = ask(start(), "messages", stream, history("messages", rows))[3]
    assert reply.content[0].to_dict() == thought == provider.requests[1]["messages"][-2]["content"][0]


@streamed_or_not
def test_chain_of_responses_goes_on_from_the_last_round(stream, start, provider, rows, ref):
    provider.script = [
        [("a", NAME, {"ref": ref})],
        [("b", NAME, {"ref": ref, "chars": "1-9"}), ("c", "look", {})],
    ]
    request = history("responses", rows)
    reply = ask(start(), "responses", stream, request)[3]
    request |= {"previous_response_id": reply.id, "input": exchange("responses", "c", rows)[1:]}
    ask(start(keep=("look",)), "responses", stream, request)
    assert provider.requests[2]["previous_response_id"] == "reply_2"
    assert results(provider.requests[2]) == {"c": rows, "b": rows[:9]}


@pytest.mark.parametrize("api", ["messages", "chat"])
@streamed_or_not
def test_error_in_a_later_round_reaches_the_client(api, stream, start, provider, rows, ref):
    async def overloaded(_):
        return web.json_response(
            {"error": {"type": "overloaded_error", "message": "Too busy"}},
            status=529,
            headers={"Retry-After": "0"},
        )

    provider.script = [[("a", NAME, {"ref": ref})], *[overloaded] * 4]
    with pytest.raises(Exception, match="Too busy"):
        ask(start(), api, stream, history(api, rows))


def test_original_of_another_conversation_is_refused(start, provider, originals, rows):
    provider.script = [[("a", NAME, {"ref": (other := originals.put(b"private"))})]]
    ask(start(), "chat", False, history("chat", rows, f"[omitted 9 lines; flowstone retrieve {other}]"))
    assert results(provider.requests[1])["a"].startswith("Error: no text in this conversation")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"lines": "2-3", "search": "", "chars": None}, "two\nthree\n"),
        ({"lines": [2, 3]}, "two\nthree\n"),
        ({"lines": 2}, "two\n"),
        ({"lines": "3-"}, "three\n"),
        ({"search": "thr"}, "3:three"),
        ({"lines": "some"}, "Error: 'some' is not a range"),
        ({"lines": "1", "search": "x"}, "Error: Give only one"),
    ],
)
def test_tool_gives_a_part_or_explains_the_mistake(arguments, expected, originals):
    ref = originals.put(b"one\ntwo\nthree\n")
    given = answer({"ref": ref} | arguments, [ref], originals)
    assert expected in given and not given.startswith("one")
