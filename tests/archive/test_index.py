import contextlib
import json
import os
import pickle
import subprocess
import sys
import time
from urllib.parse import quote

import psutil
import pytest
from libzim.reader import Archive
from libzim.search import Query, Searcher
from libzim.suggestion import SuggestionSearcher
from tests.support.archives import Captures, kiwix_serve, request, zimcheck

from flowstone.archive import index
from flowstone.archive.contents import Contents
from flowstone.archive.index import page_words
from flowstone.archive.pack import pack
from flowstone.events.seed import Options
from flowstone.zim.reader import Reader

SITE = "https://example.org/"
PAGES = {
    "index.html": ("Accueil", "Les chevaux du CAFÉ"),
    "loop.html": ("Événements asyncio", "<p>corou<b>tine</b></p><p>socket</p><nav>sommaire</nav>"),
    "ja.html": ("東京の天気", "明日は大阪でも雨が降ります"),
    "ru.html": ("Погода", "Завтра ЁЛКА"),
    "ko.html": ("날씨", "내일 서울에는 비가 옵니다"),
    "signs.html": ("?!" * 120, "x" * 70_000),
    "long.html": ("é" * 240, ""),
    "th.html": ("ก" * 100, ""),
    "emoji.html": ("🙂" * 100 + " a", ""),
}
HITS = {"cheval": "index", "café": "index", "cafe": "index", "coroutine": "loop", "asyncio": "loop"}
HITS |= {"大阪": "ja", "ёлка": "ru", "서울": "ko", "sommaire": None}


def captured(folder):
    captures = Captures(folder)
    for name, (title, body) in PAGES.items():
        captures.add(SITE + name, f"<html lang=fr><title>{title}</title>{body}")
    return captures


def leftovers(folder):
    return list(folder.glob(".flowstone-*"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    captures = captured(tmp_path_factory.mktemp("site"))
    captures.packed = captures.pack(SITE)
    return captures


@pytest.mark.parametrize(("query", "page"), HITS.items())
def test_a_word_finds_its_page_in_any_script_case_or_inflection(site, query, page):
    found = Searcher(Archive(site.path)).search(Query().set_query(query)).getResults(0, 9)
    assert list(found) == ([f"example.org/{page}.html"] if page else [])


@pytest.mark.parametrize(("typed", "page"), [("asyn", "loop"), ("evenem", "loop"), ("天気", "ja")])
def test_any_word_of_a_title_suggests_its_page(site, typed, page):
    found = SuggestionSearcher(Archive(site.path)).suggest(typed).getResults(0, 9)
    assert list(found) == [f"example.org/{page}.html"]


def test_kiwix_searches_and_suggests(site):
    zimcheck(site.path)
    with kiwix_serve(site.path) as port:
        for query, page in [("coroutine", "loop"), ("chevaux", "index"), ("大阪", "ja")]:
            assert (
                f"{page}.html" in request(port, f"/search?content=site&pattern={quote(query)}").body.decode()
            )
        suggested = json.loads(request(port, "/suggest?content=site&term=asyn").body)
    assert suggested[0]["path"] == "example.org/loop.html"


def test_libzim_reads_every_entry_as_our_reader_does(site):
    theirs = Archive(site.path)
    assert (theirs.get_metadata("Tags"), site.packed.unindexed) == (b"_ftindex:yes", None)
    with Reader(site.path) as ours:
        for number in range(theirs.all_entry_count):
            item, entry = theirs._get_entry_by_id(number).get_item(), ours.resolve(ours.entry(number))
            assert (item.path, bytes(item.content)) == (entry.path, ours.blob(entry).read())
    assert not leftovers(site.folder)


def test_another_process_place_and_thread_count_give_the_same_bytes(site, tmp_path):
    script = """if True:
        import pathlib, pickle, sys
        from flowstone.archive.contents import Contents
        from flowstone.archive.pack import pack
        from flowstone.storage.bodies import BodyStore
        from flowstone.storage.files import Storage
        contents = Contents((sys.argv[1],), 1_700_000_000, pickle.load(sys.stdin.buffer), {})
        print(pack(contents, BodyStore(Storage(sys.argv[2])), pathlib.Path("é b.zim"), threads=7).sha256)
        assert "libzim" not in sys.modules
    """
    other = {"PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo", "LC_ALL": "C", "XAPIAN_FLUSH_THRESHOLD": "1"}
    command = [sys.executable, "-c", script, SITE, site.folder / "store"]
    documents = pickle.dumps(site.documents[::-1])
    said = subprocess.check_output(command, input=documents, cwd=tmp_path, env=os.environ | other)
    assert said.decode().strip() == site.packed.sha256


@pytest.mark.parametrize(
    ("child", "reason"),
    [
        ("os.kill(os.getpid(), 9)", "was killed"),
        ("all(pages); sys.exit('No room.')", "(status 1): No room"),
        ("all(pages); yield", "damaged file"),
        (None, "flowstone[search]"),
    ],
)
def test_without_a_working_indexer_the_archive_is_whole_and_says_why(
    site, tmp_path, monkeypatch, child, reason
):
    (tmp_path / "broken.py").write_text(f"import os, sys\ndef serve(pages, *_): {child}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(index, "_INDEXER", "broken")
    if not child:
        monkeypatch.setitem(sys.modules, "libzim", None)
    failed, plain = (
        pack(Contents((SITE,), 1, site.documents, {}, options), site.bodies, tmp_path / "a.zim")
        for options in (Options(), Options(no_index=True))
    )
    assert reason in failed.unindexed
    assert (plain.sha256, plain.unindexed) == (failed.sha256, None)
    archive = Archive(tmp_path / "a.zim")
    assert (archive.has_fulltext_index, archive.get_metadata("Tags")) == (False, b"_ftindex:no")
    assert not leftovers(tmp_path)


def test_the_indexer_of_a_killed_pack_tidies_up_and_exits(tmp_path):
    script = """if True:
        import pathlib
        from flowstone.archive.index import Index
        index = Index(pathlib.Path.cwd(), "eng")
        index.add("a", "A", "text/html", b"word")
        print(flush=True)
        input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as parent:
        parent.stdout.readline()
        [child] = psutil.Process(parent.pid).children()
        parent.kill()
    with contextlib.suppress(psutil.NoSuchProcess):
        for _ in range(1000):
            if child.status() == psutil.STATUS_ZOMBIE:
                break
            time.sleep(0.02)
        assert child.status() == psutil.STATUS_ZOMBIE
    assert not leftovers(tmp_path)


def test_an_abandoned_work_folder_goes_and_one_in_use_stays(tmp_path):
    (tmp_path / ".flowstone-old.index").mkdir()
    with index.Index(tmp_path, "eng"):
        [in_use] = tmp_path.glob("*.index")
        with index.Index(tmp_path, "eng"):
            assert in_use.exists()
    assert not leftovers(tmp_path)


@pytest.mark.parametrize(
    ("markup", "words"),
    [
        ("<table><td>One<td>two</table>three<br>four", "one two three four"),
        ("<b>H</b>y&shy;phen <ruby>漢<rt>kan</rt>字</ruby>", "hyphen 漢字"),
        ("<style>p{}</style><div role=navigation>menu</div>text<footer>end</footer>", "text end"),
        ("<nav>unclosed<main>text", "unclosed text"),
        ("<div>" * 5000 + "deep", "deep"),
        ("again " * 100, "again " * 20),
        ("", ""),
    ],
    ids=range(7),
)
def test_a_page_is_indexed_by_the_words_that_a_reader_sees(markup, words):
    assert page_words(markup.encode(), "text/html;charset=utf-8").text.split() == words.split()


def test_pages_that_name_no_language_are_found(tmp_path):
    captures = Captures(tmp_path)
    captures.add(SITE, "<title>Birds</title><p>A heron wades.")
    captures.pack(SITE)
    found = Searcher(Archive(captures.path)).search(Query().set_query("wades")).getResults(0, 9)
    assert list(found) == ["example.org/index.html"]
