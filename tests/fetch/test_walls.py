import gzip

import pytest
from tests.support.site import Reply

from flowstone.events.work import Failed
from flowstone.fetch.walls import wall_of

HTML = [("Content-Type", "text/html")]
PROSE = "<p>Sites use many ways to tell people from programs, and each has its cost.</p>" * 40
CHALLENGE = "<title>Just a moment...</title><script>window._cf_chl_opt={}</script>"


@pytest.mark.parametrize(
    ("status", "body", "named"),
    [
        (503, CHALLENGE, "Cloudflare"),
        (403, "<div id=cf-error-details><h1>Sorry, you have been blocked</h1>", "Cloudflare"),
        (403, "<h1>Access Denied</h1>https&#58;&#47;&#47;errors&#46;edgesuite&#46;net", "Akamai"),
        (401, "<script src='https://ct.captcha-delivery.com/c.js'></script>", "DataDome"),
        (429, "<div id=px-captcha></div>", "PerimeterX"),
        (200, "<iframe src='/_Incapsula_Resource?SWUDNSAI=31'></iframe>", "Incapsula"),
        (200, "<script id=anubis_challenge type=application/json>{}</script>", "Anubis"),
        (202, "<script>window.gokuProps={}</script>", "AWS WAF"),
        (200, "<p>Checking your browser before accessing the shop.", "checking your browser"),
        (200, "<title>Access Denied</title><p>Reference 18.2", "access denied"),
        (200, "<h1>Please verify\n you are human</h1><textarea name=g-recaptcha-response>", "you are human"),
        (429, "<p>Our systems have detected unusual traffic from your network.", "unusual traffic"),
    ],
)
def test_a_challenge_is_named_and_not_retried(status, body, named):
    wall = wall_of(status, HTML, body.encode())
    assert (wall.wall, wall.retry, wall.status) == ("challenge", False, status)
    assert wall.reason.startswith("blocked: ") and named in wall.reason


@pytest.mark.parametrize(
    ("status", "media_type", "body"),
    [
        (200, "text/html", f"<h1>Verify you are human: a history of the CAPTCHA</h1>{PROSE}"),
        (200, "text/html", "<h1>Notes</h1><p>The challenge sets <code>_cf_chl_opt</code>."),
        (200, "text/html", "<form><input type=email>Verify you are human<div class=g-recaptcha></form>"),
        (200, "text/html", "<h1>Fixing access denied errors</h1><p>Check the file's mode."),
        (200, "text/html", "<p>Hi<script src=/cdn-cgi/challenge-platform/scripts/jsd/main.js></script>"),
        (200, "text/html", "<div id=root></div><noscript>Please enable JavaScript</noscript>"),
        (200, "text/plain", "Checking your browser"),
        (429, "text/html", "<h1>Too many requests</h1>"),
        (429, "text/html", "<title>Access denied</title><div id=cf-error-details>You are rate limited"),
        (503, "text/html", "<title>Just a moment</title><p>Down for maintenance"),
        (403, "application/xml", "<Error><Message>Access Denied</Message></Error>"),
        (403, "application/problem+json", '{"title": "Access denied"}'),
        (404, "text/html", CHALLENGE),
    ],
)
def test_an_ordinary_page_or_error_is_no_wall(status, media_type, body):
    assert wall_of(status, [("content-type", media_type)], body.encode()) is None


def test_a_header_alone_marks_a_challenge():
    assert "AWS WAF" in wall_of(202, [("X-Amzn-Waf-Action", "challenge")], b"").reason


@pytest.mark.parametrize("purpose", ["page", "asset", "style", "robots", "sitemap"])
@pytest.mark.parametrize("status", [200, 503])
def test_a_compressed_challenge_is_never_stored(get, tmp_path, purpose, status):
    reply = Reply(gzip.compress(CHALLENGE.encode()), status, {"Content-Encoding": "gzip"})
    assert get(reply, purpose).wall == "challenge"
    assert not list(tmp_path.iterdir())


def test_a_plain_403_is_forbidden(get):
    forbidden = Failed(reason="HTTP 403", retry=False, status=403, wall="forbidden")
    assert get(Reply("<h1>403 Forbidden</h1>", 403)) == forbidden
