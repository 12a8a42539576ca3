"""Rewrites lines that share words so that those stand once. Every word and the order stay. Pure.

[next 3 lines: -rw-r--r-- 1 ann staff {} May 1 {}]        src/{a.py,b.py,c.py}
120 a.py
...
"""

import re
from collections.abc import Iterator
from itertools import groupby, takewhile

MIN_RUN = 4
MIN_GAIN = 20  # characters, for a run
MAX_NAMES = 40  # on one line

_WORD = re.compile(r"\S+")
_LABEL = re.compile(r"^ *(?:[\d.]+[KMGT]?|[0-9a-f]{32,}|[A-Z?!]{1,2})[ \t]+(?=\S)")
_PATH = re.compile(r"(?=.*[/\\])(?:[A-Za-z]:\\)?[^\s:,{}\[\]\"'<>|=][^\t:,{}\"<>|]*")


def by_words(lines: list[str], separator: str = " ") -> list[str]:
    """Padding goes. With another `separator`, the words are the cells of a table."""
    if any(line.startswith("[next ") for line in lines):
        return lines
    out: list[str] = []
    for _, group in groupby(lines, lambda line: (len(_cells(line, separator)), _indent(line, separator))):
        run = list(group)
        apart = [
            line
            for _, alike in groupby(run, lambda line: _cells(line, separator)[:1])
            for line in _folded(list(alike), separator)
        ]
        headed = [run[0], *_folded(run[1:], separator)]
        out += min(_folded(run, separator), headed, apart, key=_size)
    return out


def _cells(line: str, separator: str) -> list[str]:
    return line.split() if separator == " " else line.split(separator)


def _indent(line: str, separator: str) -> str:
    return line[: len(line) - len(line.lstrip())] if separator == " " else ""


def _size(lines: list[str]) -> int:
    return sum(len(" ".join(line.split())) + 1 for line in lines)


def _folded(run: list[str], separator: str) -> list[str]:
    if len(run) < MIN_RUN or any("{}" in line or (separator != " " and '"' in line) for line in run):
        return run
    rows = [_cells(line, separator) for line in run]
    varies = [len(set(column)) > 1 for column in zip(*rows, strict=True)]
    if all(varies) or not any(varies) or (separator == " " and not _is_aligned(run)):
        return run
    form = separator.join("{}" if differs else cell for cell, differs in zip(rows[0], varies, strict=True))
    rest = (separator.join(c for c, differs in zip(row, varies, strict=True) if differs) for row in rows)
    folded = [f"[next {len(run)} lines: {_indent(run[0], separator)}{form}]", *rest]
    return folded if _size(folded) + MIN_GAIN < _size(run) else run


def _is_aligned(run: list[str]) -> bool:
    """Where padding tells which cell is empty, words in one place may belong to different columns."""
    if not any("  " in line.strip() or "\t" in line.strip() for line in run):
        return True
    columns = zip(*([word.span() for word in _WORD.finditer(line)] for line in run), strict=True)
    return all(max(start for start, _ in spans) < min(end for _, end in spans) for spans in columns)


def is_paths(text: str) -> bool:
    """Also with a word before each, as from du, wc, sha256sum and git status."""
    lines = [_LABEL.sub("", line.rstrip("\r")) for line in text.split("\n", 200)[:200] if line.strip()]
    return len(lines) >= 2 * MIN_RUN and sum(map(_is_path, lines)) >= 0.8 * len(lines)


def _is_path(line: str) -> bool:
    return line.count(" ") < 4 and not line.startswith("#") and _PATH.fullmatch(line) is not None


def by_folders(lines: list[str]) -> list[str]:
    """A folder that all paths start with is named once, too."""
    if any(re.search(r"[/\\]\{|^\[each path", line) for line in lines):
        return lines
    if 2 * sum(_LABEL.match(line) is not None for line in lines) > len(lines):
        return lines if any(line.startswith("[next ") for line in lines) else list(_labelled(lines))
    shared = "".join(
        a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(min(lines), max(lines), strict=False))
    )
    root = _folder(shared) if all(map(_is_path, lines)) else ""
    root = root if len(root) > 4 and root not in lines else ""
    rest = _braced([line.removeprefix(root) for line in lines]) if root else _braced(lines)
    return [f"[each path starts with {root}]", *rest] if root else list(rest)


def _labelled(lines: list[str]) -> Iterator[str]:
    def folder_of(line: str) -> str:
        label = _LABEL.match(line)
        path = line[label.end() :] if label else ""
        return _folder(path.rstrip("/")) if " " not in path and _is_path(path) else ""

    for folder, group in groupby(lines, folder_of):
        if len(run := list(group)) * len(folder) <= len(folder) + MIN_GAIN:
            yield from run
            continue
        yield f"[next {len(run)} lines: {{}} {folder}{{}}]"
        for label, path in map(str.split, run):
            yield f"{label} {path.removeprefix(folder)}"


def _folder(path: str) -> str:
    return path[: max(path.rfind("/"), path.rfind("\\")) + 1]


def _braced(lines: list[str]) -> Iterator[str]:
    for folder, group in groupby(lines, lambda line: _folder(line.rstrip("/")) if _is_path(line) else ""):
        run = list(group)
        if not folder or len(run) == 1:
            yield from run
            continue
        names = [line.removeprefix(folder) for line in run]
        for start in range(0, len(names), MAX_NAMES):
            yield f"{folder}{{{','.join(names[start : start + MAX_NAMES])}}}"
