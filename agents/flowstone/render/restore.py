"""Puts back into a rendered page what was served and its scripts took away, such as a table's other rows."""

import copy
import re

from turbohtml import Document, Element

from flowstone.content.text import runs
from flowstone.render.alignment import Gap, differences
from flowstone.sanitize.reveal import CONSENT, NOT_CONTENT

MIN_WORDS = 12  # of a passage that is no row of a list: a shorter one is taken for a notice

_WORD = re.compile(r"\w+")
_NOTICE = re.compile(r"javascript|\bloading\b|please wait|\{\{", re.IGNORECASE)
_STAND_IN = re.compile(r"splash|skeleton|placeholder|no-?js|noscript|fallback|clone|duplicate", re.IGNORECASE)
_UNSEEN = "script, style, template, noscript, head *, [hidden], [style*=none i], [style*=fixed i], [v-cloak]"


def restore(served: Document, rendered: Document) -> int:
    """Changes `rendered`, and counts the elements that it got back."""
    words, images = _words(rendered), _images(rendered)
    if _words(served) <= words and _images(served) <= images:
        return 0

    def is_lost(element: Element) -> bool:
        own, pictures = _words(element), _images(element)
        return bool(own - words) if own else bool(pictures - images)

    count = 0
    for gap in [each for each in differences(served, rendered) if isinstance(each, Gap)]:
        is_replaced = any(each.text.strip() or each.select_one("img, svg, canvas") for each in gap.added)
        lost = [each for each in gap.removed if _is_content(each, gap, is_replaced) and is_lost(each)]
        for element in reversed(lost):
            if place := gap.added[-1] if gap.added else gap.after and gap.after[1]:
                place.insert_after(copy.deepcopy(element))
            else:
                gap.rendered.insert(0, copy.deepcopy(element))
        count += len(lost)
    return count


def _is_content(element: Element, gap: Gap, is_replaced: bool) -> bool:
    name, text = f"{element.attr('id')} {element.attr('class')}", element.text
    if is_replaced or element.matches(_UNSEEN) or _STAND_IN.search(name) or _NOTICE.search(text[:300]):
        return False
    if gap.after and gap.after[0].tag == element.tag and gap.after[0].attr("class") == element.attr("class"):
        return element.tag != "div" or bool(element.attr("class"))
    is_notice = NOT_CONTENT.search(name) or CONSENT.search(f"{name} {text[:300]}")
    return element.tag in ("tr", "li") or (not is_notice and len(text.split()) >= MIN_WORDS)


def _words(root: Document | Element) -> set[str]:
    return set(_WORD.findall(" ".join(runs(root, "noscript")).lower()))


def _images(root: Document | Element) -> set[str]:
    images = [root] if isinstance(root, Element) and root.tag == "img" else root.select("img:not(noscript *)")
    return {(image.attr("src") or "").rpartition("/")[2] for image in images}
