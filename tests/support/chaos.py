"""Crawls a generated site while killing the crawl's own processes, and reads back what it made."""

import contextlib
import hashlib
import random
import time
from collections import Counter
from dataclasses import dataclass

import psutil
from libzim.reader import Archive
from tests.support.site import Reply, Site

from flowstone.broker.process import Daemon

VICTIMS = ("worker-0", "worker-1", "broker")
HANG = 300  # seconds without progress
RULE = "item: li\nkey: [name]\nfields:\n  name: {selector: b}\n  price: {selector: i, type: int}\n"
TABLES = {
    "pages": "url, referrer, status, title, sha256, depth, bytes",
    "assets": "url, sha256",
    "records": "url, rule, data, position",
    "extractions": 'url, rule, "rows"',
    "links": "source, target",
    "failures": "url, stage, reason",
}


@dataclass
class Outcome:
    contents: dict[str, Counter]
    recoveries: list[tuple[str, float]]  # the victim, and the seconds until its work went on
    repeated: int  # requests for a page beyond the first


class Catalogue(Site):
    """A tree of pages, so that each has one referrer and one depth in any order of crawling."""

    def __init__(self, pages):
        super().__init__({"/style.css": "li { color: teal }"})
        self.served, self.stall = Counter(), 0
        for n in range(pages):
            children = [m for m in range(10 * n + 1, 10 * n + 11) if m < pages]
            html = f'<title>Shelf {n}</title><link rel="stylesheet" href="/style.css"><a href="/">Home</a>'
            html += "".join(f"<li><b>Item {n}-{k}</b> <i>{7 * n + k}</i></li>" for k in range(3))
            html += "".join(f'<a href="/{m}">Shelf {m}</a>' for m in children)
            self.routes[f"/{n or ''}"] = lambda request, html=html: self._serve(request, html)

    def _serve(self, request, html):
        self.served[request.path] += 1
        return Reply(html, stall=self.stall)


def crawl(flowstone, pages, victims=(), seed=0):
    """Kills each victim at a random point of the crawl, the last one once every page was asked for."""
    chance = random.Random(seed)
    marks = [*sorted(chance.randrange(1, pages * 3 // 4) for _ in victims[1:]), pages]
    (flowstone.folder / "items.yaml").write_text(RULE)
    said, recoveries = flowstone.folder / "said.txt", []
    with Catalogue(pages) as site, said.open("w") as log:
        arguments = (site.url(), "--rules", "items.yaml", "--render", "never", "-o", "site.zim")
        with flowstone.start("crawl", *arguments, stdout=log, stderr=log) as command:
            try:
                for victim, mark in zip(victims, marks, strict=False):
                    site.stall = 0.02
                    _until(command, lambda mark=mark: len(site.served) >= mark)
                    time.sleep(chance.uniform(0, 0.1))
                    site.stall = 1  # or the crawl would be over before the next kill
                    if seconds := _kill(flowstone, command, site, victim, pages):
                        recoveries.append((victim, seconds))
                site.stall = 0
                command.wait(HANG + pages / 5)
            finally:
                command.kill()
        assert command.returncode == 0, f"{said.read_text()[-2000:]}\n{flowstone.logs()}"
        return Outcome(_contents(flowstone, site), recoveries, site.served.total() - len(site.served))


def differences(expected, found):
    return [
        f"{name}: {lost.total()} lost, {extra.total()} extra, such as {next(iter(lost or extra))}"
        for name, rows in expected.contents.items()
        for lost, extra in [(rows - found.contents[name], found.contents[name] - rows)]
        if lost or extra
    ]


def _kill(flowstone, command, site, victim, pages):
    """The seconds until a successor's work shows. None if the crawl had ended."""
    home = flowstone.home
    daemon = Daemon(home / "kafka" if victim == "broker" else next(home.glob("run/workers-*")), victim)
    process = _until(command, daemon.find)
    if not process:
        return None
    with contextlib.suppress(psutil.NoSuchProcess):
        process.kill()
    killed = time.monotonic()
    _until(command, lambda: daemon.find() not in (None, process))
    time.sleep(0.3)  # What was under way at the kill is no sign of life.
    requests, files = len(site.requests), set(home.glob("tables/**/*.parquet"))
    if len(site.served) == pages:
        _until(command, (flowstone.folder / "site.zim").exists)
    elif victim == "worker-1":
        _until(command, lambda: set(home.glob("tables/**/*.parquet")) - files, pause=0.25)
    else:
        if victim == "broker":
            _until(command, lambda: _listens(daemon.find()))
            requests = len(site.requests)
        _until(command, lambda: len(site.requests) > requests)
    return time.monotonic() - killed


def _listens(process):
    with contextlib.suppress(psutil.Error):
        return process and sum(c.status == psutil.CONN_LISTEN for c in process.net_connections()) > 1


def _until(command, check, pause=0.05):
    deadline = time.monotonic() + HANG
    while not (value := check()) and command.poll() is None:
        assert time.monotonic() < deadline, f"no progress for {HANG} s"
        time.sleep(pause)
    return value


def _contents(flowstone, site):
    """Without times, ids and the site's port."""
    port = f":{site.port}"
    contents = {
        table: Counter(str(row).replace(port, "") for row in flowstone.rows(f"select {columns} from {table}"))
        for table, columns in TABLES.items()
    }
    archive, entries = Archive(flowstone.folder / "site.zim"), Counter()
    assert archive.check()
    for entry in map(archive._get_entry_by_id, range(archive.entry_count)):
        body = bytes(entry.get_item().content).replace(str(site.port).encode(), b"")
        path, title = (text.replace(str(site.port), "") for text in (entry.path, entry.title))
        entries[path, title, hashlib.sha256(body).hexdigest()] += 1
    return contents | {"archive": entries}
