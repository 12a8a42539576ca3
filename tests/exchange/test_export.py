import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import unquote

import pytest
from msgspec.structs import replace
from tests.support.imports import read_crawl
from warcio.archiveiterator import ArchiveIterator

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.facts import Capture, Page
from flowstone.exchange.formats import FORMATS, format_for
from flowstone.exchange.names import disk_paths


@pytest.fixture
def crawl(recorded, bodies, store):
    dom = bodies.put(b"<title>Drawn</title>")
    events = read_crawl(recorded.warc, bodies, 1).events
    is_rendered = lambda event: isinstance(event, Page) and event.url.endswith("/new")  # noqa: E731
    return store([replace(event, rendered_sha256=dom) if is_rendered(event) else event for event in events])


def export(crawl, target, name=None):
    format_for(target, name).write(crawl, target)
    return target


def remove_body(crawl, sha256):
    Path(crawl.bodies.storage.path(f"bodies/{sha256[:2]}/{sha256}.zst")).unlink(missing_ok=True)


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz", "a.wacz"])
def test_an_export_repeats_and_imports_as_the_same_crawl(crawl, tmp_path, name):
    def essence(events):
        names = ("url", "status", "sha256", "rendered_sha256", "target", "at")
        return {tuple(getattr(e, n, None) for n in names) for e in events if getattr(e, "status", 404) != 404}

    assert export(crawl, tmp_path / name).read_bytes() == export(crawl, tmp_path / f"b{name}").read_bytes()
    again = read_crawl(tmp_path / name, crawl.bodies, 1).events
    assert essence(again) == essence(crawl.responses())
    assert again[0].urls == crawl.seeds


def test_warcio_finds_right_digests_and_headers_that_fit_the_body(crawl, tmp_path):
    kinds = []
    with export(crawl, tmp_path / "a.warc.gz").open("rb") as file:
        for record in ArchiveIterator(file, check_digests="raise"):
            body = record.raw_stream.read()
            assert record.digest_checker.passed
            kinds.append(record.rec_type)
            if http := record.http_headers:
                assert int(http["content-length"]) == len(body)
                assert not (http["content-encoding"] or http["transfer-encoding"])
    assert [kinds.count(kind) for kind in ("warcinfo", "response", "conversion")] == [1, 13, 1]


def test_the_wacz_is_valid_and_its_index_leads_to_each_record(crawl, tmp_path):
    path = export(crawl, tmp_path / "a.wacz")
    command = [Path(sys.executable).with_name("wacz"), "validate", "-f", path]
    assert "Validation succeeded" in subprocess.run(command, capture_output=True, text=True).stdout
    with zipfile.ZipFile(path) as package:
        lines = package.read("indexes/index.cdx").splitlines()
        assert len(lines) == 13
        for _, stamp, rest in (line.decode().split(" ", 2) for line in lines):
            fields = json.loads(rest)
            with package.open(f"archive/{fields['filename']}") as warc:
                warc.seek(int(fields["offset"]))
                record = next(ArchiveIterator(warc))
            # ReplayWeb.page takes only these kinds, and only if the record agrees with its line.
            assert record.rec_type in ("response", "resource")
            assert record.rec_headers["WARC-Target-URI"] == fields["url"]
            assert re.sub(r"\D", "", record.rec_headers["WARC-Date"]) == stamp


@pytest.mark.parametrize(
    ("name", "ending", "link"),
    [("folder", "html", r'(?:href|src)="([^"]+)"'), ("markdown", "md", r"\]\(([^)]+)\)")],
)
def test_every_link_on_disk_leads_to_a_file(crawl, tmp_path, name, ending, link):
    root = export(crawl, tmp_path / "out", name)
    pages = list(root.rglob(f"*.{ending}"))
    links = [(page, href) for page in pages for href in re.findall(link, page.read_text())]
    assert len(pages) == 10 and len(links) > 25 and root / f"index.{ending}" in pages
    assert [h for page, h in links if not (page.parent / unquote(h)).is_file()] == [crawl.seeds[0] + "gone"]
    assert not any("alert(1)" in page.read_text() for page in pages)
    with pytest.raises(InputError, match="not an empty folder"):
        export(crawl, root, name)


@pytest.mark.parametrize(
    ("path", "media_type", "expected"),
    [
        ("h:80/aux", "text/html", "h_80/_aux.html"),
        ("h/con.d/a*b./x.php", "text/html", "h/_con.d/a_b_/x.php.html"),
        ("h/style", "text/css", "h/style.css"),
        ("h/a.JPEG", "image/jpeg", "h/a.JPEG"),
        ("h/a.jpg", "image/png", "h/a.jpg.png"),
        ("h/source.html", "text/plain", "h/source.html.txt"),
        ("h/a.tar.xz", "application/octet-stream", "h/a.tar.xz"),
    ],
)
def test_names_are_valid_on_windows_and_say_the_type(path, media_type, expected):
    assert disk_paths({path: media_type}, "index.html") == {path: expected}


def test_no_two_names_clash_in_any_case_or_as_file_and_folder():
    paths = ["h/a.html", "h/A.html", "h/a.html/b", "h/D/x", "h/d/x", "h/é", "h/e\u0301", "index.html/x"]
    paths.append("h/" + "long/" * 100 + "x" * 200)
    found = [path.lower() for path in disk_paths(dict.fromkeys(paths, "text/html"), "index.html").values()]
    folders = {str(parent) for path in found for parent in Path(path).parents}
    assert len(set(found)) == len(paths) and not folders & {*found, "index.html"}
    assert max(map(len, found)) < 220


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "llms"])  # which reads no body
def test_a_pruned_body_is_a_gap_and_none_at_all_is_an_error(crawl, tmp_path, name):
    captures = [each for each in crawl.responses() if isinstance(each, Capture)]
    documents = [item.document for item in crawl.catalog().items]
    remove_body(crawl, next(each.sha256 for each in captures if each.url.endswith("/logo")))
    export(crawl, tmp_path / "some", name)
    assert crawl.gaps == {crawl.seeds[0] + "logo", crawl.seeds[0] + "copy.png"}
    for each in [*captures, *documents]:
        remove_body(crawl, each.sha256)
    with pytest.raises(FlowstoneError, match="pruned"):
        export(crawl, tmp_path / "none", name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["some", "storage"]


def test_the_waczs_files_start_where_replayweb_page_expects(crawl, tmp_path):
    """It reads a file's own header only if the directory shows an extra field."""
    data = export(crawl, tmp_path / "a.wacz").read_bytes()
    with zipfile.ZipFile(tmp_path / "a.wacz") as package:
        for info in package.infolist():
            extra = int.from_bytes(data[info.header_offset + 28 :][:2], "little") if info.extra else 0
            start = info.header_offset + 30 + len(info.filename) + extra
            assert data[start : start + info.file_size] == package.read(info)


def test_a_page_that_was_never_rendered_is_still_known_as_such_after_an_import(
    recorded, bodies, store, tmp_path
):
    events = read_crawl(recorded.warc, bodies, 1).events
    crawl = store([replace(e, unrendered="no Chromium") if isinstance(e, Page) else e for e in events])
    again = read_crawl(export(crawl, tmp_path / "a.warc"), bodies, 1).events
    assert {event.unrendered for event in again if isinstance(event, Page)} == {"no Chromium"}
