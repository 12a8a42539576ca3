"""Runs a rule on pages given as text, with and without marks."""

from flowstone.extract.engine import Tally, extract
from flowstone.extract.healing import Healer, learn
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.source import source_of

ORIGIN = "http://shop.test"


def rule_of(data):
    return parse_rule(data, "rule.yaml", trusted=True)


def source(path, html):
    return source_of(html.encode(), ORIGIN + path, "text/html", "utf-8", 0)


def learned(rule, pages, earlier=None):
    sources = [source(path, html) for path, html in pages.items()]
    tally = sum((extract(rule, page, Healer(earlier)).tally for page in sources), Tally())
    return learn(rule, sources[:5], tally, earlier)


def heal(rule, marks, path, html):
    healer = Healer(marks)
    return [row.data for row in extract(rule, source(path, html), healer).rows], healer
