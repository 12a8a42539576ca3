"""Asks Scrapling, which runs in an environment of its own."""

import json
import subprocess
from pathlib import Path

import turbohtml

from flowstone.content.text import text_of


def scrapling_values(python, jobs):
    """A job is the pages to learn from, the pages to read and a field. Each page read gives a value."""
    script = Path(__file__).with_name("with_scrapling.py")
    done = subprocess.run(
        [python, script], input=json.dumps(jobs), stdout=subprocess.PIPE, text=True, check=True
    )
    answers = zip(jobs, json.loads(done.stdout), strict=True)
    return [[_read(value, job[2]) for value in values] for job, values in answers]


def _read(value, field):
    """Its text is taken from the markup as a rule takes it, so that spacing does not count against it."""
    is_markup = value and field.get("attr", "text") == "text"
    return text_of(turbohtml.parse(value).select_one("body")) if is_markup else value
