"""Adds the golden samples that are missing, and never changes one: python -m tests.events.golden.freeze

A sample sets every field, so that a renamed one is noticed. Once committed, it stands for logs that exist.
"""

import json
from pathlib import Path
from typing import get_args

import msgspec
from msgspec import inspect

from flowstone.events import codec, work
from flowstone.events.seed import Seed
from flowstone.frontier import records
from flowstone.materialize.columns import to_arrow
from flowstone.materialize.parts import to_parquet

FOLDER = Path(__file__).parent
EVENTS = FOLDER / "events.jsonl"
KINDS = (*get_args(codec.PublicEvent), *get_args(codec.WorkEvent))
ROWS = {"frontier-record.msgpack": records.Record, "frontier-entry.msgpack": records.Entry}
_BY_NAME = {"version": 1, "crawl_id": "golden", "derivation": "golden", "at": 1_700_000_000.5}
_BY_NAME |= {"chunk_tokens": 64, "url_list": "0" * 64}


def sample(info, name="", within=()):
    match info:
        case inspect.StructType(cls=cls, fields=fields):
            return cls(
                **{
                    field.name: _BY_NAME.get(field.name) or sample(field.type, field.name, (*within, cls))
                    for field in fields
                    if field.required or cls not in within
                }
            )
        case inspect.UnionType(types=types):
            return sample(next(t for t in types if not isinstance(t, inspect.NoneType)), name, within)
        case inspect.Metadata(type=inner):
            return sample(inner, name, within)
        case inspect.LiteralType(values=values):
            return values[-1]
        case inspect.VarTupleType(item_type=item):
            return (sample(item, name, within),)
        case inspect.ListType(item_type=item):
            return [sample(item, name, within)]
        case inspect.TupleType(item_types=items):
            return tuple(sample(item, name, within) for item in items)
        case inspect.DictType(key_type=key, value_type=value):
            return {sample(key, "key"): sample(value, name, within)}
    scalars = {inspect.IntType: 2, inspect.FloatType: 2.5, inspect.BoolType: True}
    return scalars.get(type(info), name.replace("_", "-"))


def of(kind):
    return sample(inspect.type_info(kind))


def missing():
    """The types of event, and of a visit's outcome, that have no sample."""
    frozen = [json.loads(line) for line in EVENTS.read_text().splitlines()]
    tags = {event["type"] for event in frozen}
    tags |= {event["outcome"]["outcome"] for event in frozen if event["type"] == "visit"}
    return [kind for kind in (*KINDS, *get_args(work.Outcome)) if codec.tag(kind) not in tags]


def main():
    EVENTS.touch()
    while kinds := missing():
        event = of(kinds[0])
        if kinds[0] not in KINDS:
            event = msgspec.structs.replace(of(work.Visit), outcome=event)
        with EVENTS.open("ab") as file:
            file.write(codec.encode(event) + b"\n")
        print("added", codec.tag(kinds[0]))
    page = next(kind for kind in KINDS if codec.tag(kind) == "page")
    files = {name: records.encode(of(kind)) for name, kind in ROWS.items()}
    files["seed.json"] = codec.encode(of(Seed)) + b"\n"
    files["page.parquet"] = to_parquet(to_arrow(page, [of(page)]))
    for name, content in files.items():
        if not (FOLDER / name).exists():
            (FOLDER / name).write_bytes(content)
            print("added", name)


if __name__ == "__main__":
    main()
