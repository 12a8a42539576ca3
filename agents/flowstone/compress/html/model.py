"""Tells a page's main content from the rest, block by block, with two rounds of boosted trees.

The first round judges each block, and the second judges it again beside its neighbours' scores.
"""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from turbohtml import Document, Element, Text

from flowstone.compress.html.blocks import TAGS, Floats, Layout, Vocabulary, blocks_of, is_block, page_facts

WEIGHTS = Path(__file__).with_name("weights.npz")
DEPTH = 6
ENOUGH = -0.4  # in log-odds: to lose content is worse than to keep a stray line
ROWS = 2000  # at a time

_HEADINGS = [TAGS.index(f"h{level}") for level in range(1, 7)]
_MEMBERS = [TAGS.index(tag) for tag in ("tr", "li", "dt", "dd", "pre")]
_TEXTS = TAGS.index("figcaption")  # The tags before it hold running text.


class _Trees(NamedTuple):
    """A row for each tree. The root is at 1, and the children of n at 2n and 2n + 1."""

    features: NDArray[Any]
    limits: NDArray[Any]
    leaves: NDArray[Any]

    def scores(self, table: Floats) -> Floats:
        return np.concatenate([self._scores(table[at : at + ROWS]) for at in range(0, len(table), ROWS)])

    def _scores(self, table: Floats) -> Floats:
        values = np.ascontiguousarray(table, np.float32)
        rows = np.arange(len(values), dtype=np.int32)[:, None] * values.shape[1]
        roots = np.arange(len(self.leaves), dtype=np.int32) << DEPTH
        nodes = np.ones((len(values), len(roots)), np.int32)
        for _ in range(DEPTH):
            at = roots + nodes
            nodes += nodes + (values.take(rows + self.features.take(at)) > self.limits.take(at))
        return np.asarray(self.leaves.take(roots + nodes - (1 << DEPTH)).sum(axis=1, dtype=float))


@functools.cache
def _fitted() -> tuple[Vocabulary, _Trees, _Trees]:
    with np.load(WEIGHTS) as file:
        arrays = [file[f"arr_{number}"] for number in range(6)]
        words = dict(zip(file["terms"].tolist(), file["weights"].tolist(), strict=True))
    return Vocabulary(words), _Trees(*arrays[:3]), _Trees(*arrays[3:])


def title_of(document: Document) -> str:
    titles = [title.text for title in document.select("head > title")]
    titles += [meta.attr("content") or "" for meta in document.select("meta[property='og:title']")]
    return " ".join(" ".join(titles).split())


def chosen(layout: Layout, scores: Floats) -> NDArray[np.bool_]:
    """The best blocks, as many as give the highest overlap to be expected with the true content."""
    chances, sizes = 1 / (1 + np.exp(-scores)), layout.sizes[layout.own]
    order = np.argsort(-scores, kind="stable")
    expected = np.cumsum((chances * sizes)[order]) / (np.cumsum(sizes[order]) + (chances * sizes).sum())
    return _without_gaps(layout, scores >= min(scores[order[np.argmax(expected)]], ENOUGH))


def _without_gaps(layout: Layout, kept: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A text keeps its headings, and a table, a list or a run of paragraphs is not left with holes."""
    tags, parents = np.array(layout.blocks.tags)[layout.own], layout.parents[layout.own]
    is_plain = 2 * np.array(layout.blocks.linked)[layout.own] < layout.sizes[layout.own]
    share = (np.bincount(parents, kept) / np.maximum(np.bincount(parents), 1))[parents]
    kept = kept | (np.isin(tags, _MEMBERS) & (share >= 0.5))
    before, after = np.append(False, kept[:-1]), np.append(kept[1:], False)
    return np.asarray(
        kept | (np.isin(tags, _HEADINGS) & after & is_plain) | (before & after & is_plain & (tags < _TEXTS))
    )


def prune(page: Element, document: Document, types: set[str]) -> Element:
    """Takes all but the main content out of `page`."""
    layout = Layout(blocks := blocks_of(page))
    if not len(layout.own):
        return page
    words, first, second = _fitted()
    table = layout.features(page_facts(document, types), title_of(document), words)
    is_kept = np.zeros(len(blocks.texts))
    is_kept[layout.own] = chosen(
        layout, second.scores(np.hstack([table, layout.context(first.scores(table))]))
    )
    holds, number = layout.below(is_kept).tolist(), 0
    while number < len(holds):
        element = blocks.elements[number]
        if layout.held[number] and not holds[number]:
            element.extract()
            number = blocks.ends[number]
            continue
        if blocks.texts[number] and not is_kept[number]:
            for child in list(element):
                if isinstance(child, Text) or (isinstance(child, Element) and not _has_blocks(child)):
                    child.extract()
        number += 1
    return page


def _has_blocks(element: Element) -> bool:
    return is_block(element) or any(map(is_block, element.iter_elements()))
