"""Chooses the provider for a request when the user has named none. Pure.

The key decides, and not the route: many services speak these two APIs, and a key is a secret from all
but the one that issued it.
"""

import re
from collections.abc import Iterator, Mapping

from flowstone.proxy import wire

_ANTHROPIC_KEY = re.compile(r"sk-ant-[\w-]+")
# A bare "sk-" is used by DeepSeek, OpenRouter and others. OpenAI's older keys hold its name in base64.
_OPENAI_KEY = re.compile(r"sk-(?:(?:proj|svcacct|admin|None)-[\w-]+|[\w-]{1,99}T3BlbkFJ[\w-]+)")
_SECRET_HEADER = re.compile(
    r"(?:.*[-_])?(?:auth|authorization|(?:api)?key|token|secret|password|credentials?)", re.IGNORECASE
)
_NO_SECRET = ("idempotency-key", "cache-key", "proxy-authorization")  # the last never crosses
_SECRET_PARAMETER = re.compile(r"(?:(?:api|access|auth|subscription)[-_]?)?(?:key|token)", re.IGNORECASE)
_BEARER = re.compile(r"\Abearer(?:\s+|\Z)", re.IGNORECASE)
_CURE = "Start the proxy with --upstream URL to say where requests go."


class Unroutable(Exception):
    """Its message quotes no key."""


def provider_for(headers: Mapping[str, str], query: Mapping[str, str], speaks_anthropic: bool) -> str:
    """The base URL of the one provider that issued every key in the request."""
    issuers = set()
    for place, key in _keys(headers, query):
        if not (issuer := _issuer(key)):
            raise Unroutable(f"sent nothing, as the key in {place} is not Anthropic's or OpenAI's. {_CURE}")
        issuers.add(issuer)
    if not issuers:
        raise Unroutable(f"sent nothing, as the request has no API key to tell its provider by. {_CURE}")
    if len(issuers) > 1:
        raise Unroutable("sent nothing, as the request has keys of both Anthropic and OpenAI. Remove one.")
    if speaks_anthropic and issuers == {wire.OPENAI}:
        raise Unroutable("sent nothing, as the request is for Anthropic's API and has a key of OpenAI's.")
    return issuers.pop()


def _issuer(key: str) -> str | None:
    if _ANTHROPIC_KEY.fullmatch(key):
        return wire.ANTHROPIC
    return wire.OPENAI if _OPENAI_KEY.fullmatch(key) else None


def _keys(headers: Mapping[str, str], query: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each with the place where it is. A gateway's key may travel beside the provider's."""
    for name, value in headers.items():
        key = _BEARER.sub("", value.strip())
        is_secret = _SECRET_HEADER.fullmatch(name) and not name.lower().endswith(_NO_SECRET)
        if key and (is_secret or _issuer(key)):
            yield f"the header {name}", key
    for name, value in query.items():
        if value and (_SECRET_PARAMETER.fullmatch(name) or _issuer(value)):
            yield f"the query parameter {name}", value
