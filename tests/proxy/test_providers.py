"""Where a request goes when no upstream is named. Both providers are played on loopback."""

import json
import urllib.error
import urllib.request

import pytest
from aiohttp import web
from tests.support.provider import Provider, history

from flowstone.proxy import wire
from flowstone.proxy.rewrite import Options, Rewriter
from flowstone.proxy.server import Proxy

ANTHROPIC, OPENAI, GEMINI = "sk-ant-api03-hush", "sk-proj-hush", "AIzaSyhush"
VERSION = {"anthropic-version": "2023-06-01"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture
def ask(provider, originals, monkeypatch):
    """Gives the status, the body, and the providers that heard of the request."""

    async def reply(_):
        return web.json_response({})

    providers = {"ANTHROPIC": provider, "OPENAI": Provider()}
    for name, each in providers.items():
        monkeypatch.setattr(wire, name, f"{each.url}/v1")
        each.script = [reply]
    listening = Proxy(Rewriter(originals, Options()), None).listening(0)
    url = provider._run(provider._stack.enter_async_context(listening))

    def asked(path, headers):
        body = None if "models" in path else json.dumps(history("chat")).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = opener.open(urllib.request.Request(url + path, body, headers), timeout=30)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, json.load(response), [n for n, each in providers.items() if each.seen]

    yield asked
    providers["OPENAI"].close()


@pytest.mark.parametrize(
    ("path", "headers", "issuer"),
    [
        ("/v1/models", {"x-api-key": ANTHROPIC}, "ANTHROPIC"),
        ("/v1/chat/completions", bearer(ANTHROPIC), "ANTHROPIC"),
        ("/v1/messages", VERSION | bearer("sk-ant-oat01-hush") | {"x-api-key": ""}, "ANTHROPIC"),
        ("/v1/models?page_token=2", bearer(OPENAI), "OPENAI"),
        ("/v1/responses", bearer("sk-abcT3BlbkFJhush") | {"Idempotency-Key": "7"}, "OPENAI"),
        ("/v1/threads/t/messages", bearer("sk-svcacct-hush"), "OPENAI"),
        ("/v1/chat/completions/c/messages", bearer(OPENAI), "OPENAI"),
    ],
)
def test_a_key_goes_to_the_provider_that_issued_it(ask, path, headers, issuer):
    assert ask(path, headers) == (200, {}, [issuer])


@pytest.mark.parametrize(
    ("path", "headers", "cause"),
    [
        (f"/v1beta/models?key={GEMINI}", {}, "query parameter key"),
        ("/v1beta/models", {"x-goog-api-key": GEMINI}, "--upstream"),
        ("/v1/chat/completions", bearer(GEMINI), "header Authorization"),
        ("/v1/chat/completions", bearer("sk-or-v1-hush"), "--upstream"),
        ("/v1/chat/completions", bearer("sk-0123456789abcdefhush"), "--upstream"),
        ("/v1/chat/completions", {"api-key": "hush"}, "--upstream"),
        ("/v1/chat/completions", bearer(OPENAI) | {"Helicone-Auth": "Bearer hush"}, "Helicone-Auth"),
        ("/v1/chat/completions", {}, "no API key"),
        ("/v1/messages", {"x-api-key": "hush"} | VERSION, "--upstream"),
        ("/v1/messages", bearer(OPENAI), "a key of OpenAI's"),
        ("/v1/models", {"x-api-key": OPENAI} | VERSION, "a key of OpenAI's"),
        ("/v1/messages", {"x-api-key": ANTHROPIC, "X-Fallback": OPENAI}, "both"),
    ],
)
def test_in_doubt_nothing_is_sent_and_the_cause_is_named(ask, path, headers, cause):
    status, body, heard = ask(path, headers)
    assert (status, heard) == (403, [])
    assert cause in body["error"]["message"] and "hush" not in str(body)
