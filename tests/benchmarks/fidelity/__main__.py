"""Builds sites with eight generators, crawls each with default flags, and reads it live and offline.

python -m tests.benchmarks.fidelity FOLDER [--only NAME]

Sites, archives and screenshots stay in FOLDER. A site that is there already is not built again.
"""

import argparse
import contextlib
import io
import json
import re
import shutil
import subprocess
import sys
import urllib.request
from importlib import resources
from pathlib import Path
from urllib.parse import quote

from PIL import Image
from playwright.sync_api import sync_playwright
from tests.benchmarks.fidelity.sites import RECIPES, Built
from tests.benchmarks.screenshots import serving
from tests.support.archives import kiwix_serve
from tests.support.browser import launch
from tests.support.command import Flowstone, eventually
from tests.support.ports import free_ports

from flowstone.render import scripts
from flowstone.urls.paths import archive_path
from flowstone.verify.reading import NARROW, WIDE
from flowstone.zim.reader import Reader

SOURCE = scripts.sight(
    resources.files("flowstone.verify").joinpath("reach.js").read_text(),
    Path(__file__).with_name("reader.js").read_text(),
)
VIEWS = ((WIDE, "light"), (NARROW, "dark"))
COLUMNS = (
    "Site",
    "Pages expected",
    "Captured",
    "Junk",
    "Rendered",
    "Words, 1280 px",
    "Words, 390 px",
    "`verify`",
)


def built(recipe, folder):
    if not (note := folder / "built.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        note.write_text(json.dumps(recipe(folder)))
    return Built(*json.loads(note.read_text()))


@contextlib.contextmanager
def online(site, folder):
    [port] = free_ports(1)
    if not site.php:
        with serving(folder / site.root, port) as url:
            yield url.rstrip("/")
        return

    def answers():
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/doku.php"):
            return True

    command = ["php", "-d", f"include_path={folder}/root/usr/share/php", "-S", f"127.0.0.1:{port}"]
    with subprocess.Popen(command, cwd=folder / site.root, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(answers)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def read(browser, url, size, scheme, is_live):
    """Its words, and a picture of its first screen."""
    context = browser.new_context(viewport=size, color_scheme=scheme, java_script_enabled=is_live)
    try:
        page = context.new_page()
        page.goto(url, wait_until="networkidle" if is_live else "load")
        picture = Image.open(io.BytesIO(page.screenshot(animations="disabled" if is_live else "allow")))
        return set(
            page.evaluate(f"{SOURCE}{scripts.KEY}.{'readLive' if is_live else 'readOffline'}()")
        ), picture
    finally:
        context.close()


def side_by_side(pictures, path):
    sheet = Image.new("RGB", (sum(each.width + 10 for each in pictures), NARROW["height"]), "grey")
    for at, picture in enumerate(pictures):
        sheet.paste(picture, (sum(each.width + 10 for each in pictures[:at]), 0))
    sheet.save(path)


def measure(name, recipe, flowstone, browser):
    folder = flowstone.folder / recipe.__name__
    site, archive = built(recipe, folder), folder / "site.zim"
    with online(site, folder) as origin:
        archive.unlink(missing_ok=True)
        crawl = flowstone.crawl(*(origin + path for path in [site.pages[0], *site.more_seeds]), "-o", archive)
        with Reader(archive) as reader:
            entries = {path: reader.get(archive_path(origin + path)) for path in site.pages}
            paths = {path: reader.resolve(entry).path for path, entry in entries.items() if entry}
        counts = [[0, 0] for _ in VIEWS]
        with kiwix_serve(archive) as port:
            for path in site.pages:
                pictures = []
                for count, view in zip(counts, VIEWS, strict=True):
                    live, picture = read(browser, origin + path, *view, is_live=True)
                    copy = f"http://127.0.0.1:{port}/site/{quote(paths.get(path, path))}"
                    offline, other = read(browser, copy, *view, is_live=False)
                    count[:] = count[0] + len(live & offline), count[1] + len(live)
                    pictures += picture, other
                    if lost := sorted(live - offline):
                        print(
                            f"{name} {path} at {view[0]['width']} px lacks: {' '.join(lost[:20])}",
                            file=sys.stderr,
                        )
                side_by_side(pictures, folder / f"shot{re.sub(r'[^a-z]+', '-', path)}.png")
    [(rendered,)] = flowstone.rows(
        "select count(rendered_sha256) from pages where crawl_id = ?", crawl["crawl_id"]
    )
    with flowstone.start("verify", archive, "--json") as verify:
        found = json.loads(verify.communicate()[0])
    faults = [
        kind
        for kind, count in found["counts"].items()
        if count and kind not in ("broken", "left_out", "external")
    ]
    junk = crawl["pages"] - len(set(paths.values()))
    shares = (f"{kept / all:.1%} of {all:,}" for kept, all in counts)
    return name, len(site.pages), len(paths), junk, rendered, *shares, ", ".join(faults) or "clean"


def print_row(row):
    print("|", " | ".join(map(str, row)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", action="append", help="only the sites whose name holds this")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    flowstone = Flowstone(given.folder.resolve())
    shutil.rmtree(flowstone.home, ignore_errors=True)
    chosen = [name for name in RECIPES if any(part.lower() in name.lower() for part in given.only or [""])]
    flowstone.run("up")
    try:
        with sync_playwright() as playwright:
            browser = launch(playwright)
            print_row(COLUMNS)
            print_row(["---"] * len(COLUMNS))
            for name in chosen:
                print_row(measure(name, RECIPES[name], flowstone, browser))
    finally:
        flowstone.run("down")


if __name__ == "__main__":
    main()
