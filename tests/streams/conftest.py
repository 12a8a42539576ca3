import asyncio
import inspect

import pytest
from tests.streams.rig import Rig


@pytest.fixture
def loop():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture
def rig(settings, loop):
    async def build():  # aiokafka wants a running loop
        return Rig(settings)

    return loop.run(build())


def pytest_pyfunc_call(pyfuncitem):
    """Runs an async test of this folder in its rig's loop."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    pyfuncitem.funcargs["loop"].run(pyfuncitem.obj(**arguments))
    return True
