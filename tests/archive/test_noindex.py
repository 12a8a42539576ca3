"""Pages that ask to stay out of search, from their capture to each of the searches."""

import pytest
from tests.materialize.samples import make
from tests.support.archives import follow, kiwix_serve, zimcheck

from flowstone.archive.contents import Contents
from flowstone.archive.pack import pack
from flowstone.derive.handler import answer
from flowstone.events.derived import Document
from flowstone.events.facts import CrawlStarted, Page
from flowstone.events.seed import Options
from flowstone.materialize.writer import TableWriter
from flowstone.mcp.library import Library
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.viewer.fulltext import FullText
from flowstone.viewer.titles import Titles
from flowstone.zim.reader import Reader

SITE = "https://site.test/"
PAGES = {
    "open": ("<meta name=googlebot content=noindex>", ()),
    "meta": ("<meta name=ROBOTS content='noindex, follow'>", ()),
    "header": ("", (("x-robots-tag", "noindex"),)),
}


@pytest.fixture
def bodies(tmp_path):
    return BodyStore(Storage(str(tmp_path / "storage")))


def crawl(bodies, pages, options, name="c", at=1):
    events = [make(CrawlStarted, "", name, at=at, options=options)]
    for path, (head, headers) in pages.items():
        body = f"<html lang=en><title>Heron {path}</title>{head}<p>A heron wades.".encode()
        fields = {"sha256": bodies.put(body), "bytes": len(body), "headers": headers, "rendered_sha256": None}
        page = make(Page, path, name, url=SITE + path, media_type="text/html", rulebook=None, **fields)
        events += answer(page, name, bodies)
    TableWriter(bodies.storage).write(events)
    documents = [event for event in events if isinstance(event, Document)]
    return Contents((SITE + next(iter(pages)),), 1, documents, {}, options)


def names(paths):
    return {path.rpartition("/")[2] for path in paths}


@pytest.mark.parametrize("ignored", [False, True], ids=["obeyed", "ignored"])
def test_noindex_pages_are_archived_but_found_by_no_search(bodies, tmp_path, monkeypatch, ignored):
    options = Options(no_robots_tags=True) if ignored else Options()
    expected = set(PAGES) if ignored else {"open"}
    assert pack(crawl(bodies, PAGES, options), bodies, tmp_path / "a.zim").unindexed is None
    with Reader(tmp_path / "a.zim") as reader:
        assert reader.find("X", "fulltext/xapian")
        hits = FullText(reader, Titles(reader)).find("wades", 0, 9)
    assert (names(each.path for each in hits.entries), hits.notes) == (expected, [])
    assert names(hit["url"] for hit in Library(bodies.storage).search("wades", None, 9)) == expected
    monkeypatch.setattr(FullText, "_can_use_index", lambda _: False)
    with Reader(tmp_path / "a.zim") as reader:
        titles = Titles(reader)
        assert names(each.path for each in FullText(reader, titles).find("wades", 0, 9).entries) == expected
        assert names(each.path for each in titles.suggest("heron", 9).entries) == expected
        assert all(reader.get(f"site.test/{path}") for path in PAGES)


def test_a_page_that_turns_noindex_leaves_the_search_of_all_crawls(bodies):
    library = Library(bodies.storage)
    crawl(bodies, dict.fromkeys(["open", "meta"], PAGES["open"]), Options())
    assert len(library.search("wades", None, 9)) == 2
    crawl(bodies, PAGES, Options(), "later", at=2)
    assert names(hit["url"] for hit in library.search("wades", None, 9)) == {"open"}
    assert "wades" in library.read(SITE + "meta", None)


def test_a_site_that_is_all_noindex_is_packed_and_the_missing_index_explained(bodies, tmp_path):
    contents = crawl(bodies, dict.fromkeys("ab", PAGES["meta"]), Options())
    assert "every page is marked noindex" in (pack(contents, bodies, tmp_path / "a.zim").unindexed or "")
    zimcheck(tmp_path / "a.zim")
    with kiwix_serve(tmp_path / "a.zim") as port:
        assert b"wades" in follow(port, "/a/")[1].body
    with Reader(tmp_path / "a.zim") as reader:
        hits = FullText(reader, Titles(reader)).find("wades", 0, 9)
    assert not hits.entries and "noindex" in hits.notes[0]


def test_a_document_records_each_directive_by_itself(bodies):
    pages = PAGES | {"end": ("<meta name=robots content=nofollow>", ())}
    marks = [(each.noindex, each.nofollow) for each in crawl(bodies, pages, Options()).documents]
    assert marks == [(False, False), (True, False), (True, False), (False, True)]
