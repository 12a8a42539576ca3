"""Search results, as grep and ripgrep print them: every line, under its file's name.

For a budget, there is each file with its count, and a sample: the lines that match the query, then each
file's first lines that are not alike.
"""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby, zip_longest

from flowstone.compress import sampling, tokens
from flowstone.compress.options import Options, Shrunk

SAMPLE = 40  # lines in all, though each file shows one
MAX_FILES_SAMPLED = 100
MAX_LINE = 200

_PATH = r"(?:[A-Za-z]:\\)?[^\s:\"\[{<][^:\"\t]{0,250}"
_MATCH = re.compile(rf"({_PATH}):(?!:)(?:(\d+):)?(.*)")
_UNDER_HEADING = re.compile(r"(\d+)([:-])(.*)")
_FILE = re.compile(
    r"(?:\S*[/\\]\S*(?: \S+){0,3})?\.[A-Za-z]\w{0,9}|\S+\.[A-Za-z]\w{0,9}|[\w.@-]*/[\w./@-]*|[A-Z][a-z]+file"
)
_DIAGNOSIS = re.compile(r"(?:\d+:)? (?:fatal error|error|warning|note)\b|\d+: [A-Z]+\d+ ")


@dataclass(slots=True)
class _Results:
    files: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # each match's number and text
    context: int = 0  # lines around the matches
    others: list[str] = field(default_factory=list)  # such as grep's own errors


def recognizes(text: str, options: Options) -> bool:
    lines = [line[:400] for line in text.split("\n", SAMPLE * 2)[: SAMPLE * 2]]
    results = _parse(lines)
    found = list(chain.from_iterable(results.files.values()))
    # A logger's name and a compiler's diagnosis look much like a file's match.
    doubtful = sum(bool(_DIAGNOSIS.match(line)) for _, line in found) + sum(
        not number and "/" not in path and line.startswith(" ") and not line.startswith("  ")
        for path, matches in results.files.items()
        for number, line in matches
    )
    return len(found) > max(2, doubtful * 2) and len(found) + results.context >= len(results.others) * 4


def shrink(text: str, options: Options) -> Shrunk | None:
    lines = text.split("\n")
    results = _parse(lines)
    matches = [(path, *match) for path, found in results.files.items() for match in found]
    grouped = "\n".join(_grouped(lines, results.files.keys()))
    if options.budget is None or not matches or not tokens.exceeds(grouped, options.budget):
        return Shrunk(grouped, "")
    texts = [f"{number}{':' * bool(number)}{_clipped(line, options.query)}" for _, number, line in matches]
    asked = sampling.matching([f"{path}:{line}" for path, _, line in matches], options.query)
    names = "\n".join([*results.others, *(f"{path} (10)" for path in results.files)])
    wanted = ((index, f" {texts[index]}") for index in dict.fromkeys([*asked, *_sample(results)]))
    kept = sorted(sampling.affordable(wanted, options.budget - tokens.count(names)))
    shown = {path: [f"{path} ({len(found)})"] for path, found in results.files.items()}
    for index in kept:
        shown[matches[index][0]].append(f" {texts[index]}")
    gone = len(matches) - len(kept)
    omissions = [f"{gone:,} of {len(matches):,} matches in {len(shown):,} files"] if gone else []
    omissions += [f"{results.context:,} lines of context"] if results.context else []
    omitted = ", ".join(omissions) or "indentation and the ends of long lines"
    return Shrunk("\n".join(chain(*shown.values(), results.others)), omitted)


def _grouped(lines: list[str], paths: Container[str]) -> Iterator[str]:
    """As `rg --heading` has it. A blank line ends a file's group, and a file with one line keeps its form."""

    def path_of(line: str) -> str:
        ends = (mark.start() for mark in re.finditer("[:-]", line[:261]))
        return max((line[:end] for end in ends if line[:end] in paths), key=len, default="")

    heading = ""
    for path, group in groupby(lines, path_of):
        run = list(group)
        if path and (len(run) > 1 or path == heading):
            yield from [] if path == heading else ["", path][not heading :]
            rest = (line.removeprefix(path) for line in run)
            yield from (line[1:] if re.match(r"([:-])\d+\1", line) else line for line in rest)
            heading = path
        elif run == ["--"]:
            yield "--"
        else:
            yield from [""] * bool(heading) + run
            heading = ""


def _parse(lines: list[str]) -> _Results:
    results, heading, last = _Results(), "", ""
    lines = [line.rstrip("\r") for line in lines]
    unplaced: list[str] = []  # context, if the next match is in their file
    for line, following in zip_longest(lines, lines[1:], fillvalue=""):
        if heading and (under := _UNDER_HEADING.match(line)):
            if under[2] == ":":
                results.files.setdefault(heading, []).append((under[1], under[3]))
            else:
                results.context += 1
        elif last and line.startswith(f"{last}-") and not _is_other_file(line, last):
            results.context += 1
        elif (match := _MATCH.match(line)) and _is_file(match[1]):
            last = match[1]
            results.files.setdefault(last, []).append((match[2] or "", match[3]))
            others = [before for before in unplaced if not before.startswith(f"{last}-")]
            results.context += len(unplaced) - len(others)
            results.others += others
            unplaced = []
        elif _UNDER_HEADING.match(following) and _is_file(line):
            heading = line
        elif line not in ("", "--"):
            unplaced.append(line)
    results.others += unplaced
    return results


def _is_file(path: str) -> bool:
    return len(path) <= 260 and not re.search(r"\.\w+-\d+-", path) and _FILE.fullmatch(path) is not None


def _is_other_file(line: str, last: str) -> bool:
    """bin/run-all:3:… is no context of bin/run."""
    return re.match(r"-[A-Za-z][\w./-]*:\d+:", line[len(last) :]) is not None


def _sample(results: _Results) -> list[int]:
    """Indexes among all the matches: the files take turns."""
    queues, start = [], 0
    for found in results.files.values():
        unlike: dict[str, int] = {}
        for index, (_, line) in enumerate(found, start):
            unlike.setdefault(re.sub(r"[\d\s]+", "", line[:MAX_LINE]), index)
        queues.append(list(unlike.values())[:SAMPLE])
        start += len(found)
    queues.sort(key=len, reverse=True)
    turns = [index for turn in zip_longest(*queues) for index in turn if index is not None]
    return turns[: max(SAMPLE, min(len(queues), MAX_FILES_SAMPLED))]


def _clipped(line: str, query: str | None) -> str:
    line = line.strip()
    if len(line) <= MAX_LINE:
        return line
    start = max(line.lower().find((query or "").lower()) - MAX_LINE // 2, 0)
    return f"{'…' * bool(start)}{line[start : start + MAX_LINE]}…"
