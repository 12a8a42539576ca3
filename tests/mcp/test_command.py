import json
import signal
import subprocess

import psutil
import pytest
from mcp import StdioServerParameters
from tests.support.command import EXECUTABLE, eventually
from tests.support.site import Reply, Site

from flowstone.client import Client

PAGES = {"/": "<h1>Marsh</h1><a href=heron>Birds</a>", "/heron": "<title>Heron</title><p>A heron wades."}


def test_a_client_crawls_searches_and_queries_over_stdio(up, connect):
    tools = connect(StdioServerParameters(command=EXECUTABLE, args=["mcp", "--allow-private"], env=up.env))
    listed = tools.portal.call(tools.client.list_tools).tools
    assert [tool.name for tool in listed if not tool.annotations.read_only_hint] == ["act", "crawl"]
    with Site(PAGES) as site:
        crawl_id = json.loads(tools("crawl", url=site.url(), render="never"))["crawl_id"]
        status = json.loads(tools("status", crawl_id=crawl_id, wait=50))
    assert (status["state"], status["pages"]) == ("finished", 2)
    hit = json.loads(tools("search", query="wading", crawl_id=crawl_id))
    assert hit["url"] == site.url("/heron") and "«wades»" in hit["snippet"]
    query = f"select count(*) as n from pages where crawl_id = '{crawl_id}'"
    assert tools("sql", query=query) == '{"n":2}'
    connect.close()
    eventually(lambda: len(list(up.home.glob("run/holder-*.json"))) == 1)  # that of `flowstone up`


def test_workers_that_allow_private_addresses_refuse_them_to_a_public_only_seed(up):
    with Site(PAGES) as site, Client(up.broker) as client:
        crawl_id = client.publish(site.url(), public_only=True, no_archive=True)
        assert client.wait(crawl_id, timeout=60).pages == 0
    assert site.requests == []
    [(reason,)] = up.rows("select reason from failures where crawl_id = ?", crawl_id)
    assert "public ones only" in reason


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_no_process_outlives_the_server(attached, ending):
    def send(method, parameters, **more):
        print(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": parameters} | more), file=server.stdin
        )
        server.stdin.flush()

    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    with (
        Site({"*": Reply(stall=60)}) as site,
        attached.start("mcp", "--allow-private", stdin=subprocess.PIPE) as server,
    ):
        send("initialize", hello, id=1)
        assert json.loads(server.stdout.readline())["id"] == 1
        send("notifications/initialized", {})
        send("tools/call", {"name": "crawl", "arguments": {"url": site.url()}}, id=2)
        assert "starting" in json.loads(server.stdout.readline())["result"]["content"][0]["text"]
        eventually(attached.processes)
        family = psutil.Process(server.pid).children(recursive=True)
        server.send_signal(ending)
        assert server.wait(60) == (-ending if ending == signal.SIGKILL else 0)
        assert server.stdout.read() == "" and server.stderr.read() == ""
    eventually(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family))
    assert attached.processes() == []
