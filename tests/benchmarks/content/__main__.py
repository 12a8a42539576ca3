"""Scores `main_content` on the pages of the sites that the model was not fitted on, beside Trafilatura.

python -m tests.benchmarks.content DATA [--seen] [--trafilatura PYTHON]
"""

import argparse
import json
import subprocess
import time
from pathlib import Path
from statistics import mean, median

from tests.benchmarks.content.pages import f1, labelled, summary

from flowstone.compress import main_content

PEER = """
import gzip, json, sys, time, trafilatura
def run(file):
    html, start = gzip.open(file).read(), time.process_time()
    return trafilatura.extract(html) or "", time.process_time() - start
json.dump([run(file) for file in sys.argv[1:]], sys.stdout)
"""


def flowstone(pages):
    main_content(pages[0]["html"])
    for page in pages:
        start = time.process_time()
        yield main_content(page["html"], page["url"]).text, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds page-types/ and articles/")
    parser.add_argument("--seen", action="store_true", help="score the other sites")
    parser.add_argument("--trafilatura", metavar="PYTHON", help="an interpreter that has it")
    options = parser.parse_args()
    pages = [page for page in labelled(options.data) if page["is_unseen"] != options.seen]
    tools = {"Flowstone": list(flowstone(pages))}
    if options.trafilatura:
        command = [options.trafilatura, "-c", PEER, *(page["file"] for page in pages)]
        tools["Trafilatura"] = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    for tool, results in tools.items():
        scores = [f1(text, page["text"]) for page, (text, _) in zip(pages, results, strict=True)]
        times = [1000 * seconds for _, seconds in results]
        print(f"{tool}: {summary(pages, scores)}; {mean(times):.1f} ms a page, median {median(times):.1f}")


if __name__ == "__main__":
    main()
