"""Measures the tokens that compression saves and what stays visible, beside Headroom.

python -m tests.benchmarks.compression DATA_FOLDER [--only ROW] [--headroom PYTHON]
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.benchmarks.compression.cases import ROWS

from flowstone.compress import compress, main_content, retrieve, tokens


def flowstone(cases):
    compress(cases[0].text, cases[0].query)  # Imports and the vocabulary load once.
    for case in cases:
        start = time.process_time()
        result = compress(case.text, case.query, lossless=case.lossless)
        seconds = time.process_time() - start
        if retrieve(result.ref) != case.text:
            raise SystemExit(f"The input that starts {case.text[:60]!r} did not come back byte for byte.")
        yield result.text, seconds


def headroom(python, cases):
    jobs = json.dumps([[case.text, case.query] for case in cases])
    command = [python, Path(__file__).with_name("rival.py")]
    return json.loads(
        subprocess.run(command, input=jobs, stdout=subprocess.PIPE, text=True, check=True).stdout
    )


def report(row, tool, cases, results):
    kept, total = Counter(), Counter()
    for case, (output, _) in zip(cases, results, strict=True):
        is_article = (row, tool) == ("articles", "Flowstone")
        for measure, (part, whole) in case.score(
            main_content(case.text).text if is_article else output
        ).items():
            kept[measure] += part
            total[measure] += whole
    shares = {measure: kept[measure] / total[measure] for measure in total if total[measure]}
    visible = ", ".join(f"{measure} {share:.1%} of {total[measure]:,}" for measure, share in shares.items())
    if row == "articles":
        precision, recall = shares.values()
        f1 = 2 * precision * recall / (precision + recall)
        visible = f"F1 {f1:.3f} (precision {precision:.3f}, recall {recall:.3f})"
    before = [tokens.count(case.text) for case in cases]
    after = [tokens.count(output) for output, _ in results]
    mean = sum(1 - new / old for new, old in zip(after, before, strict=True)) / len(cases)
    pace = 1e8 * sum(seconds for _, seconds in results) / sum(len(case.text.encode()) for case in cases)
    saved = 1 - sum(after) / sum(before)
    print(
        f"| {row} ({len(cases)}) | {tool} | {saved:.1%} | {mean:.1%} | {visible} | {pace:.0f} |", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds compression/ and articles/")
    parser.add_argument("--only", choices=ROWS, action="append", help="run this row; may be repeated")
    parser.add_argument("--headroom", metavar="PYTHON", help="an interpreter that has headroom-ai[code,html]")
    options = parser.parse_args()
    if not (options.data / "compression").is_dir():
        parser.error(f"{options.data} has no compression/ folder")
    print(
        "| Input | Tool | Saved | Mean per input | Still visible | CPU ms per 100 kB |\n" + "|---" * 6 + "|"
    )
    with tempfile.TemporaryDirectory() as home:
        os.environ["FLOWSTONE_HOME"] = os.environ["HEADROOM_WORKSPACE_DIR"] = home
        for row in options.only or ROWS:
            cases = list(ROWS[row](options.data))
            report(row, "Flowstone", cases, list(flowstone(cases)))
            if options.headroom and row != "lossless":
                report(row, "Headroom", cases, headroom(options.headroom, cases))


if __name__ == "__main__":
    main()
