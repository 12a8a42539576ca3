"""Writes the repairs that are on offer into a rule file, in the encoding that it was saved in."""

import codecs
from collections.abc import Sequence
from pathlib import Path

from flowstone.extract.healing.fields import field_key, specs
from flowstone.extract.healing.fingerprints import FingerprintStore
from flowstone.extract.healing.patch import repaired, rewritten
from flowstone.extract.rules.load import load_rules, parse_rule
from flowstone.storage.text import read_text
from flowstone.storage.whole import whole_file

_MARKED = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def accept(file: Path, store: FingerprintStore, fields: Sequence[str]) -> str:
    """Gives the diff, which is empty if nothing was on offer."""
    [rule], text = load_rules([file]), read_text(file)
    repairs = {
        path: offer.selector
        for path, offer in store.offers(rule.name).items()
        if offer.spec == specs(rule).get(path) and (not fields or path in (*fields, *map(field_key, fields)))
    }
    if diff := repaired(text, str(file), repairs):
        new, start = rewritten(text, repairs), file.read_bytes()[:3]
        parse_rule(
            new.replace("\t", " "), str(file), trusted=True
        )  # A file that would not load is left alone.
        mark = next((each for each in _MARKED if start.startswith(each)), b"")
        with whole_file(file) as out:
            out.write(mark + new.encode(_MARKED.get(mark, "utf-8")))
    return diff
