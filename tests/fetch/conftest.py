import asyncio

import pytest
from tests.support.fetching import PublicSiteGuard, lease
from tests.support.site import Site

from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.web.fetcher import Fetcher


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def bodies(tmp_path):
    return BodyStore(Storage(str(tmp_path)))


@pytest.fixture
def fetcher(bodies):
    return Fetcher(bodies, PublicSiteGuard())


@pytest.fixture
def get(site, fetcher):
    """Fetches a URL, or else serves the reply given and fetches that."""
    with asyncio.Runner() as runner:

        def get(reply=None, purpose="page", path="/x", url=None, **options):
            if reply is not None:
                site.routes[path] = reply
            return runner.run(fetcher.fetch(lease(url or site.url(path), purpose, **options))).outcome

        yield get
        runner.run(fetcher.close())
