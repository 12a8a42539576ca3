"""Outlines Python: imports, classes, signatures and short assignments, with `...` for the rest."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from flowstone.compress.code.source import Keywords, Source

MAX_VALUE = 40
MAX_BODY = 26
MAX_CONSTANTS = 6  # in a row; a longer run is a table of data
STEP = "    "

_DEFINITIONS = ("function_definition", "class_definition")
_KEPT = (
    "import_statement",
    "import_from_statement",
    "future_import_statement",
    "type_alias_statement",
    "raise_statement",
)
_SIMPLE = ("return_statement", "pass_statement", "raise_statement", "expression_statement")
_RAISED = re.compile(r"raise\s+((?:\w+\.)*_?[A-Z]\w*|\w+\.error\b|error\b)")


class Outline:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._landmarks = Keywords(source, "def|class|raise|import")

    def text(self) -> str:
        return "\n".join(self._block(self._source.root, ""))

    def _block(self, block: Node, indent: str) -> list[str]:
        lines: list[str] = []
        gone: list[Node] = []
        run = 0
        for statement in block.named_children:
            if statement.is_extra or _is_docstring(statement):
                continue
            name = self._constant(statement)
            run = run + 1 if name else 0
            is_data = run > MAX_CONSTANTS and block.type == "module" and name not in self._source.wanted
            if not is_data and (kept := list(self._statement(statement, indent))):
                lines += [*self._gap(gone, indent), *kept]
                gone = []
            else:
                gone.append(statement)
        return lines + self._gap(gone, indent)

    def _constant(self, statement: Node) -> str:
        """The name that a statement assigns, unless it also declares a type."""
        node = statement.children[0] if statement.type == "expression_statement" else statement
        is_plain = node.type == "assignment" and not node.child_by_field_name("type")
        return self._source.text(node.children[0]) if is_plain else ""

    def _gap(self, gone: list[Node], indent: str) -> list[str]:
        if len(gone) == 1 and gone[0].type == "pass_statement":
            return [f"{indent}pass"]
        return [f"{indent}... #{self._source.lines(gone[0], gone[-1])}"] if gone else []

    def _statement(self, node: Node, indent: str) -> Iterator[str]:
        definition = node.child_by_field_name("definition") or node
        if node.type in _KEPT or self._is_wanted(definition):
            yield indent + self._source.text(node)
        elif definition.type == "function_definition":
            yield from self._function(definition, indent)
        elif definition.type == "class_definition":
            yield from self._decorators(definition, indent)
            yield from self._compound(definition, indent)
        elif node.type == "expression_statement" and node.children[0].type == "assignment":
            yield indent + self._assignment(node.children[0])
        elif self._landmarks.within(node):
            yield from self._compound(node, indent)

    def _is_wanted(self, definition: Node) -> bool:
        """A nested function is kept with the one around it, whose variables it uses."""
        if definition.type != "function_definition" or not self._source.wanted:
            return False
        names = (node.child_by_field_name("name") for node in self._landmarks.within(definition))
        return any(self._source.text(name) in self._source.wanted for name in names)

    def _compound(self, node: Node, indent: str) -> Iterator[str]:
        for child in node.children:
            if child.type == "block":
                yield indent + self._header(node)
                inner = self._indent(child) or indent + STEP
                yield from self._block(child, inner) or [f"{inner}..."]
            elif child.type.endswith("_clause") and child.type != "with_clause":
                yield from self._compound(child, indent)

    def _function(self, node: Node, indent: str) -> Iterator[str]:
        """A class inside a function comes here too, so that its methods are indented afresh."""
        body = node.child_by_field_name("body") or node
        nested: list[Node] = []
        raised: dict[str, None] = {}
        for inner in self._landmarks.within(body):
            if nested and inner.start_byte < nested[-1].end_byte:
                continue
            if inner.type in _DEFINITIONS:
                nested.append(inner)
            elif match := _RAISED.match(self._source.text(inner)):
                raised[match[1]] = None
        note = f"... #{self._source.lines(node)}" + (f" raises {', '.join(raised)}" if raised else "")
        if body.named_child_count <= 2 and not nested:
            note = self._one_liner(body) or note
        yield from self._decorators(node, indent)
        yield indent + self._header(node) + (f"\n{indent}{STEP}{note}" if nested else f" {note}")
        for inner in nested:
            yield from self._function(inner, indent + STEP)

    def _one_liner(self, body: Node) -> str:
        """A body that costs no more than its marker would."""
        statements = [child for child in body.named_children if not _is_docstring(child)]
        text = (
            self._source.text(statements[0]) if len(statements) == 1 and statements[0].type in _SIMPLE else ""
        )
        return text if len(text) <= MAX_BODY and "\n" not in text else ""

    def _decorators(self, definition: Node, indent: str) -> Iterator[str]:
        if definition.parent and definition.parent.type == "decorated_definition":
            decorators = (child for child in definition.parent.children if child.type == "decorator")
            yield from (indent + self._source.text(child).rstrip() for child in decorators)

    def _assignment(self, node: Node) -> str:
        value, text = node.child_by_field_name("right"), self._source.text
        while value and value.type == "assignment":
            value = value.child_by_field_name("right")
        if (
            value is None
            or text(node.children[0]) in self._source.wanted
            or value.end_byte - value.start_byte <= MAX_VALUE
        ):
            return text(node)
        return f"{self._source.between(node.start_byte, value.start_byte)}... #{self._source.lines(node)}"

    def _header(self, node: Node) -> str:
        colon = next(child for child in node.children if child.type == ":")
        return self._source.between(node.start_byte, colon.end_byte)

    def _indent(self, block: Node) -> str:
        """The source's own, which a function that is kept whole depends on. Empty after `if x: `."""
        first = next((child for child in block.named_children if not child.is_extra), block)
        before = self._source.between(first.start_byte - first.start_point[1], first.start_byte)
        return before if before.isspace() else ""


def _is_docstring(statement: Node) -> bool:
    return statement.type == "expression_statement" and statement.children[0].type == "string"
