"""A React app, built here from npm's packages, is crawled with default flags and read with scripts off."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from tests.support.archives import kiwix_serve, zimcheck
from tests.support.browser import launch
from tests.support.site import Site

PACKAGES = ("react@19", "react-dom@19", "react-router-dom@6", "@emotion/react@11", "@emotion/styled@11")
SHELL = """<!DOCTYPE html><html lang=en><title>Orchard</title><link rel=stylesheet href=/built/main.css>
<script type=module src=/built/main.js></script><div id=root></div>"""
API = {
    "/api/trees.json": ["pear", "quince"],
    "/api/pear.json": {"name": "Pear", "note": "Ripens off the tree"},
    "/api/quince.json": {"name": "Quince", "note": "Best baked"},
}
RED, GREEN, BLUE = "rgb(150, 0, 0)", "rgb(0, 100, 0)", "rgb(0, 0, 200)"
# The links that lead to a route, then its heading, its note and the note's colour.
ROUTES = {
    "/": (["Home"], "The orchard", "Open all year", GREEN),
    "/trees": (["Trees"], "Trees", "Choose one", GREEN),
    "/trees/pear": (["Trees", "pear"], "Pear", "Ripens off the tree", GREEN),
    "/trees/quince": (["Trees", "quince"], "Quince", "Best baked", GREEN),
    "/almanac": (["Almanac"], "Almanac", "Prune in winter", BLUE),
}


@pytest.fixture
def app(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("react_app"), tmp_path / "app")
    (folder / "package.json").write_text("{}")
    install = ["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline"]
    build = [folder / "node_modules/.bin/esbuild", "main.jsx", "--bundle", "--minify", "--splitting"]
    build += ["--format=esm", "--jsx=automatic", "--outdir=built"]
    for command in ([*install, *PACKAGES, "esbuild@0.25"], build):
        subprocess.run(command, cwd=folder, check=True, timeout=180)
    built = {f"/built/{file.name}": file.read_text() for file in (folder / "built").iterdir()}
    assert not any("Prune" in text for path, text in built.items() if "almanac" not in path)
    api = {path: json.dumps(value) for path, value in API.items()}
    with Site(built | api | dict.fromkeys(ROUTES, SHELL)) as site:
        yield site


def test_every_route_of_a_react_app_keeps_its_text_and_styles(up, app, tmp_path):
    archive = tmp_path / "orchard.zim"
    up.crawl(app.url(), "-o", archive)
    zimcheck(archive)

    with kiwix_serve(archive) as port, sync_playwright() as playwright:
        browser = launch(playwright)
        page = browser.new_page(java_script_enabled=False)
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"http://127.0.0.1:{port}/orchard/")
        for links, heading, note, colour in ROUTES.values():
            for link in links:
                page.get_by_role("link", name=link, exact=True).click()
                page.wait_for_load_state()
            shown = page.locator("h1, p").evaluate_all(
                "all => all.map(each => [each.innerText, getComputedStyle(each).color])"
            )
            assert shown == [[heading, RED], [note, colour]]
            assert page.locator("script").count() == 0
    assert all(url.startswith(f"http://127.0.0.1:{port}/") for url in asked)
