"""Runs a model's SQL in a process of its own, where DuckDB can open no file.

DuckDB's own limits do not bind one large value or one slow function call. Ending the process does.
"""

import asyncio
import contextlib
import sys

import psutil

from flowstone.events.errors import FlowstoneError, InputError

SECONDS = 30.0
MAX_MEMORY = 2 << 30
MAX_ROWS = 10_000
MAX_BYTES = 16_000_000


async def run(storage: str, sql: str) -> str:
    """The rows as JSON Lines."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "flowstone.mcp.sandbox", storage),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    answer = asyncio.create_task(child.communicate(sql.encode()))
    try:
        async with asyncio.timeout(SECONDS):
            while not (await asyncio.wait([answer], timeout=0.05))[0]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    if psutil.Process(child.pid).memory_info().rss > MAX_MEMORY:
                        raise InputError(f"The query needs over {MAX_MEMORY >> 20:,} MiB. Narrow it.")
    except TimeoutError:
        raise InputError(f"The query takes over {SECONDS:g} s. Narrow it, such as by crawl_id.") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
    rows, complaint = (output.decode(errors="replace").strip() for output in answer.result())
    if child.returncode:
        raise FlowstoneError(complaint or f"The query ended DuckDB with status {child.returncode}.")
    return rows
