"""Says how well each rule filled its fields on each site. The lines are plain text, never markup."""

import json
from collections.abc import Mapping

from flowstone.extract.tally import Problem, Tally

MAX_EMPTY = 0.3

Tallies = Mapping[tuple[str, str], Tally]  # by (site, rule)


def report_lines(tallies: Tallies) -> list[str]:
    lines = []
    for (site, rule), tally in sorted(tallies.items()):
        dropped = f', {tally.kept:,} kept by "where"' if tally.kept != tally.rows else ""
        lines.append(
            f"{rule} on {site}: {_count(tally.rows, 'row')} from {_count(tally.pages, 'page')}{dropped}"
        )
        width = max(map(len, tally.fields), default=0)
        for path, field in tally.fields.items():
            if field.seen:
                notes = [
                    f"{n:,} {word}" for n, word in ((field.failed, "failed"), (field.healed, "healed")) if n
                ]
                # Rounded down, so that 100% means every row.
                rate = f"  {path:<{width}}  {100 * field.filled // field.seen:>3}% filled"
                lines.append(", ".join([rate, *notes]))
    return lines


def warnings(tallies: Tallies) -> list[str]:
    return [
        f"{rule} on {site}: {warning}"
        for (site, rule), tally in sorted(tallies.items())
        for warning in _warnings(tally)
    ]


def strict_message(url: str, rule: str, problem: Problem) -> str:
    return f'{url}: rule "{rule}", field "{problem.field}": {_quoted(problem)}.'


def _warnings(tally: Tally) -> list[str]:
    found = []
    if not tally.rows and (tally.fields or not tally.pages):  # a rule may only follow links
        cure = 'Check "item" and the selectors' if tally.pages else 'Check "match"'
        found.append(f"no rows from {_count(tally.pages, 'page')}. {cure}.")
    elif tally.rows and not tally.kept:
        found.append(f'no rows: "where" dropped all {tally.rows:,}.')
    for path, field in tally.fields.items():
        empty = field.seen - field.filled
        if field.seen and empty / field.seen > MAX_EMPTY:
            found.append(
                f'field "{path}" is empty in {empty:,} of {field.seen:,} ({empty / field.seen:.0%}).'
            )
        if field.failed:
            example = f", such as {_quoted(field.example)}" if field.example else ""
            found.append(f'field "{path}" could not convert {_count(field.failed, "value")}{example}.')
        if field.healed:
            found.append(f'field "{path}" was healed in {field.healed:,} of {field.seen:,}. Update the rule.')
    return found


def _quoted(problem: Problem) -> str:
    """Escaped, since a page's text could hold a terminal's control codes."""
    text = f"{json.dumps(problem.value, ensure_ascii=False)}: {problem.message}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
