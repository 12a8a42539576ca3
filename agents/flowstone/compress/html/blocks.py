"""A page as its blocks of text, and what the model of main content knows of each."""

import functools
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from turbohtml import Document, Element, Text

Floats = NDArray[np.floating[Any]]

TAGS = (
    *("p", "li", "h1", "h2", "h3", "h4", "h5", "h6", "tr", "pre", "blockquote", "dt", "dd", "summary"),
    *("figcaption", "div", "section", "article", "main", "ul", "ol", "dl", "table", "figure", "details"),
    *("header", "footer", "aside", "form", "nav", "center", "body", "address"),
)
LABEL = 40  # a block of fewer characters is more likely a label than a sentence

_NUMBERS = {tag: number for number, tag in enumerate(TAGS)}
_WITHIN = ("article", "header", "footer", "aside", "form", "li", "table", "blockquote", "figure")
_PIECE = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])|h[1-6]")
_WORD = re.compile(r"[^\W\d_]+|[$€£©%|?:]")
_WIDE = re.compile(r"[\u2e80-\ud7ff]+")
_SCHEMA_TYPE = re.compile(r'"@type"\s*:\s*\[?\s*"(\w+)"')
_KINDS = (
    ("Article", "BlogPosting"),
    ("Product", "Offer", "ProductGroup"),
    ("Posting", "QAPage", "Comment"),
    ("CollectionPage", "ItemList"),
    ("FAQPage",),
    ("Service", "LocalBusiness"),
)


class Blocks(NamedTuple):
    """In the page's order, so a parent comes before its children. The lists run side by side."""

    elements: list[Element]
    parents: list[int]
    ends: list[int]  # the number after its last descendant
    names: list[str]  # its tag, classes, id and role
    inner: list[str]  # those of its first inline elements
    texts: list[str]  # without that of the blocks within it
    linked: list[int]  # characters
    tags: list[int]


def is_block(element: Element) -> bool:
    """A custom element may be a card or a word."""
    return element.tag in _NUMBERS or (
        "-" in element.tag and not element.closest("p, h1, h2, h3, h4, a, pre")
    )


def blocks_of(page: Element) -> Blocks:
    # This loop meets every node of the page, so it does as little as it can.
    elements, parents, tags, runs = [page], [0], ["body"], [list[str]()]
    inner, linked, ends = [""], [0], {}
    levels = [(iter(page), 0, False)]
    while levels:
        children, number, is_linked = levels[-1]
        for child in children:
            if type(child) is Text:
                if text := child.data.strip():
                    runs[number].append(text)
                    if is_linked:
                        linked[number] += len(text)
            elif type(child) is Element:
                if (tag := child.tag) in _NUMBERS or ("-" in tag and is_block(child)):
                    levels.append((iter(child), len(elements), is_linked))
                    elements.append(child)
                    parents.append(number)
                    tags.append(tag)
                    runs.append([])
                    inner.append("")
                    linked.append(0)
                    break
                if len(inner[number]) < 80:
                    inner[number] += f" {tag} {child.attr('class') or ''}"
                levels.append((iter(child), number, is_linked or tag == "a"))
                break
        else:
            ends[levels.pop()[1]] = len(elements)
    roles = {each: each.attr("role") or each.attr("itemprop") for each in page.select("[role], [itemprop]")}
    names = [
        f"{tag} {each.attr('class') or ''} {each.attr('id') or ''} {roles.get(each, '')}"[:300]
        for tag, each in zip(tags, elements, strict=True)
    ]
    numbers = [_NUMBERS.get(tag, len(TAGS)) for tag in tags]
    last = [ends[number] for number in range(len(elements))]
    return Blocks(elements, parents, last, names, inner, list(map(" ".join, runs)), linked, numbers)


def pieces_of(names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str.lower, _PIECE.findall(names))))


def terms_of(text: str, inner: str) -> list[str]:
    """A block's first words, and the names of what is in it."""
    return [
        *(f"={word}" for word in _WORD.findall(text[:60].lower())),
        *(f">{each}" for each in pieces_of(inner)),
    ]


class Vocabulary:
    """How far names and words speak for main content, in hundredths of a log-odd."""

    def __init__(self, weights: Mapping[str, int]) -> None:
        self._weights = weights
        self.of_names = functools.lru_cache(8192)(lambda names: self._sum(pieces_of(names)))
        self.of_inner = functools.lru_cache(8192)(lambda inner: self._sum(terms_of("", inner)))
        self._words = {term[1:]: weight for term, weight in weights.items() if term[0] == "="}

    def of_text(self, text: str) -> int:
        return sum(filter(None, map(self._words.get, _WORD.findall(text[:60].lower()))))

    def _sum(self, terms: Iterable[str]) -> int:
        return sum(filter(None, map(self._weights.get, terms)))


def schema_types(document: Document) -> set[str]:
    scripts = document.select("script[type='application/ld+json']")
    types = {name for script in scripts for name in _SCHEMA_TYPE.findall(script.text)}
    items = document.select("[itemtype]:not(article *)")
    return types | {(item.attr("itemtype") or "").rpartition("/")[2] for item in items}


def page_facts(document: Document, types: set[str]) -> list[float]:
    """What the page says that it is."""
    graph = " ".join(
        f"{each.attr('property')} {each.attr('content')}"
        for each in document.select("meta:is([property='og:type'], [property='article:published_time'])")
    ).lower()
    kinds = [any(name.endswith(kind) for name in types) for kind in _KINDS]
    return [
        len(document.find_all("script")),
        *kinds,
        *(word in graph for word in ("type article", "product", "published")),
    ]


class Layout:
    """Sums over the page's tree, as arrays. Features have a row for each block that has text: `own`."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        self.parents, self.ends = np.array(blocks.parents), np.array(blocks.ends)
        self.sizes = np.array(list(map(weight_of, blocks.texts)), float)
        self.own = np.flatnonzero(self.sizes)
        self.held = self.below(self.sizes)
        # For each block, the nearest above it that holds more text, then the nearest above that, and so on.
        wider = self.parents.copy()
        while (is_same := (self.held[wider] <= self.held) & (wider > 0)).any():
            wider[is_same] = wider[wider[is_same]]
        self.rings = list(
            itertools.accumulate(range(4), lambda ring, _: wider[ring], initial=wider[self.own])
        )

    def below(self, values: Floats) -> Floats:
        """Each block's value with those of its descendants."""
        sums = np.concatenate([[0.0], np.cumsum(values)])
        return np.asarray(sums[self.ends] - sums[:-1])

    def above(self, values: Floats) -> Floats:
        """Each block's value with those of its ancestors."""
        steps = np.append(values, 0.0) - np.bincount(self.ends, values, len(values) + 1)
        return np.asarray(np.cumsum(steps)[:-1])

    def features(self, facts: list[float], title: str, words: Vocabulary) -> Floats:
        blocks, own, sizes, held = self.blocks, self.own, self.sizes, self.held
        texts, tags = [blocks.texts[number] for number in own.tolist()], np.array(blocks.tags)
        linked = np.minimum(np.array(blocks.linked, float), sizes)
        prose = np.where((sizes >= LABEL) & (sizes > 1.5 * linked), sizes - linked // 2, 0)
        named = np.array(list(map(words.of_names, blocks.names)), float)
        path = self.above(named)
        said = np.array(
            [words.of_text(blocks.texts[n]) + words.of_inner(blocks.inner[n]) for n in own.tolist()], float
        )
        prose_below, linked_below, count_below = (
            self.below(prose),
            self.below(linked),
            self.below((sizes > 0) * 1.0),
        )
        # The block whose prose most outweighs its labels and links, and the one with most of its own.
        best = int(np.argmax(2.5 * prose_below - 1.5 * held - 10 * count_below))
        densest = int(np.argmax(np.bincount(self.parents, prose * (path > -150))))
        headings = np.flatnonzero((tags == _NUMBERS["h1"]) & (held > 0))
        headline = max(headings[:20], key=lambda n: blocks.texts[n][:40] in title, default=0)
        firsts: dict[str, int] = {}
        earliest = np.array([firsts.setdefault(text, number) for number, text in enumerate(texts)])
        kinds: dict[str, int] = {}
        kind = np.array(
            [
                kinds.setdefault(names[: names.find(" ", names.find(" ") + 1)], len(kinds))
                for names in blocks.names
            ]
        )
        alike = np.unique(self.parents * len(kinds) + kind, return_inverse=True, return_counts=True)
        peers = alike[2][alike[1]]
        before, prose_before = np.cumsum(sizes), np.cumsum(prose)
        is_main = (tags == _NUMBERS["main"]) | [names.endswith(" main") for names in blocks.names]
        total, all_prose = held[0], prose_below[0] + 1
        local = [sizes[own], linked[own] / sizes[own], tags[own], said, path[own], path[own] + said]
        columns = [
            *local,
            *(_shifted(column, by) for column in local[:3] + local[5:] for by in (-1, 1)),
            named[own], named[self.parents[own]], tags[self.parents[own]],
            self.above(np.ones(len(tags)))[own], peers[own],
            *(self.above(marks * 1.0)[own] for marks in (named < -60, named > 40, peers > 3)),
            [text[-1] in ".!。！" for text in texts], [text[-1] in "?？" for text in texts],
            [text[-1] == "…" or text.endswith("...") for text in texts], [text.count(",") for text in texts],
            [text.isupper() + 2 * text.istitle() for text in texts], [text[:40] in title for text in texts],
            [sum(map(str.isdigit, text[:30])) for text in texts],
            earliest < np.arange(len(own)), np.bincount(earliest)[earliest],
            self.above(is_main * 1.0)[own] > 0,
            *(self.above((tags == _NUMBERS[tag]) * 1.0)[own] > 0 for tag in _WITHIN),
            before[own] / total, prose_before[own] / all_prose, total - before[own],
            before[own] - before[headline], prose_before[own] - prose_before[headline],
            *((own >= at) * 1 + (own >= self.ends[at]) for at in (best, densest)),
            *(_shared(self, at, prose_below) / all_prose for at in (headline, densest)),
        ]  # fmt: skip
        for ring in self.rings[:4]:
            columns += [held[ring], linked_below[ring] / held[ring], prose_below[ring] / held[ring]]
            columns += [prose_below[ring] / all_prose, held[ring] / count_below[ring], peers[ring]]
        whole = [
            total,
            all_prose / total,
            linked_below[0] / total,
            len(own),
            prose_below[densest] / all_prose,
        ]
        whole += [prose_below[best] / all_prose, prose[own].max(), is_main.any()]
        return _table([*columns, *(np.full(len(own), fact) for fact in (*facts, *whole))])

    def context(self, scores: Floats) -> Floats:
        """What a first round of `scores` made of the blocks around each."""
        own, sizes = self.own, self.sizes[self.own]
        chances = np.clip(0.5 + scores / 6, 0, 1)
        kept, count = np.zeros(len(self.sizes)), np.zeros(len(self.sizes))
        kept[own], count[own] = chances * sizes, chances
        kept_below, count_below, blocks_below = (
            self.below(kept),
            self.below(count),
            self.below((self.sizes > 0) * 1.0),
        )
        total, before = kept_below[0] + 1, np.cumsum(kept)[own]
        columns = [scores, *(_shifted(scores, by) for by in (-2, -1, 1, 2)), before / total, total - before]
        columns += [np.full(len(own), total), np.full(len(own), total / self.held[0])]
        sums, places = np.concatenate([[0.0], np.cumsum(chances)]), np.arange(len(own))
        for reach in (4, 12):
            columns.append(sums[places] - sums[np.maximum(places - reach, 0)])
            columns.append(sums[np.minimum(places + reach + 1, len(own))] - sums[places + 1])
        for ring in self.rings:
            columns += [
                kept_below[ring] / self.held[ring],
                kept_below[ring] / total,
                count_below[ring] / blocks_below[ring],
            ]
        paths: dict[tuple[str, str], int] = {}
        names = self.blocks.names
        kind = np.array(
            [paths.setdefault((names[n], names[self.blocks.parents[n]][:30]), len(paths)) for n in own]
        )
        columns.append((np.bincount(kind, chances) / np.bincount(kind))[kind])
        return _table(columns)


def _shared(layout: Layout, at: int, values: Floats) -> Floats:
    """For each block with text, the value of the nearest that holds both it and block `at`."""
    line = np.flatnonzero((np.arange(len(values)) <= at) & (layout.ends > at))
    marks = np.zeros(len(values))
    marks[line] = 1
    return np.asarray(values[line[layout.above(marks)[layout.own].astype(int) - 1]])


def _shifted(column: object, by: int) -> Floats:
    return np.roll(np.asarray(column, float), by)


def _table(columns: list[object]) -> Floats:
    return np.array(columns, float).T


def weight_of(text: str) -> int:
    """A Chinese, Japanese or Korean character says about as much as three letters."""
    return len(text) if text.isascii() else len(text) + 2 * sum(map(len, _WIDE.findall(text)))
