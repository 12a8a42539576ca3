"""Folds the languages with braces: comments go, and bodies and long literals become a comment in brackets."""

import bisect
import re
from collections.abc import Iterator
from functools import cache

from tree_sitter import Node, Query, QueryCursor

from flowstone.compress.code.source import Source, grammar

MIN_BODY = 32  # bytes; a marker is no shorter
MIN_LITERAL = 200

_SCRIPT = """
[(function_declaration) (generator_function_declaration) (function_expression) (generator_function)
 (arrow_function) (method_definition) (class_static_block)] @function
(class_declaration) @type (comment) @comment
[(array) (object) (string) (template_string)] @literal
(throw_statement) @raise
"""
_TYPED = _SCRIPT + "[(interface_declaration) (type_alias_declaration) (abstract_class_declaration)] @type"
_QUERIES = {
    "javascript": _SCRIPT,
    "typescript": _TYPED,
    "tsx": _TYPED,
    "go": """[(function_declaration) (method_declaration) (func_literal)] @function (type_declaration) @type
        (comment) @comment [(literal_value) (raw_string_literal)] @literal""",
    "rust": """(function_item) @function [(struct_item) (enum_item) (impl_item) (trait_item)] @type
        [(line_comment) (block_comment)] @comment (array_expression) @literal""",
    "java": """[(method_declaration) (constructor_declaration) (compact_constructor_declaration)
        (lambda_expression)] @function [(class_declaration) (record_declaration)] @type
        [(line_comment) (block_comment)] @comment (array_initializer) @literal (throw_statement) @raise""",
    "c": "(function_definition) @function (comment) @comment (initializer_list) @literal",
}
_BLOCKS = ("statement_block", "block", "constructor_body", "compound_statement")
_STATEMENTS = (
    "function_declaration",
    "generator_function_declaration",
    "function_item",
    "function_definition",
)
_NAMING_FIELDS = {"variable_declarator": "name", "assignment_expression": "left", "pair": "key"}
_THROWN = re.compile(r"throw\s+(?:new\s+([\w.$]+)|([\w.$]+)\()")
_FAILURES = {
    "go": re.compile(r"\b(?:return\b.{0,200}?\b(?=Err[A-Z])|(?=panic\())(\w+)"),
    "rust": re.compile(r"\b(panic!|(?<=Err\()[A-Z]\w*(?:::\w+)*)"),
}
_DIRECTIVES = ("//go:", "/// <reference")


class Folding:
    def __init__(self, source: Source) -> None:
        self._source = source
        captures = QueryCursor(_query(source.language)).captures(source.root)
        found = ((node, role) for role, nodes in captures.items() for node in nodes)
        self._found = sorted(found, key=lambda pair: (pair[0].start_byte, -pair[0].end_byte))
        self._starts = [node.start_byte for node, _ in self._found]

    def text(self) -> str:
        return self._folded(0, len(self._source.data)).strip()

    def _within(self, start: int, end: int) -> list[tuple[Node, str]]:
        return self._found[bisect.bisect_left(self._starts, start) : bisect.bisect_left(self._starts, end)]

    def _folded(self, start: int, end: int) -> str:
        pieces, at = [], start
        for node, role in self._within(start, end):
            if node.start_byte < at or node.end_byte > end:
                continue
            if role == "comment" and not self._source.text(node).startswith(_DIRECTIVES):
                before = self._source.between(at, node.start_byte).rstrip(" \t")
                at = node.end_byte - self._source.text(node).endswith("\n")
                ends_line = self._source.data[at : at + 1] in b"\r\n"
                takes_line = ends_line and not before.endswith(("\\\n", "\\\r\n"))
                pieces.append(before.removesuffix("\n").removesuffix("\r") if takes_line else before + " ")
            elif (
                edit := self._body(node) if role == "function" else role == "literal" and self._literal(node)
            ):
                pieces += [self._source.between(at, edit[0].start_byte), edit[1]]
                at = edit[0].end_byte
        return "".join([*pieces, self._source.between(at, end)])

    def _literal(self, node: Node) -> tuple[Node, str] | None:
        if node.end_byte - node.start_byte < MIN_LITERAL or node.has_error:
            return None
        if any(role == "function" for _, role in self._within(node.start_byte, node.end_byte)):
            return None
        text = self._source.text(node)
        return node, f"{text[0]}/* {self._source.lines(node)} */{text[-1]}"

    def _body(self, function: Node) -> tuple[Node, str] | None:
        body = function.child_by_field_name("body")
        if body is None or body.type not in _BLOCKS:
            return None
        # A body with a missing brace, or half of an #if, may not end where the parser thinks.
        is_unsure = body.has_error and not self._is_balanced(body)
        if self._name(function) in self._source.wanted or is_unsure:
            return function, self._source.text(function)
        if body.end_byte - body.start_byte < MIN_BODY:
            return None
        raised = ", ".join(dict.fromkeys(self._raised(body)))
        note = f"/* {self._source.lines(function)}{raised and ' raises '}{raised} */"
        nested = "".join(f"\n{text}" for text in self._nested(body))
        return body, f"{{{note}{nested}\n}}" if nested else f"{{{note}}}"

    def _is_balanced(self, body: Node) -> bool:
        text = self._source.text(body)
        return text.count("{") == text.count("}") and text.count("#if") == text.count("#endif")

    def _raised(self, body: Node) -> Iterator[str]:
        if pattern := _FAILURES.get(self._source.language):
            yield from pattern.findall(self._source.text(body))
        for node, role in self._within(body.start_byte, body.end_byte):
            if role == "raise" and (match := _THROWN.match(self._source.text(node))):
                yield match[1] or match[2]

    def _nested(self, body: Node) -> Iterator[str]:
        """The named things in a body, lifted out of the statements around them."""
        at = body.start_byte
        for node, role in self._within(at, body.end_byte):
            if node.start_byte < at or not (role == "type" or (role == "function" and self._name(node))):
                continue
            at = node.end_byte
            text = self._folded(node.start_byte, at)
            if role == "type" or node.type in _STATEMENTS:
                yield text
            elif node.type == "method_definition":
                yield (
                    f"(class {{{text}}});"
                    if node.parent and node.parent.type == "class_body"
                    else f"({{{text}}});"
                )
            elif self._source.language == "java":
                yield f"new Object() {{{text}}};"
            elif node.parent and node.parent.type == "pair":
                yield f"({{{self._source.text(_label(node))}: {text}}});"
            elif label := self._source.text(_label(node)):
                yield f"{label} = {text};"
            else:
                yield f"({text});"

    def _name(self, function: Node) -> str:
        name = function.child_by_field_name("name") or _label(function)
        while declarator := (name or function).child_by_field_name("declarator"):
            name = declarator
        return self._source.text(name).rpartition(".")[2]


def _label(function: Node) -> Node | None:
    """What a function with no name of its own is assigned to."""
    parent = function.parent
    if parent and parent.type.endswith("field_definition"):
        return parent.child_by_field_name("name") or parent.child_by_field_name("property")
    field = _NAMING_FIELDS.get(parent.type) if parent else None
    return parent.child_by_field_name(field) if parent and field else None


@cache
def _query(language: str) -> Query:
    return Query(grammar(language), _QUERIES[language])
