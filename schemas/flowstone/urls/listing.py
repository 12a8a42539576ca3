"""Reads the URLs out of a list as people save one: a URL a line, or a table with a column of them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from flowstone.events.errors import InputError
from flowstone.urls.identity import seed_url
from flowstone.urls.secrets import replace_secrets, split_userinfo, words_of

_PADDING = " \t\u00a0\u3000\u200b\ufeff\x1a"
_QUOTES = ('""', "''", "<>", "“”", "‘’")
_SCHEME = re.compile(r"https?://", re.IGNORECASE)
_BARE = re.compile(
    r"(?:(?:[\w-]+\.)+[^\W\d][\w-]+\.?|localhost|[\d.]{7,15}|\[[\da-f:]+\]|[\w-]+(?=:\d|/))(?::\d+)?(?:[/?#]\S*)?"
)
_COMMENT = re.compile(r"\s+(?:#|//\s).*")
_HEADING = re.compile(
    r"\b(?:urls?|uris?|links?|href|seeds?|loc|web-?sites?)\b|^(?:address|site|page|domain|host)s?$"
)
_CELLS = re.compile(r"[^\W_](?:[\w,;|&'-]|\.(?![A-Za-z]))*")  # words and numbers, and no file name
_SEPARATORS = "\t;,|"


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_urls(text: str, source: str) -> list[str]:
    """As they were typed, each checked. Raises InputError, which names `source` and the line."""
    lines = re.split(r"\r\n|[\r\n]", text)
    if declared := re.fullmatch(r'"?sep=(.)"?', lines[0].strip(" \ufeff")):  # Excel's
        lines[0] = ""
    lines = [
        "" if line.strip(_PADDING).startswith(("#", "//")) and not _is_header(line) else line
        for line in lines
    ]
    try:
        separator = declared[1] if declared else _separator(lines, source)
        rows = list(_rows(lines, separator))
    except csv.Error as error:
        raise InputError(f"{source} cannot be read as a table: {error}.") from None
    column, start = _column(rows, source)
    widths = {len(row.cells) for row in rows[start:]}
    header = rows[start - 1].cells if start else []
    width = len(header) if any(_HEADING.search(words_of(cell)) for cell in header) else 0
    urls = []
    for row in rows[start:]:
        cell = row.cells[column] if column < len(row.cells) else ""
        is_heading = start and _HEADING.search(words_of(cell)) and not _is_url(cell)  # of a file joined on
        if not is_heading and (cell or any(map(_SCHEME.match, row.cells))):
            place, line = f"{source}:{row.line}", lines[row.line - 1]
            is_wide = any(row.cells[width:]) if width > 1 else len(widths) > 1 and len(row.cells) > 1
            if (
                separator
                and is_wide
                and re.search(rf"{re.escape(cell + separator)}\S", line)
                and separator != "\t"
            ):
                raise InputError(
                    f"{place}: {separator!r} may be part of the URL or end it. Put the URL in quotes."
                )
            # In a table or in quotes, it is plain where the URL ends.
            is_bounded = separator or line.strip(_PADDING)[:1] in "\"'<"
            urls.append(
                _checked(cell.replace(" ", "%20") if is_bounded and _SCHEME.match(cell) else cell, place)
            )
    if not urls:
        raise InputError(f"{source} holds no URL.")
    return urls


def _separator(lines: list[str], source: str) -> str | None:
    """None for a plain list. A URL may hold any separator but a tab, so one counts only where none can."""
    filled = [(number, _COMMENT.sub("", line).strip(" ")) for number, line in enumerate(lines, 1)]
    filled = [(number, line) for number, line in filled if line.strip(_PADDING)]
    if len(filled) > 1 and _HEADING.fullmatch(words_of(filled[0][1])) and _is_url(_cell(filled[1][1])):
        return next((each for each in _SEPARATORS if each in filled[0][1]), None)
    votes: Counter[str] = Counter()
    for _, line in filled:
        votes.update(each for each in _SEPARATORS if each in line and _is_divided(line, each))
    for separator, _ in votes.most_common():
        if any(_is_url(cell) for row in _rows(lines, separator) for cell in row.cells):
            return separator
    for separator in _SEPARATORS:
        # "/a,Shop" may be a path. Where each line ends in a capitalized word it is likelier a column.
        ends = [line.partition(separator)[2] for _, line in filled]
        if ends and all(_CELLS.fullmatch(end) for end in ends):
            if all(end[0].isupper() for end in ends):
                return separator
            if len(ends) > 1 and not all("?" in line or "#" in line for _, line in filled):
                raise InputError(
                    f"{source}:{filled[0][0]}: {separator!r} may start another column or be part of the URL. "
                    'Add a header row: "url" alone, or a name for each column.'
                )
    return None


def _is_divided(line: str, separator: str) -> bool:
    """Whether the line can only be read as several cells."""
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    if len(cells) < 2:
        return False
    first, rest = _cell(cells[0]), line.partition(separator)[2]
    if separator == "\t" or line[0] in "\"'":
        return True
    if not _is_url(first):  # a heading or a name, unless a URL's own separator cut it
        return not any(other in first for other in _SEPARATORS) and "://" not in first
    has_path = re.search(r"[/?#]", _SCHEME.sub("", first, count=1))
    starts_url = _SCHEME.match(rest) and not re.search(r"[?#]", first)
    return not has_path or bool(starts_url) or not rest.strip(separator) or bool(re.search(r'[\s"]', rest))


def _is_header(line: str) -> bool:
    """Of a table whose first column is the row's number."""
    return line.startswith(tuple(f"#{each}" for each in _SEPARATORS)) and bool(
        _HEADING.search(words_of(line))
    )


def _rows(lines: list[str], separator: str | None) -> Iterator[_Row]:
    if separator is None:
        yield from (_Row(number, [cell]) for number, line in enumerate(lines, 1) if (cell := _cell(line)))
        return
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=separator, skipinitialspace=True)
    last = 0
    for cells in reader:
        if any(_SCHEME.match(line) for line in lines[last + 1 : reader.line_num] if separator in line):
            raise csv.Error(f"the quote in line {last + 1} is not closed")
        if any(cells := [_cell(cell) for cell in cells]):
            yield _Row(last + 1, cells)
        last = reader.line_num


def _cell(text: str) -> str:
    text = _COMMENT.sub("", text.strip(_PADDING))
    return (text[1:-1] if text[:1] + text[-1:] in _QUOTES else text).strip(_PADDING)


def _column(rows: list[_Row], source: str) -> tuple[int, int]:
    """The column of the URLs, and the first row below any title and header."""
    for matches in (_SCHEME.match, _is_url):
        if found := Counter(place for row in rows for place, cell in enumerate(row.cells) if matches(cell)):
            break
    else:
        return 0, int(bool(rows and _HEADING.search(words_of(rows[0].cells[0]))))
    first = next(
        n for n, row in enumerate(rows) if any(_is_url(row.cells[at]) for at in found if at < len(row.cells))
    )
    header = [words_of(cell) for cell in rows[first - 1].cells] if first else []
    named = [place for place, name in enumerate(header) if _HEADING.search(name)]
    for column in ([at for at in named if _HEADING.fullmatch(header[at])], named, list(found)):
        column = [
            at for at in column if any(_is_url(cell) for row in rows for cell in row.cells[at : at + 1])
        ]
        if len(column) == 1:
            # Lines above the first URL are a title or a header, unless they are a URL gone wrong.
            slips = (n for n in range(first) if any("://" in cell for cell in rows[n].cells[column[0] :][:1]))
            return column[0], next(slips, first)
    places = " and ".join(str(place + 1) for place in sorted(found))
    raise InputError(f'{source}: columns {places} hold URLs. Add a header row that calls one of them "url".')


def _is_url(cell: str) -> bool:
    return bool(_SCHEME.match(cell) or _BARE.fullmatch(cell))


def _checked(cell: str, place: str) -> str:
    shown = replace_secrets(split_userinfo(cell)[0], lambda *_: "masked")
    try:
        seed_url(shown)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    if not _is_url(cell):
        raise InputError(f"{place}: {shown[:200]!r} is not a URL. Give one such as https://example.org/.")
    if re.search(r"\s", cell):
        raise InputError(
            f"{place}: {shown[:200]!r} holds a space. Write it as %20, or start a comment with #."
        )
    return cell
