"""Parses source code, whose language is told by the ending of its name or else by its look."""

import bisect
import importlib
import re
from dataclasses import dataclass
from functools import cache, lru_cache

from tree_sitter import Language, Node, Parser

from flowstone.compress.options import Options

_ENDINGS = {
    "python": "py pyi pyw",
    "javascript": "js mjs cjs jsx",
    "typescript": "ts mts cts",
    "tsx": "tsx",
    "go": "go",
    "rust": "rs",
    "java": "java",
    "c": "c h",
}
# What a line of each language may start with.
_LOOKS = {
    "python": r"(?:async )?def \w+\(|class \w+(?:\(.*\))?:|from [\w.]+ import |import [\w.]+\r?$",
    "go": r"package \w+\r?$|func [\w(]|type \w+ (?:struct|interface) \{",
    "rust": r"(?:pub(?:\(\w+\))? )?(?:(?:async |const |unsafe )?fn \w|use \w+::|mod \w+|trait )"
    r"|impl[ <]|#!?\[\w",
    "java": r"(?:package|import) (?:static )?\w+\.[\w.*]+;|@Override"
    r"|(?:public|private|protected) [\w<][^\s(:]* [\w<]",
    "c": r"# ?(?:include ?[<\"]|define \w|ifn?def \w)|typedef |(?:static|extern|void|int) [\w *]{1,80}\(",
    "javascript": r"(?:export |async |\()?function\b|(?:const|let|var) (?:[\w$]+ =|\{)|import .* from ['\"]"
    r"|export \w|module\.exports|['\"]use strict|class \w+ (?:extends|\{)|interface \w+ \{|declare \w",
}
_SUPERSETS = {"javascript": ("javascript", "typescript", "tsx")}
_OPENING = re.compile(
    r"""[#@;(!]|/[/*]|r?["']|(?:import|from|use|pub|extern|type|struct|enum|class) |[\w.$]+ = """
)
_NAME = re.compile(r"[\w$]+")

SAMPLE = 30_000
MAX_UNREAD_C = 0.1


@dataclass(frozen=True, slots=True)
class Source:
    language: str
    data: bytes
    root: Node
    first_line: int
    wanted: frozenset[str]  # the words of the query

    def text(self, node: Node | None) -> str:
        return self.between(node.start_byte, node.end_byte) if node else ""

    def between(self, start: int, end: int) -> str:
        return self.data[start:end].decode(errors="surrogatepass")

    def lines(self, first: Node, last: Node | None = None) -> str:
        start, end = first.start_point[0] + self.first_line, (last or first).end_point[0] + self.first_line
        return f"{start}-{end}" if end > start else str(start)


class Keywords:
    """Finds nodes by the keyword that they hold, which is much faster than a walk through every node."""

    def __init__(self, source: Source, keywords: str) -> None:
        self._nodes = []
        for match in re.finditer(rf"(?:{keywords})\b".encode(), source.data):
            leaf = source.root.descendant_for_byte_range(*match.span())
            if leaf and leaf.type == match[0].decode() and leaf.parent:
                self._nodes.append(leaf.parent)
        self._nodes.sort(key=lambda node: node.start_byte)
        self._starts = [node.start_byte for node in self._nodes]

    def within(self, node: Node) -> list[Node]:
        first, last = (bisect.bisect_left(self._starts, at) for at in (node.start_byte, node.end_byte))
        return self._nodes[first:last]


def candidates(text: str, options: Options) -> tuple[str, ...]:
    """The languages worth trying, likeliest first."""
    ending = options.name.partition("?")[0].rpartition(".")[2].lower()
    language = next((name for name, endings in _ENDINGS.items() if ending in endings.split()), "")
    likeliest = [language] if language else _by_look(text[:SAMPLE].lstrip("\ufeff"))
    return tuple(each for name in likeliest for each in _SUPERSETS.get(name, (name,)))


@lru_cache(4)  # A text is recognized, then parsed.
def _by_look(sample: str) -> list[str]:
    """Failing to parse is slow, so a log or a manual that merely quotes code must stop here."""
    lines = [line.lstrip()[:200] for line in sample.split("\n") if line.strip()]
    starts = "\n" + "\n".join(lines)
    scores = {name: len(re.findall(f"(?m)\n(?:{look})", starts)) for name, look in _LOOKS.items()}
    best = max(scores.values())
    if not best or "\n```" in sample:
        return []
    if not _OPENING.match(lines[0]) and not any(re.match(look, lines[0]) for look in _LOOKS.values()):
        return []
    return sorted((name for name in scores if 3 * scores[name] >= best), key=lambda name: -scores[name])[:2]


def parsed(text: str, options: Options) -> Source | None:
    data = text.removeprefix("\ufeff").encode(errors="surrogatepass")
    for language in candidates(text, options):
        root = Parser(grammar(language)).parse(data).root_node
        # No grammar can read C's macros, so nearly every real file has a few spots that do not parse.
        if not root.has_error or (language == "c" and _unread(root) <= MAX_UNREAD_C * len(data)):
            return Source(
                language, data, root, options.first_line, frozenset(_NAME.findall(options.query or ""))
            )
    return None


@cache
def grammar(language: str) -> Language:
    if language in ("typescript", "tsx"):
        return Language(getattr(importlib.import_module("tree_sitter_typescript"), f"language_{language}")())
    return Language(importlib.import_module(f"tree_sitter_{language}").language())


def _unread(root: Node) -> int:
    size, waiting = 0, [root]
    while waiting:
        node = waiting.pop()
        if node.is_error or node.is_missing:
            size += max(node.end_byte - node.start_byte, 20)
        else:
            waiting += [child for child in node.children if child.has_error]
    return size
