"""A test runner's output: runs of passes are counted, and every other line stays as it is.

A pass stays too if it is slow, or if the query names it.
"""

import re
from itertools import groupby
from statistics import median

from flowstone.compress import sampling
from flowstone.compress.options import Options, Shrunk

MIN_PASSES = 8
MIN_RUN = 3
SLOW = 0.5  # seconds, if that is also ten times the median

_PASS = re.compile(
    r"\S+::.* PASSED\b(?: +\[ *\d+%\])? *$|(?:\[gw\d+\] (?:\[ *\d+%\] )?)?PASSED \S+::"  # pytest
    r"|\S.* \.\.\. ok$"  # unittest, cargo
    r"| *--- PASS: |ok  \t\S+\t(?!.*coverage)"  # go
    r"| *[✓✔√] | ?PASS +\S+\.\w+\b| +PASS \[ *[\d.]+s\] "  # jest, mocha, vitest, node, nextest
    r"| *ok \d+\b(?!.*# *(?i:skip|todo))"  # TAP
    r"|\[ +OK \] | *\d+/\d+ Test +#\d+: .* Passed +[\d.]+ sec|\S+ > .* PASSED$|  Passed \S+ \["
)
_START = re.compile(
    r"=== (?:RUN|PAUSE|CONT) +(\S+)$|\[ RUN +\] (\S+)$| +Start +\d+: (\S+)$| *# Subtest: (.+)"
)
_TAP_NOTE = re.compile(r" +(?:---|\.\.\.|duration_ms: [\d.]+|type: '\w+')$")
_TIME = re.compile(r"(?:[(\[] *|Passed +|\t)(\d+(?:\.\d+)?) ?(ms|s)(?:ec)?\b")


def recognizes(text: str, options: Options) -> bool:
    return sum(_PASS.match(line[:500].rstrip("\r")) is not None for line in text.split("\n")) >= MIN_PASSES


def shrink(text: str, options: Options) -> Shrunk | None:
    if options.lossless:
        return None
    lines = [line.rstrip("\r") for line in text.rstrip().split("\n")]
    passes = {at: _seconds(line) for at, line in enumerate(lines) if _PASS.match(line[:500])}
    slow = max(SLOW, 10 * median(passes.values() or [0]))
    numbers = list(passes)
    asked = sampling.matching([lines[at] for at in numbers], options.query or options.hint)
    gone = {at for at in passes if passes[at] < slow}.difference(numbers[index] for index in asked)
    passed = {word for at in gone for word in lines[at].split()}
    for at, line in enumerate(lines):
        if start := _START.match(line):
            following = lines[at + 1] if at + 1 < len(lines) else ""
            # What a test prints stands under its start, and would lose its name.
            is_silent = at + 1 in gone or _START.match(following)
            name = start[start.lastindex or 0]
            if is_silent and (name in passed or (at + 1 in gone and following.endswith(name))):
                gone.add(at)
        elif at - 1 in gone and _TAP_NOTE.match(line):
            gone.add(at)
    out, total = [], 0
    for is_gone, group in groupby(range(len(lines)), gone.__contains__):
        run = list(group)
        if is_gone and len(run) >= MIN_RUN:
            total += (count := sum(at in passes for at in run))
            out.append(f"[{count} passed]" if count else f"[{len(run)} that passed were started]")
        else:
            out += (lines[at] for at in run)
    return Shrunk("\n".join(out), f"the names of {total:,} tests that passed") if total else None


def _seconds(line: str) -> float:
    time = _TIME.search(line)
    return float(time[1]) / (1000 if time[2] == "ms" else 1) if time else 0
