"""Writes the JSON Schemas of the public events: python -m flowstone.events.publish FOLDER"""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from flowstone.events.codec import PUBLIC_EVENTS, tag
from flowstone.events.commands import Command
from flowstone.events.seed import Seed


def json_schemas() -> dict[str, str]:
    """The text of each schema, by file name."""
    types: dict[str, Any] = {"seed": Seed, "command": Command} | {
        tag(event): event for event in PUBLIC_EVENTS
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    texts = {name: json.dumps(dialect | msgspec.json.schema(kind), indent=2) for name, kind in types.items()}
    # JSON Schema's patterns are JavaScript's, which has no \A or \Z.
    return {
        f"{name}.json": text.replace(r"\\A", "^").replace(r"\\Z", "$") + "\n" for name, text in texts.items()
    }


if __name__ == "__main__":
    for file_name, schema in json_schemas().items():
        Path(sys.argv[1], file_name).write_text(schema)
