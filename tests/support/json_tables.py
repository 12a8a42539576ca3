"""Decodes lossless mode's tables from their description alone, to show that no value is lost."""

import json
import re

DECODER = json.JSONDecoder(parse_int=str.encode, parse_float=str.encode, parse_constant=str.encode)
LITERAL = re.compile(r"true|false|null|NaN|-?Infinity|-?\d[\d.]*(?:[eE][-+]?\d+)?")
BARE_KEY = re.compile(r'[^.,=+\n"]+?(?=[.,=+\n]| = )')
BARE_CELL = re.compile(r"[^,\n]*")
OPENING = re.compile(r"<(keyed )?table of (\d+) rows\n")


def exact(text):
    """The data, with each number as the bytes of its text."""
    return DECODER.decode(text)


def decoded(text):
    return Reader(text).value()


class Reader:
    def __init__(self, text):
        self.text, self.at = text, 0

    def sees(self, *starts):
        return self.text.startswith(starts, self.at)

    def takes(self, start):
        found = self.sees(start)
        self.at += found * len(start)
        return found

    def match(self, pattern):
        found = pattern.match(self.text, self.at)
        self.at = found.end()
        return found

    def until(self, end, read):
        items = []
        while not self.takes(end):
            items.append(read())
            self.takes(",")
        return items

    def value(self):
        if self.sees("<"):
            return self.table()
        if self.takes("["):
            return self.until("]", self.value)
        if self.takes("{"):
            return dict(self.until("}", lambda: (self.value(), self.takes(":") and self.value())))
        value, self.at = DECODER.raw_decode(self.text, self.at)
        return value

    def cell(self):
        if self.sees('"', "[", "{", "<"):
            return self.value()
        text = self.match(BARE_CELL)[0]
        return exact(text) if LITERAL.fullmatch(text) else text or ...

    def path(self):
        if self.takes("(key)"):
            return ()
        key = self.value() if self.sees('"') else self.match(BARE_KEY)[0]
        return (key, *self.path()) if self.takes(".") else (key,)

    def terms(self):
        """Strings, the paths of other columns, and None for a column's own cell."""
        term = None if self.takes("…") else self.path() if self.takes("$") else self.cell()
        return [term, *self.terms()] if self.takes("+") else [term]

    def table(self):
        is_keyed, count = self.match(OPENING).groups()
        rules, runs, rows = {}, {}, []
        while not self.takes("columns: "):
            path = self.path()
            rules[path] = self.takes(" = ") and self.terms()
            self.takes("\n")
        heads = self.until("\n", lambda: (self.path(), self.terms() if self.takes("=") else None))
        for _ in range(int(count)):
            while self.takes("# "):
                path = self.path()
                runs[path] = [self.takes(" = ") and self.cell()]
                self.takes("\n")
            rows.append(self.row(heads, runs | rules))
        assert self.takes(">")
        return {row.pop(()): nested(row) for row in rows} if is_keyed else list(map(nested, rows))

    def row(self, heads, rules):
        row = {}
        for path, ends in heads:
            value = self.cell()
            self.takes(",") or self.takes("\n")
            if value is not ...:
                row[path] = "".join(value if end is None else end for end in ends) if ends else value
        for path, terms in rules.items():
            values = [row.get(term, ...) if isinstance(term, tuple) else term for term in terms]
            if ... not in values:
                is_formula = any(isinstance(term, tuple) for term in terms)
                row[path] = "".join(map(as_text, values)) if is_formula else values[0]
        return row


def as_text(value):
    return value.decode() if isinstance(value, bytes) else value


def nested(row):
    record = {}
    for path, value in row.items():
        inner = record
        for key in path[:-1]:
            inner = inner.setdefault(key, {})
        inner[path[-1]] = value
    return record
