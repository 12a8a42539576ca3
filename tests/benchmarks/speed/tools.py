"""How each tool is run on a site. Every run has a new folder, so Flowstone remembers nothing."""

import json
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from tests.support.command import EXECUTABLE, Flowstone

from flowstone.events.seed import Options

CONCURRENCY = Options().concurrency
ROOT = Path(__file__).parents[3]
PEERS = Path(__file__).with_name("peers")
PEERS_PYTHON = ROOT / ".tools/peers/bin/python"


@dataclass(frozen=True)
class Ours:
    flags: tuple[str, ...] = ()
    is_warm: bool = True
    is_second: bool = False  # after a first crawl of the site, whose lessons and bodies it has

    def __call__(self, meter, server, folder):
        flowstone = Flowstone(folder)
        del flowstone.env["FLOWSTONE_PARTITIONS"]
        command = ["crawl", server.url, "-o", "site.zim", "--json", *self.flags]
        try:
            if self.is_warm:
                flowstone.run("up")
            if self.is_second:
                flowstone.run(*command)
                server.forget()
            usage = meter.run([EXECUTABLE, *command], folder, flowstone.env)
        finally:
            flowstone.run("down")
        lines = (folder / "output.log").read_text().splitlines()
        summary = json.loads(next(line for line in lines if line.startswith("{")))
        if problem := summary.get("unindexed"):
            sys.exit(f"The archive has no index: {problem}")
        [(digests,)] = flowstone.rows(
            "select count(distinct url) from digests where kind = 'html' and crawl_id = ?",
            summary["crawl_id"],
        )
        if not summary["pages"] == digests == len(server.pages()):
            sys.exit(f"{len(server.pages())} pages served, {summary['pages']} kept, {digests} digests.")
        return usage


def wget_and_zimwriterfs(meter, server, folder):
    (folder / "site").mkdir()
    Image.new("RGB", (48, 48)).save(folder / "site/illustration.png")
    labels = " ".join(f"--{name}=site" for name in ("name", "title", "description", "creator", "publisher"))
    mirror = f"wget -q -m -p -k -nH -P site {shlex.quote(server.url)}"  # It exits with 8 after a broken link.
    pack = f"zimwriterfs {labels} --welcome=index.html --illustration=illustration.png --language=eng"
    return meter.run(["sh", "-c", f"{mirror}; {pack} site site.zim"], folder)


def scraping(meter, server, folder):
    flowstone = Flowstone(folder)
    del flowstone.env["FLOWSTONE_PARTITIONS"]
    crawl = [EXECUTABLE, "crawl", server.url, "--rules", PEERS / "articles.yaml"]
    crawl += ["--no-archive", "--no-assets", "--no-digests"]
    query = [EXECUTABLE, "query", "from latest.records_articles", "--format", "jsonl", "-o", "rows.jsonl"]
    try:
        flowstone.run("up")
        both = " && ".join(shlex.join(map(str, command)) for command in (crawl, query))
        return _with_rows(meter.run(["sh", "-c", both], folder, flowstone.env), server, folder)
    finally:
        flowstone.run("down")


@dataclass(frozen=True)
class PeerScraping:
    name: str

    def __call__(self, meter, server, folder):
        command = [PEERS_PYTHON, PEERS / f"scrape_with_{self.name}.py", server.url, str(CONCURRENCY)]
        return _with_rows(meter.run(command, folder), server, folder)


def _with_rows(usage, server, folder):
    titles = [json.loads(line)["title"] for line in (folder / "rows.jsonl").read_text().splitlines()]
    if len(titles) < len(server.pages()) or not all(titles):
        sys.exit(f"{len(server.pages())} pages were served, and gave {len(titles)} rows.")
    return usage


def scrapy(meter, server, folder):
    return meter.run([PEERS_PYTHON, PEERS / "with_scrapy.py", server.url, str(CONCURRENCY)], folder)


def scrapling(meter, server, folder):
    return meter.run([PEERS_PYTHON, PEERS / "with_scrapling.py", server.url, str(CONCURRENCY)], folder)


@dataclass(frozen=True)
class Playwright:
    wait_until: str = "load"

    def __call__(self, meter, server, folder):
        command = [sys.executable, PEERS / "with_playwright.py", server.url, self.wait_until]
        return meter.run(command, folder, Flowstone(folder).env | {"PYTHONPATH": str(ROOT)})
