"""Digests in the table, on the topic and as llms.txt."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright
from tests.support import documents
from tests.support.archives import follow, kiwix_serve, zimcheck
from tests.support.browser import launch
from tests.support.site import Reply, Site

EXAMPLE = Path(__file__).parents[2] / "examples/index_digests.py"
ROWS = json.dumps([{"id": n, "kind": "fern", "height": n % 17} for n in range(500)])
CHAPTERS = "".join(f"<h2>Chapter {n}</h2><p>{f'Moss grows on stone {n}. ' * 400}" for n in range(120))


def page(title, content):
    return f"<title>{title}</title><nav><a href=/>Site menu</a></nav><main>{content}</main>"


def routes():
    links = "".join(f'<li><a href="{path}">{path}</a>' for path in ("book", "gone", "rows.json", "dot.png"))
    return {
        "/": page("The [garden]", f"<h1>Garden</h1><ul>{links}</ul>"),
        "/book": page("Book", CHAPTERS),
        "/gone": page("Soon gone", "<p>Here today."),
        "/rows.json": ROWS,
        "/dot.png": b"\x89PNG",
    }


def indexed(broker, site, until):
    index = {}
    with subprocess.Popen(
        ["timeout", "60", sys.executable, EXAMPLE, broker], stdout=subprocess.PIPE
    ) as example:
        for change in map(json.loads, example.stdout):
            if change["url"].startswith(site.url()):
                index[change["url"]] = change["markdown"]
            if until(index):
                example.terminate()
                return index
    raise AssertionError(f"only {list(index)} arrived")


def test_digests_reach_the_table_a_plain_consumer_and_llms_txt(up, tmp_path):
    with Site(routes()) as site:
        first = up.crawl(site.url(), "--no-archive")["crawl_id"]
        site.routes["/gone"] = Reply(status=404)
        second = up.crawl(site.url(), "--no-archive", "--no-digests")["crawl_id"]
    columns = "url, markdown, content_sha256, sha256, tokens_before, tokens_after"
    sql = f"select {columns} from digests where crawl_id = ?"
    found = {url.removeprefix(site.url()): rest for url, *rest in up.rows(sql, first)}

    assert set(found) == {"", "book", "gone", "rows.json"}
    assert f"]({site.url('/book')})" in found[""][0]
    book, content_sha256, *_ = found["book"]
    assert len(book) > 1_000_000
    assert (book.count("## Chapter"), book.count("Moss grows"), "Site menu" in book) == (120, 48_000, False)
    assert hashlib.sha256(book.encode()).hexdigest() == content_sha256
    rows, _, ref, before, after = found["rows.json"]
    assert f"flowstone retrieve {ref[:16]}]" in rows
    assert after < before / 4
    assert up.run("retrieve", ref[:16]).stdout == ROWS

    index = indexed(up.broker, site, lambda index: len(index) == 4 and index[site.url("/gone")] is None)
    assert index[site.url("/book")] == book

    up.run("export", first, "--format", "llms", "-o", tmp_path / "out")
    listing = (tmp_path / "out/llms.txt").read_text()
    assert listing.startswith("# The \\[garden\\]\n")
    assert f"- [Book]({site.url('/book')})\n" in listing
    assert book.strip() in (tmp_path / "out/llms-full.txt").read_text()

    assert up.rows(sql, second) == []
    assert "replay" in up.run("export", second, "--format", "llms", "-o", tmp_path / "none", status=2).stderr
    up.run("replay", second)
    assert len(up.rows(sql, second)) == 3


def test_example_index_follows_snapshots_through_a_replay_and_a_delete(up):
    def state(mark):
        """The index once it has read all before a further page's digest, on every partition."""
        last = {}
        for number in range(6):
            site.routes[path := f"/{mark}{number}"] = page(mark, "<p>Mark.")
            last[site.url(path)] = None
        up.crawl(*last, "--no-archive", "--render", "never", "--max-depth", 0)
        index = indexed(up.broker, site, lambda index: last.keys() <= index.keys())
        return {path: index.get(site.url(f"/{path}")) for path in ("news", "old", "secret")}

    def home(*paths):
        return page("Home", "".join(f"<a href=/{path}>{path}</a>" for path in paths))

    flags = ("--no-archive", "--render", "never")
    with Site(
        {"/": home("news", "old"), "/news": page("N", "<p>Monday"), "/old": page("O", "<p>Old")}
    ) as site:
        first = up.crawl(site.url(), *flags)["crawl_id"]
        site.routes |= {"/": home("news", "secret"), "/news": page("N", "<p>Tuesday")}
        site.routes["/secret"] = page("S", "<p>Secret")
        second = up.crawl(site.url(), *flags)["crawl_id"]
        up.run("replay", first)
        assert state("a") == {"news": "Tuesday", "old": None, "secret": "Secret"}
        up.run("delete", second)
        assert state("b") == {"news": "Monday", "old": None, "secret": None}


def test_documents_and_data_get_whole_digests_and_chunks_and_a_pdf_is_found_in_the_archive(up):
    report = "<title>Report</title><h1>Tides</h1><p>Barnacles number 10<sup>6</sup> on this coast."
    report += "<p style='break-before:page'>Later.<h2>Limpets</h2><p>They are few, and far between."
    with sync_playwright() as playwright:
        printed = documents.pdf(launch(playwright), report)
    files = {
        "/report.pdf": Reply(printed),
        "/scan.pdf": Reply(documents.scan()),
        "/broken.pdf": Reply(b"%PDF-1.4 and no more"),
        "/memo.docx": Reply(
            documents.docx("Memo", "Feed the cat.", "Ada"), media_type="application/octet-stream"
        ),
        "/rows.json": json.dumps([{"id": n, "word": f"w{n * n}x"} for n in range(5000)]),
    }
    home = "<html lang=en><meta name=author content=Bo><h1 id=all>Files</h1>" + "".join(
        f"<a href={path}>x</a>" for path in files
    )
    with Site(files | {"/": home}) as site:
        crawl_id = up.crawl(site.url(), "--render", "never", "--chunk-tokens", 100, "-o", "files.zim")[
            "crawl_id"
        ]

    def by_path(columns, table):
        rows = up.rows(f"select url, {columns} from {table} where crawl_id = ?", crawl_id)
        return {url.removeprefix(site.url("")): tuple(rest) for url, *rest in rows}

    digests = by_path("markdown, author, language", "digests")
    assert digests["/report.pdf"][0].startswith("# Tides\n\nBarnacles number 10⁶ on this coast.")
    assert digests["/memo.docx"] == ("# Memo\n\nFeed the cat.", "Ada", None) and digests["/"][1:] == (
        "Bo",
        "en",
    )
    assert all(f"w{n * n}x" in digests["/rows.json"][0] for n in range(0, 5000, 7))
    assert by_path("reason", "failures") == {
        "/scan.pdf": ("it has no digest: it is a scan, with no text",),
        "/broken.pdf": ("it has no digest: it is not a readable PDF file",),
    }
    sql = (
        "select headings, anchor from chunks where crawl_id = ? and url like '%report.pdf' order by position"
    )
    assert up.rows(sql, crawl_id) == [(["Tides"], "page=1"), (["Tides", "Limpets"], "page=2")]
    assert up.rows("select max(tokens) between 80 and 100 from chunks where crawl_id = ?", crawl_id) == [
        (True,)
    ]
    zimcheck(up.folder / "files.zim")
    with kiwix_serve(up.folder / "files.zim") as port:
        assert b"report.pdf" in follow(port, "/search?content=files&pattern=barnacles")[1].body
