"""Drafts a rule from a site's first detail page, and scores it unedited on the other nine.

python -m tests.benchmarks.detail_pages DATA [--siblings N] [--only SITE] [--verbose]
"""

import argparse
import gzip
import json
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import yaml

from flowstone.client.rules import run_rules, suggest_rule
from flowstone.events.errors import InputError
from flowstone.extract.suggest.examples import fold
from flowstone.settings import Settings


def is_right(value, accepted, field):
    """A typed value is right if the field's own conversion makes it of an accepted one."""
    if "type" not in field:
        return fold(str(value)) in map(fold, accepted)
    from flowstone.extract.engine import value_of
    from flowstone.extract.rules.load import parse_rule
    from flowstone.extract.source import source_of

    typed = {key: field[key] for key in ("type", "decimal", "format") if key in field}
    [conversion], page = (
        parse_rule({"fields": {"v": typed}}, "r", True).fields,
        source_of(b"", "", "", None, 0),
    )
    for text in accepted:
        try:
            if value_of(conversion, text, page) == value:
                return True
        except ValueError:
            continue
    return False


def score(site, folder, siblings, verbose):
    truth, counts = json.loads((site / "truth.json").read_text()), Counter()
    files = {name: folder / f"{site.name}-{name}.html" for name in sorted(truth)}
    for name, file in files.items():
        file.write_bytes(gzip.decompress((site / f"{name}.html.gz").read_bytes()))
    (first, example), *others = files.items()
    settings = replace(Settings.load(), home=folder, storage=str(folder))
    examples = {name: values[0] for name, values in truth[first].items() if values}
    more = {"siblings": [file for _, file in others[:siblings]]} if siblings else {}
    try:
        draft = yaml.safe_load(suggest_rule(settings, example, examples, site.name, **more))
        rows = run_rules(settings, draft, *(file for _, file in others), heal=False).rows
    except InputError as error:
        draft, rows = {"fields": {}, "error": str(error)}, []
    faults = []
    for name, file in others:
        row = next((row for row in rows if row["_url"] == file.as_uri()), {})
        for field in examples:
            value, accepted = row.get(field), truth[name].get(field) or []
            if value is None:
                outcome = "empty" if accepted else "right"
            else:
                outcome = "right" if is_right(value, accepted, draft["fields"][field]) else "wrong"
            counts[outcome] += 1
            faults += [(field, value, accepted)] * (outcome != "right")
    for field in dict.fromkeys(each[0] for each in faults) if verbose else ():
        own = [each[1:] for each in faults if each[0] == field]
        print(
            " ",
            field,
            len(own),
            examples[field][:40],
            draft.get("item", ""),
            draft["fields"].get(field, draft),
            str(own[:2])[:200],
        )
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--siblings", type=int, default=0, help="pages that the draft may be checked on")
    parser.add_argument("--only", action="append", metavar="SITE")
    parser.add_argument("--verbose", action="store_true")
    options, total = parser.parse_args(), Counter()

    def show(name, counts):
        print(
            f"{name:24}",
            *(f"{each} {counts[each] / counts.total():.1%}" for each in ("right", "wrong", "empty")),
            f"of {counts.total()}",
        )

    with tempfile.TemporaryDirectory() as folder:
        for site in sorted(options.data.iterdir()):
            if site.name in (options.only or [site.name]):
                show(site.name, counts := score(site, Path(folder), options.siblings, options.verbose))
                total += counts
    show("all", total)


if __name__ == "__main__":
    main()
