import json
from pathlib import Path
from typing import get_args

import jsonschema
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowstone.events import codec, derived, facts, memory, work
from flowstone.events.errors import InputError
from flowstone.events.publish import json_schemas
from flowstone.events.seed import Options, Seed

PUBLISHED = Path(__file__).parents[2] / "schemas" / "json"

URL, SHA = "https://example.org/日本?q=%22", "ab" * 32
BASE = {"id": "e", "crawl_id": "c", "at": 1700000000.25}
OPTIONS = Options(exclude=("*.iso",), max_pages=5, user_agent="Bot/1", render="never")
BODY = {"status": 200, "headers": (("a", "1"), ("a", "2")), "media_type": "text/html", "charset": None}
BODY |= {"sha256": SHA, "bytes": 2**40}
CAPTURE = BASE | BODY | {"url": URL, "referrer": None, "depth": 0}
DERIVED = BASE | {"derivation": "d"}
LEASE = BASE | {"key": "k", "url": URL, "attempt": 1}
FETCH = work.Fetch(**LEASE, site="s", purpose="page", deadline=1.5, options=OPTIONS)
CAPTURED = work.Captured(**BODY, is_page=True, refs=(work.Ref(URL, "style"),))
OUTCOMES = [
    CAPTURED,
    work.Redirected(status=301, target=URL),
    work.Listed(text="User-agent: *\n"),
    work.Failed(reason="busy", retry=True, retry_after=2.0),
]
ABOUT = BASE | {"room": "requests", "site": "example.org", "subject": "pace"}
PUBLIC = [
    facts.CrawlStarted(**BASE, url=URL, urls=(URL,), options=OPTIONS),
    facts.CrawlPaused(**BASE),
    facts.CrawlFetched(**BASE, urls=(URL,), options=OPTIONS, pages=1, assets=2, redirects=3, failures=4),
    facts.CrawlFinished(**BASE, state="finished", removed={"script": 2}),
    facts.CrawlReplayed(
        **BASE, urls=(URL,), options=OPTIONS, pages=1, assets=2, redirects=3, failures=4, replay="d"
    ),
    facts.CrawlDeleted(**BASE),
    derived.Removal(**BASE, url=URL, previous="b", topic="pages"),
    facts.Page(**CAPTURE, title='"\0\n😀'),
    facts.Asset(**CAPTURE, use="style"),
    facts.Redirect(**BASE, url=URL, status=301, target=URL),
    facts.Failure(**BASE, url=None, stage="fetch", reason="gone", status=410),
    memory.Observation(**ABOUT, outcome="learned", value={"delay": 0.5}, tags=("a",)),
    memory.Lesson(**ABOUT, lesson_id="l", cause="o", value={"delay": 0.5}, score=0.6, expires=2.5),
    memory.Alert(**ABOUT, lesson_id="l", cause="o", failures=3, retry=2.5),
    derived.Document(**DERIVED, capture_id="p", url=URL, kind="page", media_type="text/html", sha256=None),
    derived.Links(**DERIVED, source=URL, targets=(URL,)),
    derived.RuleUsed(**DERIVED, name="r", definition={"item": "li"}, columns=(("a", "VARCHAR"),)),
    derived.Record(**DERIVED, url=URL, site="s", rule="r", position=0, data={"a": [1.5, None]}),
    derived.Extraction(**DERIVED, capture_id="p", url=URL, site="s", rule="r", rows=1, tally={"rows": 1}),
    derived.Doubt(**DERIVED, capture_id="p", url=URL, site="s", rule="r"),
    derived.Structured(
        **DERIVED,
        url=URL,
        position=0,
        format="json-ld",
        kind="Product",
        name="é",
        price=1.5,
        currency="EUR",
        data={"a": [1]},
    ),
    derived.Chunk(
        **DERIVED,
        url=URL,
        chunk_id="c",
        position=0,
        chunks=1,
        title="T",
        headings=("a", "b"),
        anchor="b",
        markdown="## b",
        tokens=2,
        content_sha256="0" * 64,
        date="2026-01-31",
    ),
    derived.Change(
        **{name: value for name, value in DERIVED.items() if name != "derivation"},
        kind="record",
        change="changed",
        url=URL,
        site="s",
        rule="r",
        key="[1]",
        fields=("a",),
        old={"a": 1},
        new={"a": 2},
        healed=(),
        previous="p",
        subject="s",
        meta={"job": 7},
    ),
    derived.Output(**DERIVED, url=URL, stage="words", position=0, data={"n": 1}),
    derived.Repair(
        **DERIVED,
        url=URL,
        site="s",
        rule="r",
        rulebook="0" * 64,
        pages=2,
        selectors={"a": "b"},
        confidence={"a": 0.5},
        evidence={"a": "why"},
        lost=("c",),
        samples=(URL,),
        applied=True,
        redesign=True,
    ),
    derived.Digest(
        **DERIVED,
        url=URL,
        kind="html",
        title="T",
        sha256=SHA,
        content_sha256=SHA,
        markdown="# T\n",
        tokens_before=9,
        tokens_after=3,
    ),
    derived.Archive(**DERIVED, url=URL, path="a.zim", sha256=SHA, bytes=1, entries=1),
]
EVENTS = [
    *PUBLIC,
    *(work.Visit(**LEASE, stage="fetch", outcome=outcome) for outcome in OUTCOMES),
    FETCH,
    work.Render(**BASE, fetch=FETCH, served=CAPTURED),
    work.Start(**BASE, site="s", urls=(URL,), refused={URL: "private"}, options=OPTIONS),
    work.Derive(**DERIVED, capture=facts.Asset(**CAPTURE)),
    work.Stop(**BASE, abandon=True),
    work.Tick(**BASE),
    work.Schedule(**BASE, schedule_id="s", seed=Seed(url=URL, every=60, keep=2)),
    work.Run(**BASE, schedule_id="s", since=1, earlier=("a",)),
    work.Renewal(**BASE, key="k", attempt=2),
    work.Spilled(**BASE, sha256=SHA),
    work.Progress(**BASE, pages=1, assets=2, failures=3, pending=4, bytes=5),
]


def tag(event):
    return codec.tag(type(event))


def as_json(event):
    return json.loads(codec.encode(event))


def validator(name):
    schema = json.loads((PUBLISHED / f"{name}.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_every_event_type_has_a_sample_here():
    assert {type(event) for event in PUBLIC} == set(codec.PUBLIC_EVENTS)
    assert {type(event) for event in EVENTS} == {*codec.PUBLIC_EVENTS, *get_args(codec.WorkEvent)}


@pytest.mark.parametrize("event", EVENTS, ids=tag)
def test_event_survives_a_round_trip(event):
    assert codec.decode(codec.encode(event)) == event


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(), st.floats(allow_nan=False, allow_infinity=False))
def test_any_text_and_time_survive_a_round_trip(title, at):
    page = facts.Page(**CAPTURE | {"at": at}, title=title)
    assert codec.decode(codec.encode(page)) == page


@pytest.mark.parametrize("event", EVENTS, ids=tag)
def test_unknown_fields_are_ignored(event):
    fields = as_json(event)
    for struct in (
        fields,
        *(fields[name] for name in ("options", "outcome") if type(fields.get(name)) is dict),
    ):
        struct["added_later"] = {"x": [1]}
    assert codec.decode(json.dumps(fields).encode()) == event


@pytest.mark.parametrize("change", [{}, {"type": "not_invented_yet"}, {"status": "reshaped"}])
def test_newer_version_is_refused_as_such_whatever_its_shape(change):
    fields = as_json(facts.Page(**CAPTURE, title="")) | {"version": 2} | change
    with pytest.raises(codec.NewerVersionError, match="Upgrade"):
        codec.decode(json.dumps(fields).encode())


@pytest.mark.parametrize(
    "data",
    [b"", b"\xff", b"[]", b'{"type": "page"}', b'{"type": "what"}', b'{"x":' + b"[" * 100_000],
    ids=["empty", "binary", "list", "missing fields", "unknown type", "deep"],
)
def test_what_is_not_an_event_is_an_input_error(data):
    with pytest.raises(InputError, match="not an event"):
        codec.decode(data)


def test_published_schemas_are_current():
    assert {path.name: path.read_text() for path in PUBLISHED.iterdir()} == json_schemas(), "run: make docs"


@pytest.mark.parametrize("event", PUBLIC, ids=tag)
def test_published_schema_accepts_its_event_and_refuses_a_broken_one(event):
    schema, fields = validator(tag(event)), as_json(event)
    schema.validate(fields)
    schema.validate(fields | {"added_later": 1})
    assert not schema.is_valid(fields | {"at": "noon"})
    assert not schema.is_valid(fields | {"type": "other"})


def test_seed_survives_a_round_trip_and_a_byte_order_mark():
    seed = Seed(url=URL, urls=(URL,), crawl_id="a-1", **msgspec.structs.asdict(OPTIONS))
    validator("seed").validate(as_json(seed))
    assert codec.decode_seed(codec.encode(seed)) == seed
    assert codec.decode_seed(b"\xef\xbb\xbf" + codec.encode(seed)).options == OPTIONS


@pytest.mark.parametrize(
    "field", [{"max_pagez": 1}, {"max_pages": 0}, {"render": "maybe"}, {"crawl_id": "../up"}], ids=str
)
def test_seed_schema_and_decoder_refuse_the_same_mistakes(field):
    fields = {"url": URL} | field
    assert not validator("seed").is_valid(fields)
    with pytest.raises(InputError, match=next(iter(field))):
        codec.decode_seed(json.dumps(fields).encode())
