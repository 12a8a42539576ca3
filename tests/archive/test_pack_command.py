import asyncio
import hashlib
import io
import json
import os
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

import pytest
from PIL import Image
from tests.support.archives import zimcheck
from typer.testing import CliRunner

from flowstone.archive import folder as folders
from flowstone.cli.main import build
from flowstone.client import AsyncClient, Client
from flowstone.derive.handler import answer
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.facts import Capture, CrawlDeleted
from flowstone.events.seed import Options
from flowstone.exchange.batch import ImportBatch
from flowstone.finish.job import conclude
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.writer import TableWriter
from flowstone.storage.bodies import BodyStore, body_name
from flowstone.storage.files import Storage
from flowstone.verify.audit import audit
from flowstone.verify.gaps import Judge, read_record
from flowstone.zim.reader import Reader

SITE = "http://a.test/"
Image.new("RGB", (9, 9), "red").save(_png := io.BytesIO(), "PNG")
PNG = _png.getvalue()
FILES = {
    "index.html": b"<title>Home</title><link rel=stylesheet href=/s.css><script src=app.js></script>"
    b"<img src=a.png><video src=v.mp4></video><a href=v.mp4>v</a><a href=next.html>n</a>",
    "next.html": b"<title>Next</title><a href=/>home</a>",
    "s.css": b"p{background:url(a.png)}" + b"a{color:red}" * 500,
    "a.png": PNG,
    "v.mp4": b"\0\0\0\x18ftyp" + bytes(5000),
}
APP = build()


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLOWSTONE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("FLOWSTONE_STORAGE", str(tmp_path / "storage"))
    monkeypatch.delenv("SOURCE_DATE_EPOCH", raising=False)


def run(*words):
    return CliRunner().invoke(APP, ["pack", *words], catch_exceptions=False)


def pack(source, *words, status=0):
    result = run(source, "-o", "out.zim", "--no-index", "--json", *words)
    assert result.exit_code == status, result.stderr
    return json.loads(result.stdout)


def folder(files):
    for name, body in files.items():
        Path("site", name).parent.mkdir(parents=True, exist_ok=True)
        Path("site", name).write_bytes(body)
    return "site"


def crawl(keep=lambda event: True, ended=True):
    bodies = BodyStore(Storage(os.environ["FLOWSTONE_STORAGE"]))
    batch = ImportBatch(bodies, [SITE])
    for name, body in FILES.items():
        url = SITE + name.removesuffix("index.html")
        batch.add(url, 1e9, batch.store(url, 200, [], io.BytesIO(body)))
    events = batch.facts("c1", Options(no_index=True), 1e9)
    if not ended:
        TableWriter(bodies.storage).write(list(filter(keep, events[:-1])))
        return bodies, None
    derived = [each for event in events if isinstance(event, Capture) for each in answer(event, "c1", bodies)]
    TableWriter(bodies.storage).write([*events, *derived])
    more, ending = conclude(events[-1], CrawlReader(bodies.storage, "c1"), bodies)
    TableWriter(bodies.storage).write([*more, ending])
    return bodies, ending


def read(path):
    with Reader(Path("out.zim")) as reader:
        return reader.blob(reader.resolve(reader.get(path))).read()


def metadata(name):
    with Reader(Path("out.zim")) as reader:
        return reader.metadata(name)


def verdict(url):
    with Reader(Path("out.zim")) as reader:
        return Judge(read_record(reader)).why(url, "", embedded=False)[0]


def test_a_finished_crawl_gives_the_bytes_of_its_own_archive():
    _, ending = crawl()
    assert run("last").stdout == "a.test.zim\n"
    assert Path("a.test.zim").read_bytes() == Path(ending.archive_path).read_bytes()


def test_both_clients_pack_and_export():
    _, ending = crawl()
    with Client() as client:
        assert client.pack().path.read_bytes() == Path(ending.archive_path).read_bytes()
        assert client.export("c1", "a.warc") == ("c1", len(FILES), "response", [])
        for wrong in ({"level": 0}, {"threads": 65}, {"format": "warc"}):
            with pytest.raises(InputError, match=next(iter(wrong))):
                client.pack(**wrong)

    async def awaited():
        async with AsyncClient() as client:
            await client.export("last", Path("b.warc"))
            return await client.pack(Path(folder(FILES)), "out.zim", skip_type="video", no_index=True)

    assert [url.rpartition("/")[2] for url in asyncio.run(awaited()).outcome.left_out] == ["v.mp4"]
    zimcheck(Path("out.zim"))
    assert Path("b.warc").read_bytes() == Path("a.warc").read_bytes()


def test_a_stopped_crawl_packs_its_underived_captures_and_names_the_rest():
    crawl(lambda event: not event.url.endswith("next.html"), ended=False)
    stored = set(Path("storage/bodies").rglob("*"))
    summary = pack("c1", status=3)
    assert summary["missing"] == {SITE + "next.html": "the crawl had not reached it"}
    assert b"<script" not in read("a.test/index.html")
    assert json.loads(metadata("CrawlRecord"))["unfinished"]
    assert verdict(SITE + "next.html") == "missed"
    assert set(Path("storage/bodies").rglob("*")) == stored


def test_a_corrupt_body_costs_only_its_own_file():
    bodies, _ = crawl()
    bodies.storage.write(body_name(hashlib.sha256(PNG).hexdigest()), b"rot")
    assert pack("c1")["missing"] == {SITE + "a.png": "its stored body is missing or corrupt"}


def test_a_pruned_or_deleted_crawl_says_so_and_leaves_the_older_file():
    bodies, _ = crawl()
    Path("out.zim").write_text("older")
    shutil.rmtree("storage/bodies")
    with pytest.raises(FlowstoneError, match="pruned"):
        pack("c1")
    TableWriter(bodies.storage).write([CrawlDeleted(id="d", crawl_id="c1", at=2e9)])
    with pytest.raises(InputError, match="was deleted"):
        pack("c1")
    assert Path("out.zim").read_text() == "older"
    assert not list(Path().glob(".flowstone-*"))


@pytest.mark.parametrize(
    ("flags", "gone"),
    [
        ("--skip-type video", {"v.mp4"}),
        ("--skip-type image/*", {"a.png"}),
        ("--skip-type PNG,videos", {"a.png", "v.mp4"}),
        ("--skip-larger 1kB", {"v.mp4"}),
    ],
)
def test_media_that_is_left_out_leaves_no_dangling_reference(flags, gone):
    summary = pack(folder(FILES), "--base-url", SITE, *flags.split())
    assert set(summary["left_out"]) == {SITE + name for name in gone}
    assert {verdict(SITE + name) for name in gone} == {"left_out"}
    with Reader(Path("out.zim")) as reader:
        assert not any(reader.get(f"a.test/{name}") for name in gone)
        counts = audit(reader).findings.counts
    assert {kind for kind, count in counts.items() if count} == {"left_out"}
    zimcheck(Path("out.zim"))


def test_the_users_words_and_icon_become_the_metadata():
    words = [
        "--title",
        "é" * 30,
        "--description",
        "A\nsite",
        "--language",
        "pt-BR,de",
        "--icon",
        "site/a.png",
    ]
    pack(folder(FILES), *words)
    found = [metadata(name).decode() for name in ("Title", "Description", "Language")]
    assert found == ["é" * 30, "A site", "por,deu"]
    assert Image.open(io.BytesIO(metadata("Illustration_48x48@1"))).getpixel((47, 47)) == (255, 0, 0, 255)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("site --title " + "x" * 31, "openZIM allows 30"),
        ("site --description " + "x" * 81, "openZIM allows 80"),
        ("site --language english", "no language code"),
        ("site --icon site/s.css", "Save it as PNG"),
        ("site --skip-type vidoe", "is no type"),
        ("site --skip-type html", "always stay"),
        ("site --main a.png", "such as index.html"),
        ("site --main=", "such as index.html"),
        ("site --app", "Add --format executable"),
        ("site -o site/index.html", "inside the input"),
        ("site --icon logo.png -o logo.png", "would be overwritten"),
        ("last --main index.html", "are for a folder"),
        ("./absent", "no folder or crawl"),
    ],
)
def test_bad_input_names_its_cure_and_writes_nothing(words, message):
    folder(FILES)
    Path("logo.png").write_bytes(PNG)
    with pytest.raises(InputError, match=message):
        run(*words.split())
    assert sorted(os.listdir()) == ["logo.png", "site"]


def test_links_in_a_folder_find_the_file_that_a_web_server_would():
    links = {
        "a%20b.html": "a b.html",
        "100%25.html": "100%.html",
        "what%3F.html": "what?.html",
        "c%23.html": "c#.html",
        "caf%E9.html": os.fsdecode(b"caf\xe9.html"),
        "é.html": "é.html",
        "x%26y.html": "x&y.html",
        "/docs/": "docs/index.html",
        "docs/index.htm": "docs/index.htm",
        "about": "about.html",
        "cached.html?v=2": "cached.html",
        "list?page=2": "list?page=2.html",
        "main.c?view=log": "main.c?view=log.html",
        "résumé.html": "re\u0301sume\u0301.html",
        "help/faq.htm": "Help/FAQ.HTM",
        "twin.html": "twin.html",
        "Twin.html": "Twin.html",
    }
    home = "<meta charset=utf-8>" + "".join(f'<a href="{link}">x</a>' for link in links)
    pages = {name: b"<p>page %d." % number for number, name in enumerate(links.values())}
    pack(folder({"index.html": home.encode(), **pages}))
    hrefs = re.findall(r'href="([^"]+)"', read("folder.invalid/index.html").decode())
    for href, body in zip(hrefs, pages.values(), strict=True):
        assert body + b"</p>" in read(f"folder.invalid/{unquote(href)}")


def test_a_main_page_in_capitals_is_found():
    pack(folder({"INDEX.HTM": b"<title>Old</title>"}))
    assert metadata("Title") == b"Old"


@pytest.mark.parametrize("main", ["docs", "site/docs/", "docs/index.htm"])
def test_the_main_page_may_be_named_by_its_folder(main):
    pack(folder(FILES | {"docs/index.htm": b"<title>Docs</title>"}), "--main", main)
    assert metadata("Title") == b"Docs"


def test_a_folder_with_nothing_left_to_pack_says_why():
    with pytest.raises(InputError, match=r"app\.js, for one, is left out as a script"):
        pack(folder({"app.js": b"alert(1)", "empty.txt": b""}))


def test_a_link_that_could_mean_two_files_finds_neither():
    summary = pack(folder({"index.html": b"<img src=LOGO.png>", "logo.png": PNG, "Logo.png": PNG}))
    assert list(summary["missing"]) == ["http://folder.invalid/LOGO.png"]


@pytest.mark.parametrize(
    ("skipped", "gone"),
    [("video", {"a.ogv"}), ("audio", {"a.m4a", "a.flac"}), ("zip", {"a.zip"}), ("epub", {"a.epub"})],
)
def test_formats_that_share_a_container_are_told_apart(skipped, gone):
    files = {"a.ogv": b"OggS\0", "a.m4a": FILES["v.mp4"], "a.flac": b"fLaC\0"}
    files |= dict.fromkeys(("a.zip", "a.epub", "a.docx"), b"PK\3\4")
    summary = pack(folder(files), "--base-url", SITE, "--skip-type", skipped)
    assert set(summary["left_out"]) == {SITE + name for name in gone}


def test_a_link_that_is_reached_twice_is_not_called_a_loop():
    folder({"v2/a.txt": b"a", "shared/b.txt": b"b"})
    os.symlink("../shared", "site/v2/static")
    os.symlink("v2", "site/latest")
    assert "under another name" in pack("site")["left_out"]["http://folder.invalid/latest/static"]


@pytest.mark.parametrize(("flags", "more"), [((), set()), (("--follow-symlinks",), {"out.txt", "peek.txt"})])
def test_hidden_files_and_links_out_of_a_folder_stay_out_unless_asked_for(flags, more):
    folder({"d/a.txt": b"a", ".git/config": b"secret", "app.js": b"alert(1)"})
    Path("secret.txt").write_text("secret")
    os.mkfifo("site/pipe")
    links = {"in": "d", "d/up": "..", "self": "self", "out.txt": "../secret.txt", "peek.txt": ".git/config"}
    for name, target in links.items():
        os.symlink(target, f"site/{name}")
    pack("site", *flags)
    with Reader(Path("out.zim")) as reader:
        paths = {entry.path.removeprefix("folder.invalid/") for entry in reader if entry.namespace == "C"}
    assert paths == {"Index.html", "d/a.txt", "in/a.txt", *more}
    assert metadata("Title") == b"site"


def test_a_folder_gives_the_same_bytes_on_any_number_of_cores_and_stores_nothing(monkeypatch):
    first = pack(folder(FILES | {"torn.xml": b"<a>"}), "--threads", "1", "--main", "next.html")
    monkeypatch.setattr(folders, "BYTES_PER_PROCESS", 1)
    assert pack("site", "--threads", "2", "--main", "site/next.html") == first
    assert metadata("Title") == b"Next"
    assert sorted(os.listdir()) == ["out.zim", "site"]
