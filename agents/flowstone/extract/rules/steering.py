"""Checks the keys of a rule that steer a crawl: `request`, `next`, `actions` and `expect`."""

import json
import re
from collections.abc import Collection
from urllib.parse import urlencode

from flowstone.events.base import event_id
from flowstone.events.facts import Request
from flowstone.extract.rules.place import Place
from flowstone.extract.rules.rule import Action, Expectation, Field, Next
from flowstone.extract.selectors import Selector, kind_of
from flowstone.urls.requests import FORM, JSON
from flowstone.urls.secrets import is_secret

MAX_BODY = 64 << 10
MAX_ACTIONS = 50
MAX_REPEATS = 1000
REPEATS = 200  # for `repeat: true`
MAX_WAIT = 60  # seconds

_VERBS = ("click", "wait", "scroll", "fill", "select")
_CREDENTIALS = ("authorization", "cookie", "proxy-authorization")
_MANAGED = ("host", "content-length", "transfer-encoding", "connection", "accept-encoding", "user-agent")


def parse_request(place: Place) -> Request:
    place.keys(("method", "json", "form", "headers"))
    bodies = [key for key in ("json", "form") if key in place.value]
    if len(bodies) > 1:
        raise place["form"].error('has both "json" and "form". Keep one.')
    method = given.text().upper() if (given := place.get("method")) else "POST" if bodies else "GET"
    if given and method not in ("GET", "POST"):
        raise given.wants("GET or POST")
    if bodies and method == "GET":
        raise place[bodies[0]].error(f'has "{bodies[0]}", which a GET cannot carry. Put it in the URL.')
    body, content_type = "", ""
    if "json" in bodies:
        body, content_type = json.dumps(place.value["json"], ensure_ascii=False, separators=(",", ":")), JSON
    elif form := place.get("form"):
        pairs = [(name, each.text(empty=True)) for name in form.keys() for each in form[name].each()]  # noqa: SIM118
        body, content_type = urlencode(pairs), FORM
    if len(body) > MAX_BODY:
        raise place[bodies[0]].error(f"has a body of over {MAX_BODY >> 10} KiB.")
    headers = _headers(place["headers"]) if "headers" in place.value else ()
    return Request(method, body, content_type, headers, origin=event_id(method, body)[:12])


def _headers(place: Place) -> tuple[tuple[str, str], ...]:
    for name in place.keys():  # noqa: SIM118
        value = place[name].text()
        if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or not (value.isascii() and value.isprintable()):
            raise place[name].error(f'has a header "{name[:50]}" with a character that HTTP does not allow.')
        if name.lower() in _CREDENTIALS or is_secret(name, value):
            raise place[name].error(f'would write the credential "{name}" to the log. Put it in a session.')
        if name.lower() in _MANAGED:
            raise place[name].error(f'cannot set the header "{name}".')
    return tuple((name, place[name].text()) for name in place.keys())  # noqa: SIM118


def parse_next(place: Place, source: Field | None, request: Request | None) -> Next:
    into = given.text() if (given := place.get("into")) else ""
    part, _, name = into.partition(".")
    if given and (part not in ("query", "json", "form") or not name):
        raise given.wants("query.NAME, json.PATH or form.NAME")
    if given and part != "query" and (request and request.content_type) != {"json": JSON, "form": FORM}[part]:
        raise given.error(f'puts its value into "{part}", and "request" has no "{part}".')
    if given and part == "json" and request and not request.body.startswith("{"):
        raise given.error('puts its value into "json", which is no mapping.')
    if source is None and not given:
        raise place.error('needs "into", or a selector for the next address, or both.')
    if source and (extra := next((key for key in ("start", "step") if key in place.value), None)):
        raise place[extra].error(f'has "{extra}", which is for counting. Leave out the selector.')
    start = _whole(place["start"], 0, 10**9) if "start" in place.value else None
    return Next(source, part, name, start, _whole(place["step"], 1, 10**6) if "step" in place.value else 1)


def parse_actions(place: Place) -> tuple[Action, ...]:
    if len(place.each()) > MAX_ACTIONS:
        raise place.error(f"has more than {MAX_ACTIONS} actions.")
    return tuple(_action(each.about(f"action {number}")) for number, each in enumerate(place.each(), 1))


def _action(place: Place) -> Action:
    verbs = [key for key in place.keys((*_VERBS, "repeat", "value")) if key in _VERBS]
    if len(verbs) != 1:
        raise place.error(f"needs one of {', '.join(_VERBS)}.")
    [verb], target = verbs, place[verbs[0]]
    if (verb in ("fill", "select")) != ("value" in place.value):
        raise place.error(
            f'takes no "value" for "{verb}".' if "value" in place.value else f'needs a "value" to {verb}.'
        )
    times, is_open = 1, False
    if repeat := place.get("repeat"):
        if verb not in ("click", "scroll"):
            raise repeat.error('can "repeat" only a click or a scroll.')
        is_count = not isinstance(repeat.value, bool) and str(repeat.value).lstrip("-").isdecimal()
        is_open = not is_count and repeat.flag()
        times = _whole(repeat, 1, MAX_REPEATS) if is_count else REPEATS if is_open else 1
    if verb == "wait" and re.fullmatch(r"-?[\d.]+", str(target.value)):
        return Action(verb, seconds=_number(target, 0, MAX_WAIT))
    if verb == "scroll" and str(target.value).lower() in ("true", "bottom", "end"):
        return Action(verb, times=times, is_open=is_open)
    if isinstance(target.value, dict):
        target.keys(("text",))
    with target.checking("a bad selector"):
        is_text = isinstance(target.value, dict) and "text" in target.value
        selector = (
            Selector("text", target["text"].text())
            if is_text
            else Selector(kind_of(target.text()), target.text())
        )
    if selector.kind == "json":
        raise target.wants("a CSS selector, an XPath or {text: ...}")
    value = place["value"].text(empty=True) if "value" in place.value else ""
    return Action(verb, selector, value, times, is_open)


def parse_expect(place: Place, names: Collection[str]) -> Expectation:
    place.keys(("min_rows", "filled"))
    filled = place.get("filled")
    shares = {name: _number(filled[name], 0, 1) for name in filled.keys()} if filled else {}  # noqa: SIM118
    if filled and (unknown := next((name for name in shares if name not in names), None)):
        raise filled[unknown].unknown("field", unknown, names)
    return Expectation(
        _whole(place["min_rows"], 0, 10**12) if "min_rows" in place.value else 0, tuple(shares.items())
    )


def _number(place: Place, least: float, most: float) -> float:
    if not re.fullmatch(r"\d*\.?\d+", str(place.value)) or not least <= float(place.value) <= most:
        raise place.wants(f"a number from {least} to {most}")
    return float(place.value)


def _whole(place: Place, least: int, most: int) -> int:
    if not str(place.value).isdecimal() or not least <= int(place.value) <= most:
        raise place.wants(f"a whole number from {least} to {most:,}")
    return int(place.value)
