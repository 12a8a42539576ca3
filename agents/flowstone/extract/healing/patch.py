"""Writes repaired selectors into the text of a rule file, and leaves its layout and comments alone."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping

import yaml

from flowstone.extract.healing.fields import TEXT_STEP

_LOCATORS = ("selector", "xpath", "after", "text")
Edit = tuple[int, int, str]


def repaired(rule_text: str, name: str, repairs: Mapping[str, str]) -> str:
    """A unified diff of the file called `name`. It is empty if nothing changes."""
    lines = difflib.unified_diff(_lines(rule_text), _lines(rewritten(rule_text, repairs)), name, name)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def rewritten(rule_text: str, repairs: Mapping[str, str]) -> str:
    # JSON may be indented with tabs, which YAML refuses. A space keeps every offset.
    root = yaml.compose(rule_text.replace("\t", " "), yaml.SafeLoader)
    if root is None:
        return rule_text
    edits = {edit[0]: edit for path, css in repairs.items() for edit in _edits(rule_text, root, path, css)}
    for start, end, text in sorted(edits.values(), reverse=True):
        rule_text = rule_text[:start] + text + rule_text[end:]
    return rule_text


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _edits(text: str, root: yaml.Node, path: str, css: str) -> Iterator[Edit]:
    node, quoted = _find(root, path), json.dumps(css, ensure_ascii=False)
    if isinstance(node, yaml.MappingNode):
        pairs = [(key, value) for name in _LOCATORS for key, value in node.value if key.value == name]
        for key, value in pairs[:1]:
            if key.value != "selector":
                yield _replace(text, key, '"selector"' if key.style else "selector")
            if attr := _attribute(value):
                newline = "\r\n" if "\r\n" in text else "\n"
                quoted += (", " if node.flow_style else newline + " " * key.start_mark.column) + attr
            yield _replace(text, value, quoted)
    elif node is not None:
        attr = "" if path.startswith("follow.") else _attribute(node)
        yield _replace(text, node, f'{{"selector": {quoted}, {attr}}}' if attr else quoted)


def _attribute(selector: yaml.Node) -> str:
    """CSS cannot end in an attribute, as XPath can."""
    end = TEXT_STEP.search(str(selector.value))
    return f'"attr": "{end[1]}"' if end and end[1] else ""


def _replace(text: str, node: yaml.Node, new: str) -> Edit:
    start = node.start_mark.index
    # A block scalar's span takes in the line break after it.
    return start, start + len(text[start : node.end_mark.index].rstrip()), new


def _find(root: yaml.Node, path: str) -> yaml.Node | None:
    if path == "item" and (item := _child(root, "item")):
        return item
    if re.fullmatch(r"follow\.\d+", path) and (follow := _child(root, "follow")):
        return follow.value[int(path[7:])] if isinstance(follow, yaml.SequenceNode) else follow
    return _field(root, path.removeprefix("."))  # see `field_key`


def _field(node: yaml.Node, path: str) -> yaml.Node | None:
    fields = _child(node, "fields")
    for key, value in fields.value if isinstance(fields, yaml.MappingNode) else []:
        if path == key.value:
            return value if isinstance(value, yaml.Node) else None
        if path.startswith(f"{key.value}.") and (found := _field(value, path[len(key.value) + 1 :])):
            return found
    return None


def _child(node: yaml.Node, name: str) -> yaml.Node | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return next((value for key, value in pairs if key.value == name), None)
