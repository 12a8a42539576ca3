"""Sends an agent's tool results through the default proxy, and looks for what the agent needs in them.

python -m tests.benchmarks.tool_outputs FOLDER... [--headroom PYTHON]

A folder has cases.json and the results, as `python -m tests.benchmarks.tool_outputs.make FOLDER` writes them.
"""

import argparse
import json
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from tests.support.provider import Provider, results
from tests.support.unfolding import unfolded

from flowstone.compress import tokens
from flowstone.compress.originals import Originals
from flowstone.proxy.rewrite import Options, Rewriter


def request(case):
    call = {"type": "tool_use", "id": "call", "name": case["tool"], "input": case["arguments"]}
    result = {"type": "tool_result", "tool_use_id": "call", "content": case["text"]}
    turns = ("user", case["question"]), ("assistant", [call]), ("user", [result])
    return {"model": "m", "max_tokens": 9, "messages": [{"role": r, "content": c} for r, c in turns]}


def flowstone(cases):
    provider = Provider()
    try:
        with tempfile.TemporaryDirectory() as home:
            url = provider.proxy(Rewriter(Originals.default(home), Options()))
            for case in cases:
                urllib.request.urlopen(f"{url}/v1/messages", json.dumps(request(case)).encode()).close()
        return [results(sent)["call"] for sent in provider.requests]
    finally:
        provider.close()


def headroom(python, cases):
    command = [python, Path(__file__).parents[1] / "compression/rival.py", "--requests"]
    done = subprocess.run(
        command, input=json.dumps(list(map(request, cases))), stdout=subprocess.PIPE, text=True, check=True
    )
    return [results({"messages": messages})["call"] for messages in json.loads(done.stdout)]


def lost(case, output):
    """Spacing does not count, nor a regrouping that can be undone."""
    seen = [" ".join(text.split()) for text in (output, unfolded(output))]
    return [
        needed for needed in case["must_remain"] if not any(" ".join(needed.split()) in text for text in seen)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--headroom", metavar="PYTHON", help="an interpreter that has headroom-ai")
    parser.add_argument("--each", action="store_true", help="print a line for each result")
    options = parser.parse_args()
    for folder in options.folders:
        cases = json.loads((folder / "cases.json").read_text())
        cases = [case | {"text": (folder / case["file"]).read_text()} for case in cases]
        tools = {"Flowstone": flowstone(cases)}
        tools |= {"Headroom": headroom(options.headroom, cases)} if options.headroom else {}
        before = [tokens.count(case["text"]) for case in cases]
        for tool, outputs in tools.items():
            after, missing = list(map(tokens.count, outputs)), list(map(lost, cases, outputs))
            for case, old, new, gone in zip(cases, before, after, missing, strict=True):
                if gone or options.each:
                    print(f"  {case['file']}: {old:,} to {new:,}", *(f"lost {each!r}" for each in gone[:2]))
            saved, harmed = 1 - sum(after) / sum(before), sum(map(bool, missing))
            print(
                f"{folder.name}, {tool}: {saved:.1%} of {sum(before):,} saved, {harmed}/{len(cases)} harmed"
            )


if __name__ == "__main__":
    main()
