import gzip
import itertools
import random
import socket
import zlib

import pyarrow
import pytest
from tests.support.site import Reply

from flowstone.events.errors import OutageError
from flowstone.events.work import Failed, Listed, Redirected, Ref
from flowstone.web import cookies
from flowstone.web.fetcher import MAX_PAGE

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
NOISE = random.Random(1).randbytes(50_000)
GZIP = {"Content-Encoding": "gzip"}


def moved(location, status=302):
    return Reply(status=status, headers={"Location": location})


def test_a_page_is_stored_with_its_title_and_links_and_no_credentials(get, site, bodies):
    html = "<title>Café</title><a href=b#c>b</a><img src=/i.png>"
    headers = {"Set-Cookie": "a=1", "X-Auth-Token": "t", "ETag": "e"} | {
        f"X-{n}": "v" * 900 for n in range(60)
    }
    page = get(
        Reply(gzip.compress(html.encode()), headers=headers | GZIP, media_type="text/html;charset=UTF-8")
    )
    assert (page.title, page.is_page, page.charset, page.bytes) == ("Café", True, "utf-8", len(html) + 1)
    assert {Ref(site.url("/b"), "page"), Ref(site.url("/i.png"), "asset")} <= set(page.refs)
    assert bodies.get(page.sha256) == html.encode()
    assert dict(page.headers).keys() & {"set-cookie", "x-auth-token", "etag"} == {"etag"}
    assert sum(len(name + value) for name, value in page.headers) <= 16384


@pytest.mark.parametrize("path", ["/a+b.txt", "/%E4%B8%AD?q=%A4%A4", "//a//b", "/a%2Fb?c=[d]|{e}"])
def test_a_url_is_requested_as_it_is_spelled(get, site, path):
    assert get("text", path=path).status == 200
    assert site.paths == [path]


@pytest.mark.parametrize(
    ("location", "path"),
    [("b#c", "/b"), ("/中 +".encode(), "/%E4%B8%AD%20+"), ("/中?中".encode("big5"), "/%A4%A4?%A4%A4")],
)
def test_a_redirect_is_resolved_and_not_followed(get, site, location, path):
    fragment = "#c" if location == "b#c" else ""
    assert get(moved(location, 301)) == Redirected(status=301, target=site.url(path), fragment=fragment)
    assert site.paths == ["/x"]


@pytest.mark.parametrize(
    ("label", "body", "purpose", "path", "media_type"),
    [
        ("", PNG, "page", "/x", "image/png"),
        ("text/html", PNG, "asset", "/x.php", "image/png"),
        ("application/octet-stream", gzip.compress(b"x", mtime=0), "page", "/x.html", "application/gzip"),
        ("", b"\n<!-- c --><!DOCTYPE html><p>x", "page", "/x", "text/html"),
        ("", b"\0\1\2", "page", "/x.html", "application/octet-stream"),
        ("", b"", "page", "/x", "text/plain"),
        ("text/plain", b"<html>", "page", "/x.html", "text/plain"),
        ("text/plain", b"<?xml version='1.0'?><svg xmlns=''/>", "asset", "/x", "image/svg+xml"),
        ("text/html", b"p { color: red }", "style", "/x", "text/css"),
        ("Image/JPEG; q=1", b"x", "page", "/x.html", "image/jpeg"),
    ],
)
def test_the_response_decides_the_media_type(get, label, body, purpose, path, media_type):
    captured = get(Reply(body, media_type=label), purpose, path)
    assert (captured.media_type, captured.is_page) == (media_type, media_type == "text/html")


@pytest.mark.parametrize(
    ("reply", "options", "reason", "retry"),
    [
        (Reply(status=404), {}, "HTTP 404", False),
        (Reply(itertools.repeat(NOISE), status=403), {}, "HTTP 403", False),
        (Reply(status=408), {}, "HTTP 408", True),
        (Reply(status=502), {}, "HTTP 502", True),
        (Reply(status=302), {}, "HTTP 302", False),
        (moved("ftp://a.test/"), {}, "not http or https", False),
        (Reply(reset=True), {}, "connection reset", True),
        (Reply(NOISE, cut=100), {}, "cut short", True),
        (Reply([NOISE], cut=100), {}, "cut short", True),
        (Reply(NOISE, cut=100, reset=True), {}, "connection reset", True),
        (Reply(gzip.compress(NOISE)[:9000], headers=GZIP), {}, "cut short or damaged", True),
        (Reply(b"ab", 206, {"Content-Range": "bytes 0-1/9"}), {}, "only a part", False),
        (Reply(NOISE, headers=GZIP), {}, "cut short or damaged", True),
        (Reply(b"abc"), {"max_file_bytes": 2}, "limit of 2 bytes", False),
        (Reply(gzip.compress(bytes(10**6)), headers=GZIP), {"max_file_bytes": 9000}, "limit of 9,000", False),
        (Reply(itertools.repeat(NOISE)), {}, f"limit of {MAX_PAGE:,}", False),
        (Reply(stall=9), {"timeout": 0.1}, "timed out", True),
        (Reply([NOISE, 9]), {"timeout": 0.1}, "timed out", True),
        (Reply(itertools.cycle(["a", 0.02]), headers={"ETag": "a"}), {"timeout": 0.15}, "timed out", True),
        (Reply("<p>Sorry"), {"purpose": "asset"}, "a web page came instead", False),
        (Reply("<p>Sorry"), {"purpose": "style"}, "a web page came instead", False),
    ],
)
def test_a_failure_has_a_plain_reason_and_stores_nothing(get, tmp_path, reply, options, reason, retry):
    failed = get(reply, **options)
    assert reason in failed.reason
    assert failed.retry is retry
    assert not list(tmp_path.iterdir())


def test_an_unreachable_host_is_named(get):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert get(url=f"http://127.0.0.1:{unheard.getsockname()[1]}/").reason == "connection refused"
    assert get(url="http://a.invalid/") == Failed(reason="the name a.invalid does not resolve", retry=False)
    assert get(url="gopher://a.test/").reason == "not an http or https URL"


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("7", 7), ("Mon, 01 Jan 2001 00:01:00 GMT", 60), ("soon", None), ("-1", None), ("9" * 400, 86400)],
)
def test_retry_after_is_read_as_seconds_or_a_date(get, value, seconds):
    failed = get(Reply(status=429, headers={"Retry-After": value, "Date": "Mon, 01 Jan 2001 00:00:00 GMT"}))
    assert (failed.status, failed.retry, failed.retry_after) == (429, True, seconds)


def test_a_large_download_outlasts_the_timeout_while_it_keeps_coming(get, bodies):
    captured = get(Reply([NOISE * 10, 0.1] * 12, media_type="application/x-tar"), timeout=0.8)
    assert bodies.get(captured.sha256) == NOISE * 120


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("gzip", gzip.compress),
        ("gzip", lambda body: gzip.compress(body[:9]) + gzip.compress(body[9:]) + b"\r\n"),
        ("deflate", zlib.compress),
        ("deflate", lambda body: zlib.compress(body, wbits=-15)),
        ("br", lambda body: pyarrow.compress(body, "brotli", asbytes=True)),
        ("zstd", lambda body: pyarrow.compress(body, "zstd", asbytes=True)),
    ],
)
@pytest.mark.parametrize("body", [b"a few words " * 9, NOISE * 12 + bytes(10**6)], ids=["small", "large"])
def test_a_compressed_body_is_stored_only_when_whole(get, bodies, encoding, pack, body):
    packed, headers = pack(body), {"Content-Encoding": encoding}
    assert bodies.get(get(Reply(packed, headers=headers), path="/x.bin").sha256) == body
    assert "cut short" in get(Reply(packed[:-12], headers=headers), path="/x.bin").reason


def test_an_invented_content_encoding_is_ignored(get, bodies):
    assert bodies.get(get(Reply("<p>x", headers={"Content-Encoding": "utf-8"})).sha256) == b"<p>x"


def test_broken_storage_is_an_outage(get, tmp_path):
    (tmp_path / "bodies").write_text("in the way")
    with pytest.raises(OutageError):
        get("<p>x")


def test_a_public_crawl_cannot_use_the_connection_of_a_private_one(get, site, fetcher):
    site.routes["/x"] = "x"
    for allow_private in (True, True, False):
        get(url=f"http://public.test:{site.port}/x", allow_private=allow_private)
    first, second, public = (request.port for request in site.requests)
    assert first == second != public


@pytest.mark.parametrize("host", ["127.0.0.1", "inside.test", "2130706433", "[::ffff:127.0.0.1]"])
def test_a_public_crawl_never_reaches_loopback(get, site, host):
    url = f"http://{host}:{site.port}/secret"
    site.routes["/robots.txt"] = moved(url)
    for failed in (
        get(url=url, allow_private=False),
        get(None, "robots", url=f"http://public.test:{site.port}/robots.txt", allow_private=False),
    ):
        assert "is a private address" in failed.reason
        assert not failed.retry
    assert site.paths == ["/robots.txt"]


def test_proxies_in_the_environment_are_ignored(get, site, monkeypatch):
    monkeypatch.setenv("http_proxy", site.url())
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("NO_PROXY", "")
    get("x")
    assert site.paths == ["/x"]


def test_cookies_stay_within_their_crawl(get, site):
    for crawl_id in ("one", "two", "one"):
        get(Reply("x", headers={"Set-Cookie": f"who={crawl_id}"}), crawl_id=crawl_id)
    assert [request.headers["Cookie"] for request in site.requests] == [None, None, "who=one"]


def test_a_jar_is_bounded(get, fetcher):
    for batch in range(15):
        get(Reply("x", headers={"Set-Cookie": [f"c{batch}-{n}=1" for n in range(40)]}))
    names = [cookie.name for cookie in fetcher.cookies.jar("one").all()]
    assert "c14-39" in names
    assert len(names) <= cookies.MAX_FOR_A_DOMAIN + cookies.TRIM_EVERY


@pytest.mark.parametrize(
    ("purpose", "accept", "destination"),
    [("page", "text/html", "document"), ("style", "text/css", "style"), ("asset", "image/", "image")],
)
def test_headers_suit_the_purpose(get, site, purpose, accept, destination):
    get("x", purpose, referrer=site.url("/from?q"))
    get("x", purpose, referrer="http://other.test/from?q", user_agent="Mine/1")
    near, far = (request.headers for request in site.requests)
    assert near["Accept"].startswith(accept)
    assert (near["Sec-Fetch-Dest"], near["Referer"], near["Upgrade"]) == (
        destination,
        site.url("/from?q"),
        None,
    )
    assert "Chrome/" in near["User-Agent"]
    assert (far["Sec-Fetch-Site"], far["Referer"]) == ("cross-site", "http://other.test/")
    assert (far.get_all("User-Agent"), far["sec-ch-ua"]) == (["Mine/1"], None)


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (b"\xef\xbb\xbfDisallow: / # caf\xe9", Listed(text="Disallow: /\n")),
        (Reply(itertools.repeat("Allow: /a\n" * 999)), Listed(text="Allow: /a\n" * 51200)),
        (moved("/other"), Listed(text="Allow: /moved\n")),
        (moved("/x"), Listed()),
        (Reply("Disallow: /", 404), Listed()),
        (Reply(status=403), Failed(reason="HTTP 403", retry=False, status=403, block="forbidden")),
        (Reply(status=429), Failed(reason="HTTP 429", retry=True, status=429)),
        (Reply(status=500), Failed(reason="HTTP 500", retry=True, status=500)),
        (Reply("Disallow: /private", cut=11), Failed(reason="the body was cut short", retry=True)),
    ],
)
def test_robots_gives_text_unless_the_site_is_failing(get, site, reply, outcome):
    site.routes["/other"] = "Allow: /moved"
    assert get(reply, "robots") == outcome
    assert len(site.requests) <= 6
