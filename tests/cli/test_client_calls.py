"""What the `rules`, `memory` and `session` commands do, called from Python."""

import asyncio

import pytest
from tests.support.site import Site

from flowstone.client import AsyncClient, Client
from flowstone.events.errors import InputError
from flowstone.storage.files import Storage
from flowstone.storage.sessions import SessionStore

BOOKS = "<ul><li><h3>Dune</h3><b>9</b><li><h3>Emma</h3><b>4</b><li><h3>Ulysses</h3><b>7</b></ul>"


def test_a_rule_is_drafted_checked_and_run(local_settings, tmp_path):
    with Client(local_settings) as client, Site({"/": BOOKS}) as site:
        page = client.open_page(site.url(), render="never")
        (rule := tmp_path / "books.yaml").write_text(client.suggest_rule(page, {"title": "Dune"}, "books"))
        assert [each.name for each in client.check_rules(rule)] == ["books"]
        assert "<h3>Dune</h3><b>9</b></li>" in client.dump_page(page)
        rows = client.run_rules(rule, site.url(), render="never").rows
        awaited = asyncio.run(AsyncClient(local_settings).run_rules({"fields": {"price": "b"}}, page))
    assert [row["title"] for row in rows] == ["Dune", "Emma", "Ulysses"]
    assert awaited.rows == [{"price": "9", "_rule": "items", "_url": page.url}]


def test_a_session_is_added_listed_and_removed(local_settings):
    with Client(local_settings) as client:
        client.add_session("api", headers={"X-Key": "secret"}, basic_auth="a:b", hosts="a.test")
        stored = SessionStore(Storage(local_settings.storage)).get("api")
        assert stored.headers == {"a.test": {"X-Key": "secret", "Authorization": "Basic YTpi"}}
        assert client.list_sessions() == {"api": "Authorization, X-Key for a.test"}
        with pytest.raises(InputError, match="no password"):
            client.add_session("api", basic_auth="a", hosts="a.test")
        client.remove_session("api")
        assert asyncio.run(AsyncClient(local_settings).list_sessions()) == {}
