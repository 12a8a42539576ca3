"""What a template's scripts do to each of its pages, as edits that need no browser."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
import tinycss2
from turbohtml import Document, Element

RULES = "style[data-fs-rules]"  # what the browser wrote to make a page's controls work

Action = Literal["set", "class", "style", "afterbegin", "beforeend", "afterend", "inner", "wrap", "remove"]


class Edit(msgspec.Struct, frozen=True, array_like=True):
    """Applies to every element that `selector` finds. A `value` of None takes `name` away."""

    selector: str
    action: Action
    name: str = ""
    value: str | None = None


encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(list[Edit]).decode


def apply(document: Document, edits: Sequence[Edit]) -> bool:
    """False if it leaves the page with rules for controls that it does not have."""
    found = {selector: document.select(selector) for selector in {edit.selector for edit in edits}}
    # Backwards, so that what is put in one place ends in its first order.
    at_front = [edit for edit in reversed(edits) if edit.action in ("afterbegin", "afterend")]
    for edit in (*(edit for edit in edits if edit.action not in ("afterbegin", "afterend")), *at_front):
        for element in found[edit.selector]:
            _apply(element, edit)
    return not edits or is_consistent(document)


def is_consistent(document: Document) -> bool:
    sheets = document.select(RULES)
    needed = "".join(sheet.text for sheet in sheets if sheet.attr("data-fs-rules") == "needed")
    names = {piece.partition('"')[0] for piece in needed.split('[data-fs="')[1:]}
    states = {each.attr("id") for each in document.select("input[data-fs-part]")}
    rules = "".join(sheet.text for sheet in sheets)
    return (
        names <= {each.attr("data-fs") for each in document.select("[data-fs]")}
        and {piece.partition(":")[0] for piece in needed.split(":has(#")[1:]} <= states
        and all(label.attr("for") in states for label in document.select("label[data-fs-part]"))
        and all(f"#{str(state).removesuffix('-0')}" in rules for state in states)
    )


def declarations(style: str | None) -> dict[str, str]:
    """Those of a style attribute, by property."""
    return {
        each.lower_name: tinycss2.serialize(each.value).strip() + "!important" * each.important
        for each in tinycss2.parse_blocks_contents(style or "")
        if each.type == "declaration"
    }


def _apply(element: Element, edit: Edit) -> None:
    match edit.action, edit.value:
        case "set", None:
            element.attrs.pop(edit.name, None)
        case "set", str(value):
            element.attrs[edit.name] = value
        case "class", value:
            (element.remove_class if value is None else element.add_class)(edit.name)
        case "style", value:
            styles = declarations(element.attr("style")) | {edit.name: value or ""}
            element.attrs["style"] = _written(styles.items())
        case "inner", str(markup):
            element.set_inner_html(markup)
        case "wrap", str(attributes):
            element.wrap(Element(edit.name, msgspec.json.decode(attributes)))
        case "remove", _:
            element.extract()
        case "afterbegin" | "beforeend" | "afterend" as place, str(markup) if element.parent is not None:
            element.insert_adjacent_html(place, markup)


def _written(styles: Iterable[tuple[str, str]]) -> str:
    return ";".join(f"{name}:{value}" for name, value in styles if value)
