"""How often an unedited draft extracts exactly the members of a list.

Usage: python tests/benchmarks/suggesting.py DATA/healing
"""

import gzip
import json
import sys
import time
from collections import Counter
from pathlib import Path

import turbohtml
import yaml

from flowstone.events.errors import InputError
from flowstone.extract.engine import extract
from flowstone.extract.suggest import suggest

sys.path.insert(0, str(Path(__file__).parents[1] / "extract"))
from test_suggest import LISTINGS, NAMES, drafted, page_of, rule_of


def example_in(members):
    """The first member's longest run of text; for members with no text, an address."""
    for member in members:
        if texts := list(member.stripped_strings):
            return max(texts, key=len)
    holders = [node for member in members for node in (member, *member.select("[href], [src]"))]
    return next(filter(None, (node.attr("href") or node.attr("src") for node in holders)), "")


def judge(html, selectors):
    page = turbohtml.parse(html)
    members = [page.select_one(selector) for selector in selectors]
    source = page_of(html)
    try:
        draft = suggest(source, [("value", example_in(members))], "draft")
    except InputError as error:
        return "refused", str(error)
    item = yaml.safe_load(draft).get("item")
    items = page.select(item) if item else []
    rows = extract(rule_of(draft), source).rows
    pairs = [
        (member, found)
        for member in members
        for found in items
        if found == member or found in member.ancestors or member in found.ancestors
    ]
    covered, used = (len(set(side)) for side in zip(*pairs, strict=True)) if pairs else (0, 0)
    note = f"{len(rows)} rows for {len(members)} members: {item}"
    if not len(pairs) == covered == used == len(members) <= len(rows):
        return "members missed", note
    return ("exact" if len(rows) == len(members) else "extra rows"), note


def main(folder):
    right = sum(
        [row["value"] for row in drafted(html, value=NAMES[1])] == NAMES for html in LISTINGS.values()
    )
    tally, times = Counter(), []
    for line in (folder / "cases.jsonl").read_text().splitlines():
        case = json.loads(line)
        if case["kind"] != "list":
            continue
        for age, key in (("old", "old_all_css"), ("new", "accept_css")):
            saved = folder / "pages" / case["site"] / f"{age}.html.gz"
            html = gzip.decompress(saved.read_bytes()).decode(errors="replace")
            start = time.process_time()
            verdict, note = judge(html, case[key])
            times.append(time.process_time() - start)
            tally[verdict] += 1
            print(f"{case['site']:12} {age} {verdict:15} {note}   [{case[f'{age}_rule']}]")
    print(f"made listings: {right} of {len(LISTINGS)} exact")
    print(f"real listings: {dict(tally)}; {tally['exact'] / tally.total():.1%} exact")
    print(f"CPU seconds: median {sorted(times)[len(times) // 2]:.2f}, most {max(times):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
