"""Finds the links of a `follow` selector again."""

from collections.abc import Mapping, Sequence

from turbohtml import Element, Node

from flowstone.content.parse import lineage
from flowstone.extract.healing import cells
from flowstone.extract.healing.fingerprints import Column
from flowstone.extract.healing.selectors import proposals

_FORWARD = {
    "next",
    "older",
    "weiter",
    "nächste",
    "suivant",
    "suivante",
    "siguiente",
    "volgende",
    "次へ",
    "下一页",
}
_BACK = {"prev", "previous", "back", "last", "first"}
_ARROWS = ("›", "→", ">", "»")


def wording(link: Element) -> set[str]:
    names = (link.attr(name) or "" for name in ("rel", "class", "aria-label", "title"))
    return set(cells.words(" ".join([link.text, *names])))


def leads_on(link: Element) -> bool:
    said = wording(link)
    return not said & _BACK and bool(said & _FORWARD or link.text.strip() in _ARROWS)


def remember(spec: str, found: Mapping[str, Sequence[Element]]) -> Column | None:
    """`found` has the hits of each page. `count` is the most links that one page had."""
    pages = {url: links for url, hits in found.items() if (links := _links(hits))}
    if not pages:
        return None
    every = [link for links in pages.values() for link in links]
    texts = {cells.squeeze(link.text).casefold()[: cells.MAX_LENGTH] for link in every}
    return Column(
        spec,
        cells.sample([link.attr("href") or "" for link in every], 20),
        count=max(len({link.attr("href") for link in links}) for links in pages.values()),
        known=dict.fromkeys(pages, ""),
        label=texts.pop() if len(texts) == 1 else "",
        traits={
            "forward": float(
                all(leads_on(link) or "next" in cells.hints(lineage(link, 2)[-1]) for link in every)
            )
        },
    )


def fit(fingerprint: Column, hits: Sequence[object]) -> bool:
    """Whether a selector that matches still leads where it used to."""
    folders = {cells.address_shape(value) for value in fingerprint.values}
    links = _links([hit for hit in hits[:8] if isinstance(hit, Element)])
    return (
        fingerprint.count == 1
        or not links
        or any(cells.address_shape(a.attr("href") or "") in folders for a in links)
    )


def _links(hits: Sequence[Element]) -> list[Element]:
    links = (hit if hit.attr("href") else hit.select_one("a[href]") or hit.closest("a[href]") for hit in hits)
    return [link for link in links if link is not None]


def find_single(root: Node, fingerprint: Column, url: str) -> tuple[str, list[Element]] | None:
    """A link such as "next", by what it says. Its place or address would also fit "previous"."""
    links = [
        a for a in root.select("a[href]") if not (a.attr("href") or "#").startswith(("#", "javascript:"))
    ]
    folders = {cells.address_shape(value) for value in [*fingerprint.values, url]} | {""}
    found = [a for a in links if fingerprint.label and cells.squeeze(a.text).casefold() == fingerprint.label]
    if not found and fingerprint.traits.get("forward"):
        links = [a for a in links if len(a.text.strip()) < 25 and leads_on(a)]
        links = [a for a in links if cells.address_shape(a.attr("href") or "") in folders]
        found = [a for a in links if a.text.strip() != "»" or wording(a) & _FORWARD] or links
    if len({a.attr("href") for a in found}) != 1:
        return None
    for css in sorted((each for each in proposals(found[0], root) if each[0] != "."), key=_weakness):
        if (matched := root.select(css)) and set(matched) <= set(found):
            return css, list(matched)
    return None


def _weakness(css: str) -> tuple[bool, bool, bool]:
    """On page 1 a class that "previous" shares looks unique, and later pages have more links before it."""
    return ":nth-of" in css, _FORWARD.isdisjoint(cells.words(css)), ":nth" not in css


def find_several(
    root: Node, fingerprint: Column, items: Sequence[Element]
) -> tuple[str, list[Element]] | None:
    """Links such as those to products, by the folder that they lead to: the items' own, if any."""
    folders = {cells.address_shape(value) for value in fingerprint.values}
    scopes: Sequence[Node] = items or [root]
    links = [a for scope in scopes for a in [scope, *scope.select("a[href]")] if isinstance(a, Element)]
    found = [a for a in links if (href := a.attr("href")) and cells.address_shape(href) in folders]
    if not items:
        found = [a for a in found if a.closest("header, footer") is None]
    targets = {a.attr("href") for a in found}
    for link in found[:3]:
        for css in proposals(link, root):
            if css[0] != "." and {a.attr("href") for a in root.select(css)} == targets:
                return css, list(root.select(css))
    return None
