"""Refuses a tree that is out of all proportion to its markup.

The parser copies each unclosed <a>, <b> or <font>, with its attributes, into every later block. The copies
share their text, so they cost little until a later step reads or changes them.
"""

from turbohtml import Document

from flowstone.events.errors import FlowstoneError

MAX_RATIO = 16
ALLOWANCE = 2 << 20  # characters, on top of the ratio

_COPIED = ("a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u")
_ELEMENT = 32  # what an element counts for, beside its attributes


def require_proportion(document: Document, markup: str | bytes) -> None:
    if isinstance(markup, str):
        start_tags = markup.count("<") - markup.count("</") - markup.count("<!")
    else:
        start_tags = markup.count(b"<") - markup.count(b"</") - markup.count(b"<!")
    # Few pages have more elements than start tags, and the rest are spared the walk.
    elements = document.xpath("count(//*)")
    if isinstance(elements, float) and elements < start_tags + 20:
        return
    room = MAX_RATIO * len(markup) + ALLOWANCE
    for element in document.iter_elements(_COPIED):
        room -= _ELEMENT + sum(len(name) + len(element.attr(name) or "") for name in element.attrs)
        if room < 0:
            raise FlowstoneError(
                f"Unclosed tags such as <a> or <font> make the page over {MAX_RATIO} times its size."
            )
