import base64
import json

import libzim
from tests.e2e.test_sessions import kcat
from tests.support.command import eventually
from tests.support.site import Reply, Site

from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage

TOKEN, PASSWORD, KEY = "t0ken-of-ann-4711", "pa55-of-ann", "k3y-of-the-site"
BASIC = base64.b64encode(f"ann:{PASSWORD}".encode()).decode()
SHELL = """<title>Shell</title><div id=root></div><script>
fetch('/data' + location.search).then(answer => answer.text()).then(html => root.innerHTML = html)</script>"""


def guarded(request):
    """Every URL needs the token, which the site's own links carry on."""
    path, _, query = request.path.partition("?")
    if query != f"access_token={TOKEN}":
        return Reply(status=404)
    pages = {
        "/": f"<title>Front</title><a href='/plain?{query}'>a</a><a href='/shell?{query}'>b</a>",
        "/plain": f"<title>Plain</title><p>Your token is {TOKEN}.",
        "/shell": SHELL,
        "/data": f"<p>Drawn for members. <a href='/last?{query}'>c</a>",
        "/last": "<title>Last</title><p>The end.",
    }
    return Reply(pages[path], headers={"X-Auth": KEY, "X-Access-Key": KEY})


def everything(flowstone, settings, but=None):
    """The bytes of every topic, table and stored page."""
    topics = [topic["topic"] for topic in json.loads(kcat(settings, "-L", "-J"))["topics"]]
    topics = [
        each for each in topics if each.startswith(settings.prefix) and each != f"{settings.prefix}.{but}"
    ]
    places = {topic: kcat(settings, "-C", "-e", "-t", topic, "-f", "%k %h %s\n") for topic in topics}
    for (table,) in flowstone.rows("show tables"):
        places[table] = str(flowstone.rows(f"select t::varchar from {table} t")).encode()
    bodies = BodyStore(Storage(str(flowstone.home)))
    hashes = [
        each for row in flowstone.rows("select sha256, rendered_sha256 from pages") for each in row if each
    ]
    return places | {"bodies": b"".join(map(bodies.get, hashes)), "logs": flowstone.logs().encode()}


def leaks(places):
    secrets = [secret.encode() for secret in (TOKEN, PASSWORD, BASIC, KEY)]
    return [(place, secret) for place, data in places.items() for secret in secrets if secret in data]


def test_a_seeds_token_opens_the_site_and_is_written_nowhere(attached, settings):
    with Site({"*": guarded}) as site:
        url = site.url(f"/?access_token={TOKEN}")
        runs = [attached.run("crawl", url, "-o", "site.zim", *more) for more in ([], ["--json"])]
    archive = libzim.Archive(attached.folder / "site.zim")
    entries = map(archive._get_entry_by_id, range(archive.all_entry_count))
    packed = b"".join(entry.path.encode() + bytes(entry.get_item().content) for entry in entries)
    said = "".join(run.stdout + run.stderr for run in runs).encode()
    assert leaks(everything(attached, settings) | {"archive": packed, "output": said}) == []
    assert b"Drawn for members." in packed
    assert attached.rows("select title, count(*) from pages group by all order by all") == [
        (title, 2) for title in ("Front", "Last", "Plain", "Shell")
    ]
    events = map(json.loads, kcat(settings, "-C", "-e", "-t", f"{settings.prefix}.crawls").splitlines())
    previous = {event["crawl_id"]: event["options"].get("previous") for event in events if "options" in event}
    assert previous[json.loads(runs[1].stdout)["crawl_id"]] in previous


def test_nothing_repeats_the_secrets_of_another_clients_seed(attached, settings):
    def page(request):
        is_known = request.headers["Authorization"] == f"Basic {BASIC}" and TOKEN in request.path
        return "<title>Inside</title><p>For members." if is_known else Reply(status=404)

    with Site({"*": page}) as site:
        attached.run("up")
        url = site.url(f"/?api_key={TOKEN}").replace("//", f"//ann:{PASSWORD}@")
        seeds = [{"url": url}, {"url": f"ftp://a.test/?token={TOKEN}"}]
        kcat(
            settings, "-P", "-t", f"{settings.prefix}.seeds", stdin="\n".join(map(json.dumps, seeds)).encode()
        )
        eventually(lambda: kcat(settings, "-C", "-e", "-t", f"{settings.prefix}.archives"))
    assert attached.rows("select title from pages") == [("Inside",)]
    assert leaks(everything(attached, settings, but="seeds")) == []
