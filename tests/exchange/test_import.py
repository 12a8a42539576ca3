import gzip
import io
import random
import subprocess
import zipfile

import pytest
from libzim.writer import Creator, Hint, Item, StringProvider
from tests.support.imports import read_crawl
from tests.support.old_zim import old_zim

from flowstone.archive.contents import Contents
from flowstone.archive.pack import pack
from flowstone.events.derived import Document
from flowstone.events.errors import InputError
from flowstone.events.facts import Asset, Failure, Page, Redirect


def by_url(imported, kind):
    return {event.url: event for event in imported.events if isinstance(event, kind)}


def test_wgets_warc_gives_decoded_bodies_redirects_and_errors(recorded, bodies):
    imported, url = read_crawl(recorded.warc, bodies, 1), recorded.url
    pages = by_url(imported, Page)
    assert (imported.events[0].urls, imported.notes, len(pages)) == ((url,), [], 9)
    for name in ("zipped", "chunked"):
        page = pages[url + name]
        assert f"<h1>Café /{name}</h1>".encode() in bodies.get(page.sha256)
        assert (page.title, page.referrer, page.depth) == (f"/{name}", url, 1)
    assert by_url(imported, Asset)[url + "style"].use == "style"
    assert by_url(imported, Redirect)[url + "old"].target == url + "new"
    assert [(f.url, f.status) for f in by_url(imported, Failure).values()] == [(url + "gone", 404)]
    assert "hunter2" not in repr(imported.events)


def test_a_revisit_takes_the_body_that_it_refers_to(recorded, bodies, tmp_path):
    assert b"WARC-Type: revisit" in gzip.decompress(recorded.again.read_bytes())
    (both := tmp_path / "both.warc.gz").write_bytes(recorded.again.read_bytes() + recorded.warc.read_bytes())
    first, joined = (by_url(read_crawl(path, bodies, 1), Page) for path in (recorded.warc, both))
    assert {u: p.sha256 for u, p in first.items()} == {u: p.sha256 for u, p in joined.items()}
    moved = gzip.decompress(recorded.again.read_bytes()).replace(b"/docs/Page>", b"/elsewhere>")
    both.write_bytes(gzip.compress(moved) + recorded.warc.read_bytes())
    assert by_url(read_crawl(both, bodies, 1), Page)[recorded.url + "elsewhere"].title == "/docs/Page"


@pytest.mark.parametrize("unzip", [bytes, gzip.decompress])
def test_a_file_cut_anywhere_gives_only_whole_bodies(recorded, bodies, tmp_path, unzip):
    whole = {page.sha256 for page in by_url(read_crawl(recorded.warc, bodies, 1), Page).values()}
    data, cut, told = unzip(recorded.warc.read_bytes()), tmp_path / "cut.warc", []
    for size in range(1, len(data), 431):
        cut.write_bytes(data[:size])
        try:
            imported = read_crawl(cut, bodies, 1)
        except InputError:
            continue
        assert {page.sha256 for page in by_url(imported, Page).values()} <= whole
        told.append("truncated" in "".join(imported.notes))
    assert sum(told) >= 0.9 * len(told) > 0  # a cut between two records leaves a valid file


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "not a WARC"),
        (b"<html>", "not a WARC"),
        (gzip.compress(b"hello there\n", mtime=0), "no WARC record"),
        (b"PK\x03\x04 cut", "truncated"),
        (b"ZIM\x04 cut", "truncated"),
    ],
)
def test_a_foreign_file_is_refused(bodies, tmp_path, data, words):
    (path := tmp_path / "file").write_bytes(data)
    with pytest.raises(InputError, match=words):
        read_crawl(path, bodies, 1)


def test_a_wacz_is_read_even_when_deflated(recorded, bodies, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.wacz", "w", zipfile.ZIP_DEFLATED) as package:
        package.write(recorded.warc, "archive/data.warc.gz")
    assert len(by_url(read_crawl(path, bodies, 1), Page)) == 9


def test_a_wacz_whose_deflated_member_is_damaged_is_refused(bodies, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.wacz", "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("a.warc", "WARC/1.1" * 99)
    data = bytearray(path.read_bytes())
    data[data.index(b"a.warc") + len("a.warc")] = 0xFF  # no deflate block starts so
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        read_crawl(path, bodies, 1)


class Entry(Item):
    def __init__(self, path, html):
        super().__init__()
        self.get_path = self.get_title = lambda: path
        self.get_mimetype = lambda: "text/html"
        self.get_contentprovider = lambda: StringProvider(html)
        self.get_hints = lambda: {Hint.FRONT_ARTICLE: True}


def test_libzims_archive_keeps_its_links_and_redirects(bodies, store, tmp_path):
    with Creator(path := tmp_path / "a.zim") as creator:
        creator.add_metadata("Name", "My_wiki")
        creator.add_item(Entry("Main", "<title>Main</title><a href='Caf%C3%A9%3F'>x</a>"))
        creator.add_item(Entry("Café?", "<title>Café</title>"))
        creator.add_redirection("Coffee", "", "Café?", {})
        creator.set_mainpath("Main")
    imported, root = read_crawl(path, bodies, 1), "https://my-wiki.zim.invalid/"
    assert imported.events[0].urls == (root + "Main",)
    assert store(imported.events).catalog().find(root + "Coffee").document.title == "Café"
    assert by_url(imported, Page)[root + "Caf%C3%A9%3F"].referrer == root + "Main"


def test_an_old_archive_with_xz_and_namespaces_is_imported(bodies, store, tmp_path):
    (path := tmp_path / "a.zim").write_bytes(old_zim(b"<title>Old</title>"))
    imported, root = read_crawl(path, bodies, 1), "https://archive.zim.invalid/A/"
    assert imported.events[0].urls == (root + "00",)
    assert store(imported.events).catalog().find(root + "03").document.title == "Old"


def test_our_archive_comes_back_with_its_seed_and_links_between_hosts(bodies, store, tmp_path):
    def resource(url, text):
        fields = f"WARC-Type: resource\r\nWARC-Target-URI: {url}\r\nContent-Type: text/html"
        return f"WARC/1.1\r\n{fields}\r\nContent-Length: {len(text)}\r\n\r\n{text}\r\n\r\n"

    seed = "http://a.test/list?page=1"
    (warc := tmp_path / "a.warc").write_text(
        resource(seed, "<title>A</title><a href=http://b.test/x>b</a>")
        + resource("http://b.test/x", "<title>B</title>")
    )
    crawl = store(read_crawl(warc, bodies, 1).events)
    pack(Contents(crawl.seeds, 1, crawl.reader.events(Document), {}), bodies, zim := tmp_path / "a.zim")
    again = store(read_crawl(zim, bodies, 1).events)
    assert again.seeds == (seed,)
    assert again.catalog().find(seed).document.title == "A"
    assert again.catalog().find("http://a.test/b.test/x").document.title == "B"


def zipped(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as package:
        for name, data in members.items():
            package.writestr(name, data)
    return out.getvalue()


def test_a_wacz_of_waczs_is_one_crawl(recorded, bodies, tmp_path):
    """The revisits of the first need the bodies of the second."""
    seed = recorded.url + "docs"
    pages = f'{{"format": "json-pages-1.0"}}\n{{"url": "{seed}", "seed": true}}\n'
    members = {
        "crawl-0.wacz": zipped({"archive/rec.warc.gz": recorded.again.read_bytes()}),
        "crawl-1.wacz": zipped(
            {"archive/rec.warc.gz": recorded.warc.read_bytes(), "pages/pages.jsonl": pages}
        ),
        "datapackage.json": '{"profile": "multi-wacz-package", "resources": []}',
    }
    (path := tmp_path / "all.wacz").write_bytes(zipped(members))
    imported = read_crawl(path, bodies, 1)
    assert by_url(imported, Page).keys() == by_url(read_crawl(recorded.warc, bodies, 1), Page).keys()
    assert (imported.events[0].urls, imported.notes) == ((seed,), [])
    path.write_bytes(zipped(members | {"crawl-0.wacz": members["crawl-0.wacz"][:-30]}))
    with pytest.raises(InputError, match=r"crawl-0\.wacz in .* truncated"):
        read_crawl(path, bodies, 1)


def test_waczs_nested_without_end_are_refused(bodies, tmp_path):
    data = b""
    for _ in range(9):
        data = zipped({"a.wacz": data})
    (tmp_path / "a.wacz").write_bytes(data)
    with pytest.raises(InputError, match="nested in more than 2"):
        read_crawl(tmp_path / "a.wacz", bodies, 1)


def test_an_archive_cut_up_by_zimsplit_imports_as_the_whole_one(bodies, tmp_path):
    with Creator(whole := tmp_path / "a.zim").config_clustersize(1000) as creator:
        for number in range(20):
            creator.add_item(Entry(f"p{number}", f"<p>{random.Random(number).randbytes(900).hex()}"))
        creator.set_mainpath("p0")
    expected = read_crawl(whole, bodies, 1)
    subprocess.run(["zimsplit", "--size=8000", "--force", whole], check=True, capture_output=True)
    whole.unlink()
    assert (tmp_path / "a.zimac").exists()
    assert read_crawl(tmp_path / "a.zimaa", bodies, 1) == expected
