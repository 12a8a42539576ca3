import io
import json
import random
import re
import struct
from urllib.parse import urljoin

import libzim.reader
import msgspec
import pytest
from PIL import Image
from tests.support.archives import Captures, follow, kiwix_serve, request, zimcheck

from flowstone.archive.metadata import language_code
from flowstone.events.errors import FlowstoneError
from flowstone.verify.gaps import read_record
from flowstone.zim.reader import Reader

SITE = "http://a.test:8000/"
AWKWARD = ["caf%C3%A9%20x", "p?a=1", "p?a=+", "p?a=%2B", "v?u=http://b.test//../x", "Case", "case", "a%23b"]
AWKWARD += ["a%25b", "c++", "a//b", "docs/", "docs/child", "Talk:x", "x" * 300 + "1", "x" * 300 + "2"]
REDIRECTS = {
    SITE + "start": SITE + "middle",
    SITE + "middle": SITE + "#top",
    SITE + "old/": SITE + "docs/child",
    "https://a.test:8000/Case": SITE + "Case",
    SITE + "case": SITE + "Case",
    SITE + "loop-a": SITE + "loop-b",
    SITE + "loop-b": SITE + "loop-c",
    SITE + "loop-c": SITE + "loop-b",
    SITE + "mail": "mailto:a@a.test",
}


def picture(colour, side, kind="PNG", mode="RGB"):
    Image.new(mode, (side, side), colour).save(file := io.BytesIO(), kind)
    return file.getvalue()


def text(archive, path):
    return bytes(archive.get_entry_by_path(path).get_item().content).decode()


@pytest.fixture
def captures(tmp_path):
    return Captures(tmp_path)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Captures(tmp_path_factory.mktemp("site"))
    links = "".join(f'<a href="/{name}">x</a>' for name in [*AWKWARD, "old/", "loop-a"])
    site.add(SITE, f'<html lang="fr-CA"><title>Maison</title>{links}<img src="gone.png"><img src="photo">')
    site.add(SITE + "/", "Forbidden")
    for number, name in enumerate(AWKWARD):
        site.add(SITE + name, f'<title>Leaf {number}.</title><link rel="stylesheet" href="/s.css?v=1">')
    site.add(SITE + "s.css?v=1", "p{color:teal;background:url(gone.png)}", "text/css")
    site.add(SITE + "empty.css", "", "text/css")
    site.add(SITE + "empty.txt", "", "text/plain")
    site.add(SITE + "no%20title.html", "<p>text")
    site.add(SITE + "photo", picture("red", 8), "image/png")
    site.documents.append(msgspec.structs.replace(site.documents[0], url=SITE + "gone.png", sha256=None))
    site.packed = site.pack(SITE + "start", redirects=REDIRECTS)
    return site


@pytest.fixture(scope="module")
def kiwix(site):
    with kiwix_serve(site.path) as port:
        yield port


def test_the_archive_passes_zimcheck_and_its_gaps_are_reported(site):
    zimcheck(site.path)
    assert site.packed.missing == (SITE + "gone.png",)
    with Reader(site.path) as reader:
        assert list(dict(read_record(reader).redirects)) == [
            SITE + n for n in ("loop-a", "loop-b", "loop-c", "mail")
        ]
    assert site.packed.entries == libzim.reader.Archive(site.path).all_entry_count


def test_every_link_opens_its_own_page_with_its_style_in_kiwix(kiwix):
    home, response = follow(kiwix, "/site/")
    *links, looping = re.findall(r'<a href="([^"]*)"', response.body.decode())
    assert looping == SITE + "loop-a"
    for number, link in zip([*range(len(AWKWARD)), AWKWARD.index("docs/child")], links, strict=True):
        page = request(kiwix, address := urljoin(home, link)).body.decode()
        assert f"Leaf {number}." in page
        sheet = re.search(r'href="([^"]*\.css)"', page)[1]
        assert b"teal" in request(kiwix, urljoin(address, sheet)).body


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("", "index.html"),
        ("start", "index.html"),
        ("docs/", "docs"),
        ("docs/index.html", "docs"),
        ("old", "docs/child"),
        ("old/", "docs/child"),
    ],
)
def test_redirect_sources_and_twins_open_the_target_page(kiwix, name, target):
    path, response = follow(kiwix, f"/site/a.test%3A8000/{name}")
    assert (response.status, path.partition("8000/")[2]) == (200, target)


def test_only_pages_are_suggested_and_by_their_titles(site, kiwix):
    def suggested(term):
        found = json.loads(request(kiwix, f"/suggest?content=site&term={term}").body)
        # With no title index, Kiwix asks once for each letter case and so repeats itself.
        return sorted({row["value"] for row in found if row["kind"] == "path"})

    assert (suggested("Mai"), suggested("no"), suggested("a.test")) == (["Maison"], ["no title"], [])
    assert libzim.reader.Archive(site.path).article_count == len(AWKWARD) + 2


def test_metadata_comes_from_the_page_that_the_seed_ends_at(site):
    archive = libzim.reader.Archive(site.path)
    values = [archive.get_metadata(name).decode() for name in ("Title", "Language", "Date", "Counter")]
    assert values == ["Maison", "fra", "2023-11-14", "image/png=1;text/css=2;text/html=18"]


def test_the_same_contents_in_any_order_give_the_same_bytes(site, captures):
    captures.bodies = site.bodies
    for seed in range(3):
        shuffle = random.Random(seed).sample
        captures.documents = shuffle(site.documents, len(site.documents)) * 2
        redirects = dict(shuffle(list(REDIRECTS.items()), len(REDIRECTS)))
        assert captures.pack(SITE + "start", redirects=redirects) == site.packed


@pytest.mark.parametrize(
    ("title", "fitted"),
    [
        ("Acme Widgets | The best widgets in the world", "Acme Widgets"),
        ("Home - The Society of Cave Surveyors", "The Society of Cave Surveyors"),
        ("A very long title that goes on and on", "A very long title that goes…"),
        ("語" * 31, "語" * 29 + "…"),
        ("", "a.test:8000"),
    ],
)
def test_long_metadata_is_made_to_fit(captures, title, fitted):
    captures.add(SITE, f'<title>{title}</title><meta name="description" content="{"é" * 81}">')
    captures.pack(SITE)
    archive = libzim.reader.Archive(captures.path)
    assert archive.get_metadata("Title").decode() == fitted
    assert archive.get_metadata("Description").decode() == "é" * 79 + "…"


@pytest.mark.parametrize(
    ("tag", "code"),
    [("EN_us", "eng"), ("de", "deu"), ("zh-Hant", "zho"), ("haw", "haw"), ("", "und"), ("{{l}}", "und")],
)
def test_a_language_tag_becomes_iso_639_3(tag, code):
    assert language_code(tag) == code


def test_the_best_sound_icon_is_chosen_and_a_pattern_stands_in_for_none(captures):
    def colour_after(name, body, media_type="image/png"):
        captures.add(SITE + name, body, media_type)
        captures.pack(SITE)
        icon = Image.open(
            io.BytesIO(libzim.reader.Archive(captures.path).get_metadata("Illustration_48x48@1"))
        )
        assert (icon.format, icon.size) == ("PNG", (48, 48))
        return icon.getpixel((2, 2))[:3]

    pattern = colour_after("", "".join(f'<link rel="icon" href="{n}.png">' for n in "abcdef"), "text/html")
    bomb = picture(1, 4000, mode="1")
    ico_bomb = struct.pack("<3H4B2H2I", 0, 1, 1, 16, 16, 0, 0, 1, 32, len(bomb), 22) + bomb
    assert colour_after("a.png", '<svg xmlns="http://www.w3.org/2000/svg"/>', "image/svg+xml") == pattern
    assert colour_after("b.png", bomb) == colour_after("c.png", ico_bomb) == pattern
    assert colour_after("d.png", picture("red", 64)[:60]) == pattern
    assert colour_after("favicon.ico", picture("blue", 16, "ICO"), "image/x-icon") == (0, 0, 255)
    assert colour_after("e.png", picture("lime", 64)) == (0, 255, 0)


@pytest.mark.parametrize(
    ("seeds", "listed"),
    [(["one", "two"], ["one", "two"]), ([""], ["one", "three", "two"]), (["a.pdf", "one"], None)],
)
def test_an_index_is_made_when_no_single_page_is_the_start(captures, seeds, listed):
    for name in ("one", "two", "three"):
        captures.add(SITE + name, "<title>&lt;script>alert(1)&lt;/script></title>")
    captures.add(SITE + "a.pdf", "%PDF", "application/pdf")
    packed = captures.pack(*(SITE + seed for seed in seeds))
    assert captures.pack(*(SITE + seed for seed in reversed(seeds))) == packed
    zimcheck(captures.path)
    archive = libzim.reader.Archive(captures.path)
    index = text(archive, archive.main_entry.get_item().path)
    assert re.findall(r'href="a.test%3A8000/([^"]*)"', index) == (listed or ["a.pdf", "one", "three", "two"])
    assert "&lt;script&gt;" in index
    assert "<script" not in index


def test_nothing_captured_is_an_error_and_writes_no_file(captures):
    with pytest.raises(FlowstoneError, match="Nothing was captured"):
        captures.pack(SITE)
    assert not captures.path.exists()
