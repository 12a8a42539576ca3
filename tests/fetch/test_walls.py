import gzip

import pytest
from tests.support.site import Reply

from flowstone.events.work import Failed
from flowstone.web.challenges import block_of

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
    block = block_of(status, HTML, body.encode())
    assert (block.block, block.retry, block.status) == ("challenge", False, status)
    assert block.reason.startswith("blocked: ") and named in block.reason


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
    assert block_of(status, [("content-type", media_type)], body.encode()) is None


def test_a_header_alone_marks_a_challenge():
    assert "AWS WAF" in block_of(202, [("X-Amzn-Waf-Action", "challenge")], b"").reason


@pytest.mark.parametrize("purpose", ["page", "asset", "style", "robots", "sitemap"])
@pytest.mark.parametrize("status", [200, 503])
def test_a_compressed_challenge_is_never_stored(get, tmp_path, purpose, status):
    reply = Reply(gzip.compress(CHALLENGE.encode()), status, {"Content-Encoding": "gzip"})
    assert get(reply, purpose).block == "challenge"
    assert not list(tmp_path.iterdir())


def test_a_plain_403_is_forbidden(get):
    forbidden = Failed(reason="HTTP 403", retry=False, status=403, block="forbidden")
    assert get(Reply("<h1>403 Forbidden</h1>", 403)) == forbidden


EMBEDDED = [
    "<script src=/_sec/cp_challenge/sec-4-4.js async></script><div id=sec-overlay hidden></div>",
    "<script>window.awsWafCookieDomainList = ['a.test']</script>",
    "<meta http-equiv=Content-Security-Policy content='frame-src *.captcha-delivery.com'>",
    "<link rel=preconnect href=https://captcha.px-cdn.net><style>#px-captcha { margin: 0 }</style>",
    "<!-- _cf_chl_opt = {} --><a href='/?__cf_chl_tk=1'></a>",
]


@pytest.mark.parametrize("markup", EMBEDDED)
@pytest.mark.parametrize(
    ("status", "page"),
    [(200, "<h1>Hours</h1><p>9 to 5."), (200, "<div id=root></div>"), (503, "<h1>Back at noon</h1>")],
)
def test_a_page_that_embeds_a_vendors_kit_is_no_wall(markup, status, page):
    assert block_of(status, HTML, f"{markup}{page}".encode()) is None


@pytest.mark.parametrize(
    "markup",
    [
        "<div id=px-captcha></div>",
        "<script>if (url.includes('captcha-delivery.com') || self._cf_chl_opt) x()</script>",
    ],
)
def test_a_page_with_words_of_its_own_may_hold_a_challenges_parts(markup):
    assert block_of(200, HTML, f"<h1>Contact</h1><p>A captcha keeps bots away.</p>{markup}".encode()) is None


@pytest.mark.parametrize(
    ("status", "body", "named"),
    [
        (200, "<h1>Einen Moment bitte</h1><script>window._cf_chl_opt = {cType: 1}</script>", "Cloudflare"),
        (200, "<h1>Je vérifie</h1><script id=anubis_challenge type=application/json>{}</script>", "Anubis"),
        (
            200,
            "<script>window.awsWafCookieDomainList = []; window.gokuProps = {}</script><p>Un instant",
            "AWS",
        ),
        (200, "<div id=sec-if-cpt-container><p>Powered and protected by</p></div>", "Akamai"),
        (200, "<title>Challenge Validation</title><script src=/_sec/cp_challenge/a.js></script>", "Akamai"),
        (200, "<meta http-equiv=refresh content=\"5; URL='/?bm-verify=AAQ'\">", "Akamai"),
        (
            200,
            "<title>shop</title><iframe src=https://geo.captcha-delivery.com/captcha/></iframe>",
            "DataDome",
        ),
        (200, "<p>Press &amp; Hold</p><div id=px-captcha></div>", "PerimeterX"),
        (
            200,
            "<noscript>Javascript is required.</noscript><script>sucuri_cloudproxy_js=''</script>",
            "Sucuri",
        ),
    ],
)
def test_a_challenge_that_claims_success_is_still_known(status, body, named):
    assert named in block_of(status, HTML, body.encode()).reason
