"""The time that the proxy adds to a request with a 100 kB tool result of each kind.

    python -m tests.benchmarks.proxy DATA    # the folder that holds compression/ and articles/

A real `flowstone proxy` stands before a local upstream. Every result is new to it, so it is compressed and
stored. The figure is wall time, less that of the same request sent straight to the upstream.
"""

import gzip
import http.client
import json
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import urllib.request
from pathlib import Path

from tests.support.provider import PATHS, Provider, history

SIZE = 100_000
RUNS = 7


def samples(data):
    """Texts of about `SIZE` characters, by kind. Those that must parse are cut where they still do."""
    library = Path(sysconfig.get_path("stdlib"))
    modules = sorted(library.glob("*.py"), key=lambda path: abs(path.stat().st_size - SIZE))
    pages = [gzip.decompress(path.read_bytes()) for path in sorted(data.glob("articles/html/*.gz"))]
    lines = (data / "compression/prose/xquad_en.jsonl").read_text().splitlines()
    prose = "\n\n".join(dict.fromkeys(json.loads(line)["context"] for line in lines))
    matches = [
        f"{path.name}:{number}:{line}"
        for path in modules[:20]
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if "return" in line
    ]
    return {
        "json": [
            _rows(json.loads(path.read_text())) for path in sorted(data.glob("compression/json/*.json"))
        ],
        "log": [_lines(path.read_text()) for path in sorted(data.glob("compression/logs/*.log"))],
        "code": [path.read_text() for path in modules[:5]],
        "html": [page.decode() for page in sorted(pages, key=lambda page: abs(len(page) - SIZE))[:5]],
        "search": [_lines("\n".join(matches))],
        "prose": [_lines(prose)],
    }


def _lines(text):
    return text[:SIZE].rpartition("\n")[0]


def _rows(value):
    """The file's longest list, repeated or cut to size."""
    rows = (
        value if isinstance(value, list) else max((v for v in value.values() if isinstance(v, list)), key=len)
    )
    return json.dumps((rows * 10)[: len(rows) * SIZE // len(json.dumps(rows))])


def timed(url, body):
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    began = time.perf_counter()
    connection.request("POST", PATHS["messages"], body)
    response = connection.getresponse()
    response.read()
    took = (time.perf_counter() - began) * 1000
    connection.close()
    assert response.status == 200
    return took


def saved_so_far(proxy):
    with urllib.request.urlopen(f"{proxy}/flowstone/stats") as stats:
        return json.load(stats)["tokens_saved"]


def measure(proxy, upstream, text):
    """Median milliseconds added when the text is new and when it is history, and the tokens saved."""
    new, again = [], []
    for run in range(RUNS):
        request = history("messages", text + "\n" * run, question="When was the first university founded?")
        body = json.dumps(request).encode()
        direct, before = timed(upstream, body), saved_so_far(proxy)
        new.append(timed(proxy, body) - direct)
        saved = saved_so_far(proxy) - before
        again.append(timed(proxy, body) - direct)
    return statistics.median(new), statistics.median(again), saved


def main(data):
    provider = Provider()
    with tempfile.TemporaryDirectory() as storage:
        command = [sys.executable, "-m", "flowstone.cli", "proxy", "--port", "0", "--upstream", provider.url]
        process = subprocess.Popen(
            [*command, "--storage", storage], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        try:
            proxy = process.stdout.readline().strip().partition("=")[2]
            print("| Kind | Texts | kB | Median ms | Slowest text, ms | As history, ms | Tokens saved |")
            print("|---" * 7 + "|")
            for kind, texts in samples(data).items():
                new, again, saved = zip(*(measure(proxy, provider.url, text) for text in texts), strict=True)
                figures = (statistics.mean(map(len, texts)) / 1000, statistics.median(new), max(new))
                figures += (statistics.median(again), statistics.median(saved))
                print(f"| {kind} | {len(texts)} |", *(f"{figure:,.0f} |" for figure in figures), flush=True)
        finally:
            process.terminate()
            process.wait()
            provider.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
