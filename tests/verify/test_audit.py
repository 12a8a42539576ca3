import base64
import hashlib
import json
import struct
from urllib.parse import quote

import pytest
from msgspec.structs import replace
from tests.support.archives import Captures, zimcheck
from tests.support.command import Flowstone

from flowstone.archive import record
from flowstone.archive.contents import Contents
from flowstone.archive.pack import pack
from flowstone.events.facts import Failure
from flowstone.events.seed import Options
from flowstone.verify.audit import audit
from flowstone.zim.reader import Reader
from flowstone.zim.writer import Writer

OUT = "https://cdn.test/x"
SITE = "https://site.test/docs/"
TYPES = {"html": "text/html", "css": "text/css", "svg": "image/svg+xml", "png": "image/png"}
SVG = '<svg xmlns="http://www.w3.org/2000/svg" xmlns:l="http://www.w3.org/1999/xlink">{}</svg>'


def by_hand(path, files, crawl=None):
    with Writer(path, [*TYPES.values(), "text/plain"]) as writer:
        for name, text in {"d/i.html": "<p>Hi", "d/a b.png": "png", **files}.items():
            writer.add(name, TYPES[name.rpartition(".")[2]], [text.encode()])
        writer.redirect("d/old", "d/i.html")
        if crawl:
            writer.add(record.NAME, "text/plain", [crawl], namespace="M")
        writer.finish("d/i.html")
    return path


def findings(path):
    with Reader(path) as reader:
        return {kind: listed for kind, listed in audit(reader).findings.listed.items() if listed}


def nested(depth):
    return f"<iframe src='data:text/html,{quote(nested(depth - 1))}'>" if depth else ""


LOADS = [
    ("html", "<img src='{}'>"),
    ("html", "<img srcset='a%20b.png, a%20b.png 2x,{} 3x'>"),
    ("html", "<link rel='Alternate StyleSheet' href='{}'>"),
    ("html", "<video poster='{}'></video>"),
    ("html", "<object data='{}'></object>"),
    ("html", "<frameset><frame src='{}'></frameset>"),
    ("html", '<iframe srcdoc="<img src={}>"></iframe>'),
    ("html", "<template shadowrootmode=open><img src='{}'></template>"),
    ("html", "<meta http-equiv=Refresh content='0; URL={}'>"),
    ("html", "<a ping='{}'>"),
    ("html", "<p style='background:\\75rl({})'>"),
    ("html", "<style>@media print{{p{{background:image-set('{}' 1x)}}}}</style>"),
    ("css", "@import '{}';"),
    ("css", "@namespace url(x);@font-face{{src:url('{}') format('woff')}}"),
    ("svg", SVG.format('<image l:href="{}"/>')),
    ("svg", SVG.format('<path fill="url({}#a)"/>')),
    ("svg", '<?xml-stylesheet href="{}"?>' + SVG.format("")),
]


@pytest.mark.parametrize(("extension", "markup"), LOADS)
def test_a_load_must_lead_to_an_entry(tmp_path, extension, markup):
    def targets(url):
        found = findings(by_hand(tmp_path / "a.zim", {f"d/f.{extension}": markup.format(url)}))
        return {kind: [finding.target for finding in listed] for kind, listed in found.items()}

    assert targets("a%20b.png") == {}
    assert targets("gone.png") == {"dangling": ["d/gone.png"]}
    assert targets(OUT) == {"outside": [OUT]}


@pytest.mark.parametrize(
    ("extension", "markup", "kind"),
    [
        ("html", "<script>go()</script>", "script"),
        ("html", "<p onClick='go()'>", "script"),
        ("html", "<a href=' Java&#9;Script:go()'>", "script"),
        ("html", "<form action='javascript:go()'>", "script"),
        ("html", f"<embed src='data:text/html;base64,{base64.b64encode(b'<script>').decode()}'>", "script"),
        ("svg", '<s:svg xmlns:s="http://www.w3.org/2000/svg"><s:script>go()</s:script></s:svg>', "script"),
        ("svg", "<svg><script>go()</script><unclosed>", "script"),
        ("html", "<a href='gone.html#top'>", "dangling"),
        ("html", "<a href='/d/i.html'>", "dangling"),
        ("html", "<a href='../../d/i.html'>", "dangling"),
        ("html", "<img src='//cdn.test/x'>", "outside"),
        ("html", f"<img src='a%20b.png'><base href='{OUT}'>", "outside"),
        ("html", nested(10), "unreadable"),
        ("html", f"<a href='{OUT}'>", "external"),
    ],
)
def test_each_fault_is_told_by_its_kind(tmp_path, extension, markup, kind):
    assert list(findings(by_hand(tmp_path / "a.zim", {f"d/f.{extension}": markup}))) == [kind]


def test_what_loads_and_runs_nothing_is_no_finding(tmp_path):
    page = (
        f"<pre>&lt;img src={OUT}&gt;</pre><!-- <script> --><link rel=canonical href={OUT}>"
        "<script type=application/ld+json>{}</script><a href=old><a href=#x><a href='i.html?v=1#x'>"
        f"<a href=mailto:a@b.test><img src='data:,'><style>/* url({OUT}) */p{{content:'url({OUT})'}}</style>"
    )
    assert findings(by_hand(tmp_path / "a.zim", {"d/f.html": page})) == {}


def failure(name, reason, curable=False, crawl="c"):
    fields = {"id": crawl + name, "crawl_id": crawl, "at": len(crawl), "stage": "fetch"}
    return Failure(**fields, url=SITE + name, reason=reason, curable=curable)


def crawled(folder, page, failures=(), redirects=None, skipped=0, facts=None, others=None, **options):
    captures = Captures(folder)
    captures.add(SITE, f"<p>Hi</p>{page}")
    captures.documents[0] = replace(captures.documents[0], **facts or {})
    for name, markup in (others or {}).items():
        captures.add(SITE + name, markup)
    if "empty.png" in page:
        captures.add(SITE + "empty.png", b"", "image/png")
    contents = Contents(
        (SITE,), 0, captures.documents, redirects or {}, Options(**options), failures, skipped
    )
    pack(contents, captures.bodies, folder / "site.zim")
    return folder / "site.zim"


LINK, IMAGE = "<a href=a>", "<img src=a>"
TRAP = "crawler trap: the page links to over 1000 variants of itself"


@pytest.mark.parametrize(
    ("page", "facts", "kind", "reason"),
    [
        (LINK, {}, "missed", "no reason"),
        (f"<img src={OUT}>", {}, "missed", "no reason"),
        (LINK, {"failures": [failure("a", "HTTP 503", curable=True)]}, "missed", "503"),
        (LINK, {"failures": [failure("a", "internal error: KeyError()")]}, "missed", "KeyError"),
        ("<p>", {"failures": [failure("in-sitemap", "timed out", curable=True)]}, "missed", "timed out"),
        (LINK, {"max_pages": 9}, "missed", "no reason"),
        (IMAGE, {"max_pages": 1, "max_depth": 0, "skipped": 1}, "missed", "no reason"),
        (IMAGE, {"failures": [failure("a", "HTTP 404")]}, "broken", "404"),
        (LINK, {"failures": [failure("a/", "disallowed by robots.txt")]}, "broken", "robots"),
        (
            LINK,
            {"failures": [failure("b", "HTTP 410")], "redirects": {SITE + "a": SITE + "b"}},
            "broken",
            "410",
        ),
        ("<img src=empty.png>", {}, "broken", "empty"),
        ("<a href=/blog/>", {}, "left_out", "out of scope"),
        (LINK, {"redirects": {SITE + "a": OUT}}, "left_out", "another site"),
        (IMAGE, {"exclude": ("*/a",)}, "left_out", "--exclude"),
        (IMAGE, {"no_assets": True}, "left_out", "--no-assets"),
        (LINK, {"max_pages": 1, "skipped": 1}, "left_out", "--max-pages"),
        (LINK, {"max_depth": 0}, "left_out", "--max-depth"),
        ("<a href=a?n=2>", {"failures": [failure("a?n=1", TRAP)]}, "missed", "trap"),
        (LINK, {"failures": [failure("a", TRAP)]}, "missed", "trap"),
        ("<a href=a rel='noopener NoFollow'>", {}, "left_out", "nofollow"),
        ("<a href=a rel=nofollow>", {"no_robots_tags": True}, "missed", "no reason"),
        (LINK, {"facts": {"nofollow": True}}, "left_out", "nofollow"),
        (IMAGE, {"facts": {"nofollow": True}}, "missed", "no reason"),
        ("", {"facts": {"unrendered": "the browser failed"}}, "unrendered", "the browser failed"),
        (LINK, {"others": {"a": "<div id=app></div><script>go()</script>"}}, "blank", "nothing"),
        (LINK, {"others": {"a": "<p>Loading…"}}, "blank", "notice"),
        (LINK, {"failures": [failure("a", "skipped: it would end the session")]}, "left_out", "session"),
        (LINK, {"failures": [failure("a", "blocked: HTTP 403 for most pages")]}, "missed", "blocked"),
        (f"<a href={OUT}>", {}, "external", "another site"),
    ],
)
def test_the_archive_alone_tells_why_a_url_is_absent(tmp_path, page, facts, kind, reason):
    found = findings(crawled(tmp_path, page, **facts))
    assert list(found) == [kind]
    assert reason in found[kind][0].reason


def test_a_blank_frame_is_no_finding(tmp_path):
    assert findings(crawled(tmp_path, "<iframe src=a></iframe>", others={"a": "<html></html>"})) == {}


def test_a_record_from_before_nofollow_was_obeyed_keeps_its_meaning(tmp_path):
    scope = {"hosts": ["site.test"], "prefix": "/docs/", "subdomains": False}
    crawl = json.dumps({"version": 1, "seeds": [SITE], "scopes": [scope]}).encode()
    path = by_hand(tmp_path / "a.zim", {"d/f.html": f"<a href={SITE}a rel=nofollow>a</a>"}, crawl)
    assert list(findings(path)) == ["missed"]


def test_the_record_depends_on_no_order_time_or_crawl_id(tmp_path):
    def packed(crawl, names):
        return crawled(
            tmp_path, LINK, [failure(name, "HTTP 404", crawl=crawl) for name in names]
        ).read_bytes()

    assert packed("one", "abc") == packed("another", "cab")
    zimcheck(tmp_path / "site.zim")


def test_a_full_record_keeps_what_we_missed(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "LIST_BYTES", 1000)
    failures = [*(failure(f"{n}", "HTTP 404") for n in range(500)), failure("z", "timed out", curable=True)]
    path = crawled(tmp_path, "<a href=99>", failures)
    with Reader(path) as reader:
        assert len(reader.metadata(record.NAME)) < 1500
    reasons = [finding.reason for finding in findings(path)["missed"]]
    assert reasons == ["no reason is recorded (the record is full)", "timed out"]


def test_exit_status_tells_clean_from_faulty_from_damaged(tmp_path):
    flowstone = Flowstone(tmp_path)
    clean = crawled(tmp_path, LINK, [failure("a", "HTTP 404")])
    result = json.loads(flowstone.run("verify", clean, "--json").stdout)
    assert result["clean"] and result["counts"]["broken"] == 1 and result["seeds"] == [SITE]

    faulty = by_hand(tmp_path / "bad.zim", {"d/f.html": "<script>\x1b[2J</script>"})
    shown = flowstone.run("verify", faulty, status=1).stdout
    assert "<script> \\x1b[2J (in d/f.html)" in shown and "no record" in shown
    assert "live address" in flowstone.run("verify", faulty, "--screenshots", status=2).stderr

    clean.write_bytes(clean.read_bytes().replace(b"site.test", b"site.tost", 1))
    assert "checksum" in flowstone.run("verify", clean, status=2).stderr
    forged = by_hand(tmp_path / "forged.zim", {}, b'{"version":1,"seeds":["file:///x"]}')
    assert "crawl record" in flowstone.run("verify", forged, status=2).stderr
    assert not flowstone.home.exists()


def test_clusters_out_of_order_are_a_fault_with_a_cure_and_the_archive_is_still_read(tmp_path):
    """As earlier versions wrote them: the first cluster's number and place swapped with the second's."""
    path = by_hand(tmp_path / "a.zim", {})
    data = bytearray(path.read_bytes())
    with Reader(path) as reader:
        header, entries = reader.header, list(reader)
    offsets = struct.unpack_from("<2Q", data, header.clusters_at)
    assert offsets[0] < offsets[1] and not findings(path)
    struct.pack_into("<2Q", data, header.clusters_at, *reversed(offsets))
    for entry, at in zip(
        entries, struct.unpack_from(f"<{len(entries)}Q", data, header.paths_at), strict=True
    ):
        if entry.target is None:
            struct.pack_into("<I", data, at + 8, 1 - entry.cluster)
    path.write_bytes(data[:-16] + hashlib.md5(data[:-16]).digest())
    with Reader(path) as reader:
        assert reader.blob(reader.get("d/i.html")).read() == b"<p>Hi"
        found = audit(reader).findings
    assert found.faults == 1 and "flowstone pack" in found.listed["layout"][0].reason
