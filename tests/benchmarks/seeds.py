"""What a seed costs, and what history does: `python -m tests.benchmarks.seeds`. Needs nginx and kcat."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.benchmarks.speed import sites
from tests.benchmarks.speed.server import serving
from tests.support.command import Flowstone

REPEATS = 5


class Service(Flowstone):
    def __init__(self, folder):
        folder.mkdir()
        super().__init__(folder)
        del self.env["FLOWSTONE_PARTITIONS"]
        self.up()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run("down")

    def up(self):
        broker = self.run("up").stdout.strip().partition("=")[2]
        self.kcat = ["kcat", "-b", broker, "-q", "-F", str(self.home / "kafka/client.properties")]

    def finish(self, seeds):
        """Seconds from sending the seeds until a consumer has seen each crawl end."""
        reading = [*self.kcat, "-C", "-t", "flowstone.crawls", "-o", "end", "-u"]
        with subprocess.Popen(reading, stdout=subprocess.PIPE) as consumer:
            time.sleep(3)  # so that it is listening, and the workers have settled
            began, ended = time.monotonic(), set()
            lines = "\n".join(map(json.dumps, seeds)).encode()
            subprocess.run([*self.kcat, "-P", "-t", "flowstone.seeds"], input=lines, check=True)
            for line in consumer.stdout:
                if b'"crawl_finished"' in line:
                    event = json.loads(line)
                    assert event["state"] == "finished", event
                    ended.add(event["crawl_id"])
                    if len(ended) == len(seeds):
                        break
            consumer.kill()
        return time.monotonic() - began

    def parts(self):
        return len(list(self.home.glob("tables/**/*.parquet")))

    def costs(self, urls):
        """Median seconds of the commands that must not feel history."""
        found = {"status": [], "up": [], "a five-page crawl": []}
        for _ in range(REPEATS):
            self.run("down")
            found["up"].append(_timed(self.up))
            time.sleep(2)
            found["status"].append(_timed(self.run, "status"))
            found["a five-page crawl"].append(_timed(self.crawl, urls.pop(), "--max-pages", 5))
        return {name: statistics.median(times) for name, times in found.items()}


def cheap_seeds(server, urls, work, options):
    with Service(work / "one") as service:
        one = service.finish([{"url": urls[0], "urls": urls[1:], "max_depth": 0} | options])
    server.forget()
    with Service(work / "many") as service:
        many = service.finish([{"url": url, "max_depth": 0} | options for url in urls])
        assert len(server.pages()) == len(urls) == service.rows("select count(*) from pages")[0][0]
        robots = sum(path == "/robots.txt" for _, _, path, _ in server.requests())
        print(f"{len(urls):,} seeds {options or ''}: {many:.1f} s, against {one:.1f} s as one crawl", end=" ")
        print(
            f"({many / one:.1f} times). robots.txt: {robots} requests. {service.parts()} parts.", flush=True
        )


def history(urls, work, count):
    with Service(work / "history") as service:
        service.finish([{"url": urls.pop(), "max_depth": 0} for _ in range(10)])
        early = service.costs(urls)
        service.finish([{"url": urls.pop(), "max_depth": 0} for _ in range(count - 10)])
        for name, late in service.costs(urls).items():
            print(f"{name}: {early[name]:.2f} s after 10 crawls, {late:.2f} s after {count:,}", end=" ")
            print(f"({late / early[name]:.2f} times)")


def _timed(work, *arguments):
    began = time.monotonic()
    work(*arguments)
    return time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--history", type=int, default=5000)
    parser.add_argument("--no-archive", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        root = sites.static(work / "site", max(given.seeds, given.history) + 2 * REPEATS)
        with serving(root, work / "nginx") as server:
            urls = [f"{server.url}{path.relative_to(root)}" for path in sorted(root.glob("*/*.html"))]
            if given.seeds:
                cheap_seeds(
                    server, urls[: given.seeds], work, {"no_archive": True} if given.no_archive else {}
                )
            if given.history:
                history([*urls, server.url], work, given.history)


if __name__ == "__main__":
    main()
