"""Logs: the first real entry of each template, with its line number and the template's count.

A value is known by its form (it has a digit, or is a path, a host or a date), or by its company:
a word is one if many lines differ in that word alone, as user names do.

An entry is a line and the stack trace or details under it. Traces are alike only if their frames are.
The last line and the entries that match the query stay too, and so do those that stand out.
Lines with neither a time nor a level are a list and no log: they lose no word.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from itertools import groupby

from flowstone.compress import folding, sampling
from flowstone.compress.options import Options, Shrunk
from flowstone.compress.variation import variation

Template = tuple[str, ...]

VALUE = "*"
MIN_VARIANTS = 8
MIN_VARIANTS_IF_SHORT = 24  # With two other words, the one that differs is often the event itself.
MAX_WORDS_MERGED = 60

_TROUBLE = re.compile(
    r"err(?:or|no|\b)|exception|fail|fatal|panic|crit|severe|emerg|alert|warn|traceback|denied|refused"
    r"|timed? ?out|abort|killed|unable|cannot|can't|could not|segfault|corrupt|invalid|not found|not ok"
    r"|^\W*[ewf] |status<[45]"
)

_ZEROS = bytes.maketrans(b"123456789", b"000000000")
# Unlike other numbers, these tell one kind of event from another.
_STATUS_SIGNS = ("TTP/", "tatus", "xit", "rrno")
_STATUS = re.compile(
    r'(?:TTP/[\d.]+"?|tatus(?:_?[cC]ode)?"?|xit(?:ed with)?(?: code)?|rrno)[ :=]{1,3}(\d{1,3})\b'
)
_PLACE = re.compile(r"(?<![\w*])/[^\s,;|\"')\]]+|\b[A-Za-z]:\\[^\s,;|\"']*|\b(?:[0a-f]{2}:){3,}[0a-f]{2}")
_PIECE = re.compile(r"\w+(?:[-.+@~$]\w+)*|[|=]")
_VALUE_WORD = re.compile(
    r"Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|[KMGT]i?B|[a-f]{8,}"
    r"|.*\.(?:com|net|org|edu|gov|io|[a-z]{2}\.[a-z]{2})"
)
_NAME = re.compile(r"[A-Za-z]{2}[A-Za-z_.$]*0[A-Za-z_.$]{4,}")  # such as Http2Stream
_PLAIN = re.compile(r"[A-Za-z]?[a-z_.@-]+")

MIN_LINES = 20
SAMPLE = 40
HEADER = 120  # characters in which a line shows that it is a log's
MAX_LINE = 2000
MAX_DETAILS = 40
MAX_SHOWN = 40  # entries of a template that differ in more than their time, up to which all stay
MAX_TROUBLES = 100  # likewise, for errors and warnings

_OPENING = re.compile(
    r"\[ *\d+(?:\.\d+|%|/\d+)\]|#\d+ |ok |=== RUN|npm |[VDIWEF]/\w|(?:Get|Hit):\d"
    r"| *(?:[✓✔]|[A-Za-z][a-z]{2,}ing|Downloaded|Requirement|gcc|cc|g\+\+|clang|make(?:\[\d+\])?:) "
)
_TIME = re.compile(r":(?<=\d:)(?:\d\d:\d\d|\d\d?:\d\d?[:.,]\d)|1(?<!\w1)\d{9}(?:\d{3})?\b")
_LEVEL = re.compile(
    r"\b(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FATAL|PASS|PASSED|FAIL|FAILED|SKIPPED)\b"
    r"|\[(?i:debug|info|notice|warn|warning|error)\]|\blevel=|\b(?:error|warning|note)(?:\[\w+\])?: "
    r"|\.\.\. ok$"
)
_SEVERITY = re.compile(r"\b(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING)\b|\[(?i:debug|info|notice)\]|\blevel=")
_WHEN = re.compile(r"\d[\d/.-]{5,9}[ T]\d\d?:\d[\d:.,]*|\b\d\d?:\d\d:\d[\d.,]*|0x[0-9a-f]{6,}")
_RECORD = re.compile(r"\s*(?:INSERT INTO |\(\d+,|<[A-Za-z]\w* |\{?\")")  # data that has times in it
_FRAME = re.compile(r'\s+(?:at \S|File "|from \S+:\d|\d+: +\S+::|\.\.\. \d+ )|#\d+ +(?:0x|/)|Caused by: ')
_TRACEBACK = "Traceback (most recent call last)"
_GOROUTINE = re.compile(r"goroutine \d+ \[")
_SOURCE = re.compile(r"\.(?:py|[jt]sx?|go|rs|java|kt|c|cc|cpp|h|rb|php|cs)(?:::|[:(]\d)")
_DETAIL = re.compile(r"\s+\S|\d+ +\|")
_ADDRESS = re.compile(r"0x[0-9a-f]+")
_WORD = re.compile(r"[^\W\d]{2,}")


def templates_of(lines: list[str]) -> list[Template]:
    # A log has few distinct lines, and fewer words, once its digits are zeros.
    mask = cache(_masked)

    @cache
    def from_masks(masks: str) -> Template:
        return tuple(word for word, _ in groupby(masks.split()))  # Lists of values have any length.

    @cache
    def from_zeroed(line: str) -> tuple[Template, bool]:
        has_status = any(sign in line for sign in _STATUS_SIGNS)
        return from_masks(" ".join(map(mask, line.split()))), has_status

    zeroed = "\n".join(lines).encode(errors="replace").translate(_ZEROS).decode().split("\n")
    return [
        template + _statuses(line) if has_status else template
        for line, (template, has_status) in zip(lines, map(from_zeroed, zeroed), strict=True)
    ]


def is_trouble(template: Template) -> bool:
    return _TROUBLE.search(" ".join(template).lower()) is not None


def merged(templates: Iterable[Template]) -> dict[Template, Template]:
    """For those that differ from many others in one plain word, the template with that word masked."""
    families: defaultdict[Template, list[Template]] = defaultdict(list)
    is_plain = cache(_PLAIN.fullmatch)
    for size, alike in groupby(sorted(templates, key=len), len):
        members = list(alike)
        if size > MAX_WORDS_MERGED:
            break
        for at, column in enumerate(zip(*members, strict=True)):
            if len(set(column)) >= MIN_VARIANTS:
                for member in members:
                    if is_plain(member[at]):
                        families[*member[:at], "", *member[at + 1 :]].append(member)
    return {
        member: family
        for family, members in families.items()
        if len(members) >= MIN_VARIANTS and _is_telling(family, len(members))
        for member in members
        if not _TROUBLE.search(member[family.index("")].lower())
    }


def _is_telling(family: Template, variants: int) -> bool:
    fixed = sum(map(str.isalpha, family))
    return fixed > 2 or (fixed == 2 and variants >= MIN_VARIANTS_IF_SHORT)


def _statuses(line: str) -> Template:
    return tuple(f"status<{status}>" for status in _STATUS.findall(line))


def _masked(word: str) -> str:
    if "/" in word or ":" in word:
        word = _PLACE.sub(" 0 ", word)
    return " ".join([VALUE if _is_value(piece) else piece for piece in _PIECE.findall(word)])


def _is_value(piece: str) -> bool:
    return not _NAME.fullmatch(piece) if "0" in piece else _VALUE_WORD.fullmatch(piece) is not None


def recognizes(text: str, options: Options) -> bool:
    if options.name.endswith(".log"):
        return True
    lines = text.split("\n")
    sample = [line for line in lines[:: len(lines) // SAMPLE + 1] if line.strip()]
    unsigned = [line for line in sample if not is_log_line(line)]
    signed = len(sample) - len(unsigned)
    # An indented line may be source code under a trace or a compiler's error, so it weighs less.
    return signed > 1 and signed >= sum(0.25 if line[0].isspace() else 1 for line in unsigned)


def is_log_line(line: str) -> bool:
    start = line[:HEADER].rstrip()
    has_sign = _TIME.search(start) or _OPENING.match(start) or _LEVEL.search(start) or _FRAME.match(start)
    return bool(has_sign and _WORD.search(line) and not _RECORD.match(start))


def shrink(text: str, options: Options) -> Shrunk | None:
    lines = [line.rstrip("\r") for line in text.rstrip().split("\n")]
    if options.lossless:
        return _without_repeats(lines)
    if len(lines) < MIN_LINES:
        return None
    if options.budget is None and 4 * sum(map(_is_event, lines)) < len(lines):
        return Shrunk("\n".join(folding.by_words(lines)), "")
    templates = templates_of(lines)
    distinct = dict.fromkeys(templates)
    troubles = {template for template in distinct if is_trouble(template)}
    families = merged(distinct)
    entries = dict(_entries(lines, [template in troubles for template in templates]))

    groups: dict[Hashable, list[int]] = defaultdict(list)
    for start, end in entries.items():
        template = templates[start]
        place = _place(lines[start]) if template in troubles else ()
        below = tuple(map(_identity, lines[start + 1 : end], templates[start + 1 : end]))
        groups[families.get(template, template), place, below].append(start)
    counts: Counter[int] = Counter()
    notes: dict[int, str] = {}
    for alike in groups.values():
        first = alike[0]
        apart, noted = _apart(alike, lines, entries, templates[first] in troubles)
        counts.update({first: len(alike) - apart.total()} | apart)
        notes[first] = "".join(f"; {note}" for note in noted if options.budget is None)

    def shown(start: int) -> str:
        entry = lines[start : entries[start]]
        head, *rest = map(_clipped, entry) if options.budget else entry
        times = f" [×{counts[start]}{notes.get(start, '')}]" if counts[start] > 1 else ""
        return "\n".join([f"{start + options.first_line}:{head}{times}", *rest])

    def urgency(start: int) -> tuple[bool, bool, int]:
        is_grave = entries[start] > start + 1 or re.search("ERROR|FATAL|CRIT|SEVERE|FAIL|panic", lines[start])
        return not is_grave, templates[start] not in troubles, -counts[start]

    starts = list(entries)
    query = options.query or options.hint
    texts = ["\n".join(lines[start:end]) for start, end in entries.items()] if query else []
    asked = [starts[index] for index in sampling.matching(texts, query)]
    last = [start for start in starts[-1:] if entries[start] == start + 1]  # A trace is shown only once.
    wanted = dict.fromkeys([*asked, *sorted(counts, key=urgency), *last])
    kept = sorted(sampling.affordable(((start, shown(start)) for start in wanted), options.budget))
    gone = len(lines) - sum(entries[start] - start for start in kept)
    if not kept or not gone:
        return None
    omitted = f"{gone:,} of {len(lines):,} lines, ×N counts lines alike and says what varies"
    if unseen := len(counts.keys() - set(kept)):
        omitted += f", {unseen:,} of {len(counts):,} kinds not shown"
    return Shrunk("\n".join(map(shown, kept)), omitted)


def _is_event(line: str) -> bool:
    return bool(_TIME.search(line[:HEADER]) or _SEVERITY.search(line[:HEADER]))


def _apart(
    alike: list[int], lines: list[str], ends: dict[int, int], is_trouble: bool
) -> tuple[Counter[int], list[str]]:
    """Of the entries of one template, the later ones to show with their repeats, and notes on the rest."""
    if len(alike) == 1:
        return Counter(), []
    texts = [" ".join(lines[start : ends[start]]) for start in alike]
    firsts: dict[str, int] = {}
    repeats = Counter(
        firsts.setdefault(_WHEN.sub("", text), start) for text, start in zip(texts, alike, strict=True)
    )
    if len(repeats) <= (MAX_TROUBLES if is_trouble else MAX_SHOWN) or not (is_trouble or _is_event(texts[0])):
        del repeats[alike[0]]
        return repeats, []
    found = variation([_WHEN.sub("", text[:MAX_LINE]) for text in texts])
    return Counter(alike[index] for index in sorted(found.apart) if index), found.notes


def _entries(lines: list[str], troubled: list[bool]) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. A blank line is none."""
    start = 0
    while start < len(lines):
        end = start + 1
        if lines[start].strip():
            # Most lines of a log start with a time, and have nothing under them.
            if end < len(lines) and not (lines[start][0].isdigit() and lines[end][:4].isdigit()):
                end = _end(lines, start, troubled[start])
            yield start, end
        start = end


def _end(lines: list[str], start: int, is_troubled: bool) -> int:
    head, end = lines[start], start + 1
    if head.startswith("___") and head.endswith("___") and " " in head:  # pytest reports a failure
        while end < len(lines) and not lines[end].startswith(("___", "===", "---")):
            end += 1
        return end
    if _GOROUTINE.match(head):
        while end < len(lines) and lines[end].strip() and not re.match(r"\[?\d", lines[end]):
            end += 1
        return end
    in_traceback = in_trace = _TRACEBACK in head
    while end < len(lines):
        line = lines[end]
        if line.startswith(_TRACEBACK):
            in_traceback = in_trace = True
        elif _FRAME.match(line):
            in_trace = True
        elif not (_DETAIL.match(line) and (in_trace or _is_detail(line, head, is_troubled, end - start))):
            return end + in_traceback  # Python names the exception last.
        end += 1
    return end


def _is_detail(line: str, head: str, is_troubled: bool, depth: int) -> bool:
    return is_troubled and depth <= MAX_DETAILS and not head[0].isspace() and not is_log_line(line)


def _place(line: str) -> tuple[str, ...]:
    """Two failed tests, or the same error in two places of the source, are not alike."""
    return tuple(word for word in line.split() if _SOURCE.search(word)) if _SOURCE.search(line) else ()


def _identity(line: str, template: Template) -> Hashable:
    return (
        _ADDRESS.sub("", line)
        if line[:1].isspace() and (_FRAME.match(line) or _SOURCE.search(line))
        else template
    )


def _clipped(line: str) -> str:
    extra = len(line) - MAX_LINE
    return f"{line[:MAX_LINE]}[… {extra:,} more chars]" if extra > HEADER else line


def _without_repeats(lines: list[str]) -> Shrunk | None:
    runs = [(line, len(list(run))) for line, run in groupby(lines)]
    if all(times == 1 or not line for line, times in runs):
        return None
    return Shrunk("\n".join(f"{line} [×{times}]" if times > 1 else line for line, times in runs), "")
