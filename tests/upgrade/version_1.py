"""The site behind home-1.tar.gz, and how that home was written.

With commit 475511e installed: python -m tests.upgrade.version_1 FOLDER
"""

import signal
import sys
import tarfile
import threading
from pathlib import Path

from tests.support.command import Flowstone, eventually
from tests.support.site import Site

HOME = Path(__file__).with_name("home-1.tar.gz")
ADDRESS = {"host": "127.47.55.11", "port": 18475}  # the stored URLs have it
RULE = "name: seeds\nitem: li\nkey: [name]\nfields: {name: b, price: {selector: i, type: float}}\n"
FLAGS = ("--render", "never")
LEFT_OUT = ("run", "flowstone.duckdb")  # made again at the next start


def routes(basil=2.5):
    return {
        "/shop/": "<title>Seeds</title><link rel=stylesheet href=/s.css>"
        "<a href=herbs>Herbs</a><a href=sale>Sale</a>",
        "/shop/herbs": f"<title>Herbs</title><li><b>Basil</b><i>{basil}</i><li><b>Dill</b><i>1.25</i>",
        "/shop/sale": "<title>Sale</title><li><b>Cress</b><i>0.5</i>",
        "/s.css": "b { color: green }",
        "/diary/": "<title>Diary</title><a href=may>May</a>",
        "/diary/may": "<title>May</title><a href=june>June</a>",
        "/diary/june": "<title>June</title>",
    }


def write(folder):
    """A finished crawl with a rule, and a paused one."""
    flowstone, release = Flowstone(folder), threading.Event()
    (folder / "seeds.yaml").write_text(RULE)
    with Site(routes() | {"/diary/may": lambda _: release.wait(120) and ""}, **ADDRESS) as site:
        flowstone.crawl(site.url("/shop/"), *FLAGS, "--rules", "seeds.yaml", "-o", "shop.zim")
        with flowstone.start("crawl", site.url("/diary/"), *FLAGS, "-o", "diary.zim") as command:
            eventually(lambda: "/diary/may" in site.paths, 120)
            eventually(lambda: len(flowstone.rows("from documents")) == 5)
            command.send_signal(signal.SIGINT)
            assert command.wait(120) == 130
        release.set()
    with tarfile.open(HOME, "w:gz") as archive:
        archive.add(flowstone.home, "home", filter=_kept)


def _kept(member):
    path = Path(member.name)
    # Kafka's own settings and output name the machine that it ran on.
    is_local = path.parent.name == "kafka" and path.suffix in (".log", ".properties", ".json")
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if path.name in LEFT_OUT or is_local else member


if __name__ == "__main__":
    write(Path(sys.argv[1]))
