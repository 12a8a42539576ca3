"""Crawls four of Debian's documentation packages on loopback, and audits each archive with screenshots.

    python -m tests.benchmarks.screenshots FOLDER [--sample N] [--only NAME] [--render MODE]

Archives and reports are left in FOLDER. An archive that is there already is audited, and not crawled again.
"""

import argparse
import asyncio
import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

from flowstone.render.chromium import find_chromium
from flowstone.settings import Settings
from flowstone.verify.audit import audit
from flowstone.verify.camera import OnePort, open_camera, shoot
from flowstone.verify.compare import compare, similarity, viewing
from flowstone.verify.report import report
from flowstone.zim.reader import Reader

# An archive records its site's address, so the ports are fixed.
SITES = {
    "python3.11-doc": ("/usr/share/doc/python3.11/html", 18801),
    "postgresql-doc-15": ("/usr/share/doc/postgresql-doc-15/html", 18802),
    "sqlite3-doc": ("/usr/share/doc/sqlite3", 18803),
    "debian-handbook": ("/usr/share/doc/debian-handbook/html/en-US", 18804),
}
COLUMNS = ("Site", "Pages", "Rendered", "Missed", "Other faults", "Broken on the site", "Lowest", "Median")


class Files(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*_)


@contextlib.contextmanager
def serving(folder, port):
    with Server(("127.0.0.1", port), functools.partial(Files, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{port}/"
        server.shutdown()


def flowstone(home, *arguments):
    command = [Path(sys.executable).with_name("flowstone"), *arguments]
    done = subprocess.run(command, env=os.environ | {"FLOWSTONE_HOME": str(home)}, capture_output=True)
    if done.returncode not in (0, 3):
        sys.exit(done.stderr.decode())
    return done.stdout


async def unstyled_scores(reader, pairs, chromium):
    """The same archived pages with their stylesheets refused. Those that link to none are left out."""
    scores, refused = [], []

    async def refuse_sheets(route):
        is_sheet = route.request.resource_type == "stylesheet"
        refused.extend([route.request.url] * is_sheet)
        await (route.abort() if is_sheet else route.continue_())

    with viewing(reader) as viewer:
        async with open_camera(chromium) as camera:
            context = await camera.context(OnePort(viewer.server_address[1]), private=True)
            await context.route("**/*", refuse_sheets)
            for pair in pairs:
                refused.clear()
                bare = await shoot(context, viewer.url + quote(pair.path))
                if refused:
                    scores.append(similarity(pair.live, bare))
    return scores


def measure(name, arguments):
    (folder, port), out = SITES[name], arguments.folder.resolve()
    if not Path(folder).is_dir():
        sys.exit(f"{folder} is missing: apt install {name}")
    archive, home, chromium = out / f"{name}.zim", out / name, find_chromium(Settings.load())
    with serving(folder, port) as url:
        if not archive.exists():
            render = ("--render", arguments.render) if arguments.render else ()
            flowstone(home, "crawl", url, "-o", archive, *render)
        with Reader(archive) as reader:
            found = audit(reader)
            pairs = asyncio.run(compare(reader, found.record, arguments.sample, chromium, OnePort(port)))
            (out / f"{name}.html").write_text("".join(report(archive.name, found.findings, pairs)), "utf-8")
            if problems := [f"{pair.url}: {pair.problem}" for pair in pairs if pair.problem]:
                sys.exit("\n".join(problems))
            bare = asyncio.run(unstyled_scores(reader, pairs, chromium))
    sql = "SELECT avg(rendered::int) AS share FROM pages"
    rendered = json.loads(flowstone(home, "query", sql, "--format", "json"))[0]["share"]
    counts, scores = found.findings.counts, [pair.score for pair in pairs]
    faults = [counts["missed"], found.findings.faults - counts["missed"], counts["broken"]]
    figures = [f"{score:.2f}" for score in (min(scores), statistics.median(scores), max(bare))]
    return [name, found.pages, f"{rendered:.1%}", *faults, *figures]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", type=int, default=12)
    parser.add_argument("--only", choices=SITES, action="append")
    parser.add_argument("--render", choices=("auto", "always", "never"))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("|", " | ".join([*COLUMNS, "Highest with no stylesheet"]), "|")
    print("|---" * (len(COLUMNS) + 1) + "|")
    for name in arguments.only or SITES:
        print("|", " | ".join(map(str, measure(name, arguments))), "|", flush=True)


if __name__ == "__main__":
    main()
