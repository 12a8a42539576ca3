"""How many pages of one documentation folder are rendered with and without memory.

python -m tests.benchmarks.second_crawl /usr/share/doc/python3.11/html
"""

import contextlib
import functools
import sys
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.command import Flowstone


class Quiet(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def served(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/index.html"
        server.shutdown()


def main(folder):
    with tempfile.TemporaryDirectory() as home, served(folder) as one, served(folder) as other:
        flowstone = Flowstone(Path(home))
        flowstone.run("up")
        try:
            for name, *arguments in (
                ("first crawl", one),
                ("second crawl", one),
                ("another site, --no-memory", other, "--no-memory"),
                ("another site", other),
            ):
                crawl_id = flowstone.crawl(*arguments, "--no-archive")["crawl_id"]
                sql = "select count_if(rendered), count(*) from pages where crawl_id = ?"
                print(name, "rendered {} of {}".format(*flowstone.rows(sql, crawl_id)[0]), flush=True)
        finally:
            flowstone.run("down")


if __name__ == "__main__":
    main(sys.argv[1])
