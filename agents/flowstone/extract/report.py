"""Says how well each rule filled its fields on each site. The lines are plain text, never markup."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from flowstone.extract.rules.rule import Rule
from flowstone.extract.tally import FieldTally, Problem, Tally
from flowstone.settings.quantities import counted

MAX_EMPTY = 0.3
MAX_REPAIRS = 1000  # they travel in one event


class Report:
    def __init__(self) -> None:
        self.tallies: dict[tuple[str, str], Tally] = {}  # by site and rule
        self._lost: Counter[tuple[str, str, str]] = Counter()
        self._repaired: dict[tuple[str, str], set[str]] = {}
        self._votes: Counter[tuple[str, str, str]] = Counter()

    def add(
        self, site: str, rule: str, tally: Tally, repairs: Mapping[str, str], lost: Iterable[str]
    ) -> None:
        """One page."""
        self.tallies[site, rule] = self.tallies.get((site, rule), Tally()) + tally
        self._lost.update((site, rule, field) for field in lost)
        self._repaired.setdefault((site, rule), set()).update(repairs)
        self._votes.update((rule, *repair) for repair in repairs.items())

    def doubted(self, site: str, rule: str) -> set[str]:
        """The paths that were repaired or lost on some page."""
        lost = {path for *key, path in self._lost if key == [site, rule]}
        return lost | self._repaired.get((site, rule), set())

    def shortfalls(self, rules: Iterable[Rule], repeats: Mapping[str, int]) -> list[str]:
        """What falls short of a rule's `expect`. `repeats` has each rule's rows with a known key."""
        found = []
        for rule in rules:
            tally = sum((each for (_, name), each in self.tallies.items() if name == rule.name), Tally())
            if (rows := tally.kept - repeats.get(rule.name, 0)) < rule.expect.min_rows:
                found.append(f"{rule.name} has {counted(rows, 'row')}, and expects {rule.expect.min_rows:,}")
            for name, least in rule.expect.filled:
                field = tally.fields.get(name, FieldTally())
                if field.filled < least * max(field.seen, 1):
                    share = f"{field.filled:,} of {counted(field.seen, 'row')}"
                    found.append(f'{rule.name} has "{name}" in {share}, and expects {100 * least:g}%')
        return found

    def lines(self) -> list[str]:
        return [line for key, tally in sorted(self.tallies.items()) for line in _lines(*key, tally)]

    def warnings(self) -> list[str]:
        found = [
            (key[:2], f'"{key[2]}" stopped matching on {counted(pages, "page")}, and was not found again.')
            for key, pages in sorted(self._lost.items())
        ]
        found += [(key, text) for key, tally in sorted(self.tallies.items()) for text in _warnings(tally)]
        return [f"{rule} on {site}: {text}" for (site, rule), text in found]

    def repairs(self) -> dict[str, dict[str, str]]:
        """By rule and field, the selector that most pages agree on."""
        repairs: dict[str, dict[str, str]] = {}
        for (rule, field, selector), _ in self._votes.most_common(MAX_REPAIRS):
            repairs.setdefault(rule, {}).setdefault(field, selector)
        return repairs


def _lines(site: str, rule: str, tally: Tally) -> Iterator[str]:
    dropped = f", {tally.incomplete:,} dropped for want of a required field" if tally.incomplete else ""
    dropped += f', {tally.kept:,} kept by "where"' if tally.kept != tally.rows - tally.incomplete else ""
    yield f"{rule} on {site}: {counted(tally.rows, 'row')} from {counted(tally.pages, 'page')}{dropped}"
    width = max(map(len, tally.fields), default=0)
    for path, field in tally.fields.items():
        if field.seen:
            notes = [f"{n:,} {word}" for n, word in ((field.failed, "failed"), (field.healed, "healed")) if n]
            # Rounded down, so that 100% means every row.
            yield ", ".join([f"  {path:<{width}}  {100 * field.filled // field.seen:>3}% filled", *notes])


def left_out(repeats: int) -> list[str]:
    return [f'Left out {counted(repeats, "row")} whose "key" came before.'] if repeats else []


def strict_message(url: str, rule: str, problem: Problem) -> str:
    return f'{url}: rule "{rule}", field "{problem.field}": {_quoted(problem)}.'


def _warnings(tally: Tally) -> Iterator[str]:
    if not tally.rows and (tally.fields or not tally.pages):  # a rule may only follow links
        cure = 'Check "item" and the selectors' if tally.pages else 'Check "match"'
        yield f"no rows from {counted(tally.pages, 'page')}. {cure}."
    elif tally.rows and not tally.kept:
        cause = '"required"' if tally.incomplete == tally.rows else '"where"'
        yield f"no rows: {cause} dropped all {tally.rows:,}."
    if tally.no_details:
        yield f"the detail page of {counted(tally.no_details, 'row')} is missing, so its fields are null."
    for path, field in tally.fields.items():
        empty = field.seen - field.filled
        if field.seen and empty / field.seen > MAX_EMPTY:
            yield f'field "{path}" is empty in {empty:,} of {field.seen:,} ({empty / field.seen:.0%}).'
        if field.failed:
            example = f", such as {_quoted(field.example)}" if field.example else ""
            yield f'field "{path}" could not convert {counted(field.failed, "value")}{example}.'
        if field.healed:
            yield f'field "{path}" was healed in {field.healed:,} of {field.seen:,}. Update the rule.'


def _quoted(problem: Problem) -> str:
    """Escaped, since a page's text could hold a terminal's control codes."""
    text = f"{json.dumps(problem.value, ensure_ascii=False)}: {problem.message}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
