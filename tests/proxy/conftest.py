import hashlib
import json

import pytest
from tests.support.provider import Provider

from flowstone.compress.originals import Originals
from flowstone.proxy.rewrite import Options, Rewriter


@pytest.fixture
def provider():
    provider = Provider()
    yield provider
    provider.close()


@pytest.fixture
def originals(tmp_path):
    return Originals.default(str(tmp_path))


@pytest.fixture
def start(provider, originals):
    """Starts a proxy and gives its address. A second one is as the first after a restart."""
    return lambda upstream=None, **options: provider.proxy(Rewriter(originals, Options(**options)), upstream)


@pytest.fixture
def rows():
    return json.dumps([{"id": number, "state": "ok", "size": number % 7} for number in range(200)], indent=1)


@pytest.fixture
def ref(rows):
    return hashlib.sha256(rows.encode()).hexdigest()[:16]
