"""Finds an article's running text: the element in which prose most outweighs links and labels."""

import functools
import re
from collections import Counter

from turbohtml import Element, Node, Text

SHORTEST = 400  # with less prose than this, a page is not treated as an article
LABEL = 40  # a block of fewer characters is more likely a label than a sentence

_BLOCKS = frozenset(
    "body div p section article main header footer aside form center ul ol li dl dt dd table tr pre"
    " blockquote figure figcaption details h1 h2 h3 h4 h5 h6".split()
)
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
_WIDE = re.compile(r"[\u2e80-\ud7ff]+")


def article_body(page: Element, declared: bool) -> Element | None:
    """Changes `page`. Unless it is `declared` to be an article, it may as well be a thread or a listing."""
    clutter = [element for element in page.iter_elements() if _is_clutter(element)]
    _, prose, _ = _weigh(page)
    _drop_clutter(page, clutter, prose)
    scores, kept, links = _weigh(page)
    best = max(scores, key=scores.__getitem__, default=page)
    if not isinstance(best, Element) or kept[best] < SHORTEST:
        return None
    if not declared and (kept[best] < prose[page] / 3 or _has_peers(best)):
        return None
    for block in best.select("div, section, ul, ol, p, li, h2, h3, h4, h5, h6"):
        if links[block] > 3 * kept[block] and link_share(block) > 0.75 and not _is_reference(block):
            block.extract()
    return best


def link_share(element: Element) -> float:
    linked = sum(len(text) for link in element.select("a[href]") for text in link.stripped_strings)
    return linked / max(sum(map(len, element.stripped_strings)), 1)


def _is_reference(block: Element) -> bool:
    """A heading that links to itself, or a link that spells out its address or names code."""
    return bool(block.select_one("code, :is(h2, h3, h4) a[href^='#']") or "://" in block.text)


def _has_peers(element: Element) -> bool:
    """Whether it is one post among several."""
    for part in (element, *element.ancestors):
        if isinstance(part, Element) and part.parent and (names := part.attr("class")):
            peers = [e for e in part.parent if isinstance(e, Element) and e.attr("class") == names]
            if len(peers) > 2:
                return True
    return False


def _drop_clutter(page: Element, clutter: list[Element], prose: Counter[Node]) -> None:
    """A wrapper named "with-sidebar" holds the article itself, so the parents of most of the prose stay."""
    own: Counter[Node] = Counter()
    doubt: dict[Node | None, float] = {page: 1}
    marked = set(clutter)
    for element in page.iter_elements():
        parent = element.parent
        doubt[element] = doubt[parent] * (_doubt(element) if element in marked else 1)
        if parent and element.tag not in {"div", "section", "article", "main", "form"}:
            own[parent] += prose[element]
        elif parent:
            own[element] += prose[element] - sum(prose[child] for child in element)
    heart = max(own, key=lambda element: own[element] * doubt[element], default=page)
    safe = {heart, *heart.ancestors}
    for element in clutter:
        if element not in safe:
            element.extract()


def _doubt(element: Element) -> float:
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


def _weigh(page: Element) -> tuple[dict[Node, float], Counter[Node], Counter[Node]]:
    """For each block with all that is in it: its score, its characters of prose, and those of links."""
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
                (links if linked else plain)[block] += _weight(text)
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
    for block, parent in reversed(blocks):
        scores[parent] += scores[block]
        prose[parent] += prose[block]
        links[parent] += links[block]
    return scores, prose, links


def _weight(text: str) -> int:
    """A Chinese, Japanese or Korean character says about as much as three letters."""
    return len(text) if text.isascii() else len(text) + 2 * sum(map(len, _WIDE.findall(text)))
