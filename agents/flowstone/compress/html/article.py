"""Finds an article's running text: the element in which prose most outweighs links and labels."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from turbohtml import Element, Node, Text

from flowstone.compress.html.blocks import LABEL, weight_of

MIN_PROSE = 300  # with less prose than this, a page is not treated as an article
WORTH_WIDENING = 1.15  # what a parent must add to the score: less is a byline or a plug

_CONTAINERS = frozenset({"div", "section", "article", "main", "form", "tr"})
_BLOCKS = frozenset({
    "body", "div", "p", "section", "article", "main", "header", "footer", "aside", "form", "center", "ul",
    "ol", "li", "dl", "dt", "dd", "table", "tr", "pre", "blockquote", "figure", "figcaption", "details",
    "h1", "h2", "h3", "h4", "h5", "h6",
})  # fmt: skip
_STRUCTURE = frozenset({"tr", "pre", "li", "dt", "dd", "h2", "h3", "h4", "h5", "h6"})
_CLUTTER_TAGS = frozenset({"aside", "footer", "header", "figcaption", "form", "h1", "label"})
_CLUTTER = re.compile(
    r"\b(?:comments?|commentlist|disqus|respond|related\w*|recommend\w*|popular|trending|promo\w*|teaser"
    r"|share\w*|sharing|social|newsletter|subscri\w+|signup|ads?|advert\w*|sponsor\w*|sidebar|footer|nav"
    r"|navigation|menu|breadcrumbs?|byline|author|bio|meta|date|timestamp|tags|caption|credits?|copyright"
    r"|cookies?|consent|modal|popup|gallery|slideshow|hidden|disclaimer|pagination|nocontent|print)\b"
)
_WORD_BREAK = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
# Publishing systems put a post's own tags and author among its classes.
_TAXONOMY = re.compile(r"(?:^| )(?:tag|category|has|with|no)-\S*")


class _Weights(NamedTuple):
    """For each block, in characters. All but `own` include the blocks within it."""

    scores: dict[Node, float]
    own: Counter[Node]
    prose: Counter[Node]
    links: Counter[Node]


def article_body(page: Element) -> Element | None:
    """Changes `page`. None where it has too little prose."""
    clutter = {element for element in page.iter_elements() if _is_clutter(element)}
    before = _weigh(page)
    top_candidate = _top_candidate(page, before.own, clutter)
    # A wrapper with a name such as "sidebar-layout" holds the article itself.
    line = [top_candidate, *(parent for parent in top_candidate.ancestors if isinstance(parent, Element))]
    for element in clutter.union(_teasers(page, top_candidate)).difference(line):
        if not (element.select_one("blockquote") and top_candidate in element.ancestors):  # an embedded post
            element.extract()
    weights = _weigh(page)
    best = top_candidate
    for wider in line:
        if weights.scores.get(wider, 0) > max(weights.scores.get(best, 0), 0) * WORTH_WIDENING:
            best = wider
    size = sum(map(weight_of, best.stripped_strings))
    if size < MIN_PROSE:
        return None
    for block in best.select("div, section, ul, ol, p, li, h2, h3, h4, h5, h6"):
        linked = weights.links[block] > 3 * weights.prose[block] and link_share(block) > 0.75
        if linked and not _is_reference(block):
            block.extract()
    return best


def link_share(element: Element) -> float:
    linked = sum(len(text) for link in element.select("a[href]") for text in link.stripped_strings)
    return linked / max(sum(map(len, element.stripped_strings)), 1)


def _is_reference(block: Element) -> bool:
    """A heading that links to itself, or a link that spells out its address or names code."""
    return bool(block.select_one("code, :is(h2, h3, h4) a[href^='#']") or "://" in block.text)


def _top_candidate(page: Element, own: Counter[Node], clutter: set[Element]) -> Element:
    """The element with the most paragraphs of its own. Those within clutter, such as comments, count less."""
    trust: dict[Node | None, float] = {page: 1}
    held: dict[Element, float] = {page: own[page]}
    for element in page.iter_elements():
        parent = element.parent
        trust[element] = trust[parent] * (_trust(element) if element in clutter else 1)
        if own[element] and isinstance(parent, Element):
            holder = element if element.tag in _CONTAINERS else parent
            held[holder] = held.get(holder, 0) + own[element] * trust[element]
    return max(held, key=held.__getitem__)


def _teasers(page: Element, top_candidate: Element) -> Iterator[Element]:
    """Summaries of other pages, which read like prose but stand apart and have a link for a headline."""
    inside = set(top_candidate.select("li, article"))
    for item in page.select("li, article"):
        if item not in inside and item.select_one("a img, a :is(h2, h3, h4), :is(h2, h3, h4) a[href]"):
            yield item


def _trust(element: Element) -> float:
    return 0.2 if "comment" in f"{element.attr('class')} {element.attr('id')}".lower() else 0.7


def _is_clutter(element: Element) -> bool:
    if element.tag in _CLUTTER_TAGS or "display:none" in (element.attr("style") or "").replace(" ", ""):
        return True
    # A highlighter has classes such as "comment", and a heading's id is made of its words.
    named = _names_clutter(element.attr("class")) or (
        element.tag == "div" and _names_clutter(element.attr("id"))
    )
    return named and not element.closest("pre, code, td > *:not(div, table)")


@functools.lru_cache(4096)
def _names_clutter(names: str | None) -> bool:
    return bool(names and _CLUTTER.search(_WORD_BREAK.sub("-", _TAXONOMY.sub("", names)).lower()))


def _weigh(page: Element) -> _Weights:
    plain: Counter[Node] = Counter()
    links: Counter[Node] = Counter()
    blocks: list[tuple[Element, Element]] = []
    stack: list[tuple[Element, Element, bool]] = [(page, page, False)]
    while stack:
        element, block, linked = stack.pop()
        if element is not page and element.tag in _BLOCKS:
            blocks.append((element, block))
            block = element
        for child in element:
            if isinstance(child, Element):
                stack.append((child, block, linked or (child.tag == "a" and "href" in child.attrs)))
            elif isinstance(child, Text) and (text := child.data.strip()):
                (links if linked else plain)[block] += weight_of(text)
    scores: dict[Node, float] = {}
    prose: Counter[Node] = Counter()
    for block in (*(block for block, _ in reversed(blocks)), page):
        words, linked_words = plain[block], links[block]
        if words + linked_words >= LABEL and words > linked_words / 2:
            scores[block] = prose[block] = words + linked_words // 2
        elif block.tag in _STRUCTURE and words > linked_words:
            scores[block] = words / 2
        else:
            scores[block] = -(words + linked_words + (10 if words or linked_words else 0))
    own = prose.copy()
    for block, parent in reversed(blocks):
        scores[parent] += scores[block]
        prose[parent] += prose[block]
        links[parent] += links[block]
    return _Weights(scores, own, prose, links)
