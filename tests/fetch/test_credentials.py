import base64
import gzip
import json
import shutil
from urllib.parse import quote

import pytest
from tests.support.site import Reply, Site

from flowstone.events.seed import Seed

TOKEN = "t0k/3n+of=ann9"
ESCAPED = quote(TOKEN, safe="")


@pytest.fixture
def conceal(tmp_path):
    from flowstone.storage.credentials import conceal

    return lambda url, *urls: conceal(Seed(url=url, urls=urls), str(tmp_path))


def test_headers_that_carry_credentials_are_not_recorded(get):
    secret = [
        "X-Auth",
        "X-Access-Key",
        "X-ApiKey",
        "X-Amz-Signature",
        "X-WP-Nonce",
        "X-Db-Pass",
        "X-Credential",
    ]
    headers = dict.fromkeys(secret, "hunter2") | {
        "X-Upstream": "Bearer hunter2hunter2",
        "X-User": "eyJhbGciOiJIUzI1NiJ9.hunter2.c2ln",
    }
    kept = {
        "etag": "e",
        "keep-alive": "timeout=5",
        "x-author": "Ann",
        "x-total-count": "3",
        "x-robots-tag": "noarchive",
        "access-control-allow-credentials": "true",
    }
    link = "</b?page_token=2&api_key={}>; rel=next"
    page = get(Reply("<p>x", headers=headers | kept | {"Link": link.format("hunter2")}))
    assert "hunter2" not in repr(page)
    assert dict(page.headers).items() >= (kept | {"link": link.format("masked")}).items()


@pytest.mark.parametrize(
    "part",
    ["?access_token=", "?a=1&apiKey=", "?X-Amz-Signature=", "?key=", ";jsessionid=", "#/a?auth_token="],
)
def test_a_secret_parameter_is_masked_the_same_way_each_time(conceal, part):
    seed = conceal(f"https://a.test/a{part}s3cr3t-value")
    assert seed.url.startswith(f"https://a.test/a{part}masked-")
    assert seed == conceal(f"https://a.test/a{part}s3cr3t-value")
    assert seed.url != conceal(f"https://a.test/a{part}an0ther-value").url
    assert conceal(seed.url) == Seed(url=seed.url)


@pytest.mark.parametrize(
    "query", ["key=PROJ-1234", "author=ann", "pageToken=a1b2c3d4e5", "q=token", "token="]
)
def test_an_ordinary_parameter_stays_and_nothing_is_stored(conceal, tmp_path, query):
    assert conceal(f"https://a.test/?{query}") == Seed(url=f"https://a.test/?{query}")
    assert not list(tmp_path.iterdir())


def test_a_secret_goes_to_its_own_host_and_no_spelling_of_it_comes_back(conceal, get, site, bodies, tmp_path):
    path = f"/?token={ESCAPED}"
    spellings = [TOKEN, ESCAPED, ESCAPED.lower(), quote(ESCAPED), json.dumps(TOKEN).replace("/", "\\/")]
    html = f"<title>{TOKEN}</title><a href='/b?t={ESCAPED}'>{' '.join(spellings)}</a>"
    site.routes[path] = Reply(
        gzip.compress(html.encode()), headers={"Content-Encoding": "gzip", "X-Me": TOKEN}
    )
    site.routes[f"/b?t={ESCAPED}"] = Reply(status=302, headers={"Location": f"/c?t={ESCAPED}"})
    seed = conceal(site.url(path))
    page = get(url=seed.url, credentials=seed.credentials)
    moved = get(url=page.refs[0].url, credentials=seed.credentials)
    assert moved.target.startswith(site.url("/c?t=masked-"))
    assert "ann9" not in f"{seed} {page} {moved} {bodies.get(page.sha256)}"
    with Site() as other:
        get(url=seed.url.replace(site.url(), other.url()), referrer=seed.url, credentials=seed.credentials)
    assert "ann9" not in f"{other.paths} {other.requests[0].headers}"
    assert (tmp_path / "sessions/urls").stat().st_mode & 0o077 == 0


def test_a_secret_that_is_a_plain_word_leaves_the_text_alone(conceal, get, site, bodies):
    site.routes["*"] = "<a href=/b?token=tea>tea</a><a href=/b?token=team>"
    seed = conceal(site.url("/?token=tea"))
    body = bodies.get(get(url=seed.url, credentials=seed.credentials).sha256).decode()
    assert body == site.routes["*"].replace("=tea>", f"={seed.url.partition('=')[2]}>")


def test_a_password_in_a_seed_becomes_basic_auth_for_its_host(conceal, get, site):
    seed = conceal(site.url().replace("//", "//ann:p%40ss@"))
    assert seed.url == site.url()
    with Site() as other:
        for each in (site, other):
            get(url=each.url(), credentials=seed.credentials)
    sent = [each.requests[0].headers["Authorization"] for each in (site, other)]
    assert sent == [f"Basic {base64.b64encode(b'ann:p@ss').decode()}", None]


def test_a_worker_without_the_secret_pauses_the_crawl(conceal, get, site, tmp_path):
    seed = conceal(site.url("/?token=abc"))
    shutil.rmtree(tmp_path / "sessions")
    failed = get(url=seed.url, credentials=seed.credentials)
    assert (failed.block, "FLOWSTONE_STORAGE" in failed.reason, site.paths) == ("session", True, [])
