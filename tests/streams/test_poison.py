"""An input that kills its worker is set aside. Each worker here is a process of its own."""

import asyncio
import os
import pickle
import signal
import sys
from pathlib import Path

from tests.streams.rig import ids, until

WORKER = """
import asyncio, ctypes, pickle, signal, sys
from tests.streams.rig import Once, Rig
from flowstone.worker import host

async def before(event):
    if event.id == "3":
        print(flush=True)
        if sys.argv[1] == "crash":
            ctypes.string_at(0)
        await asyncio.Event().wait()

async def main():
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    async with Rig(pickle.load(sys.stdin.buffer)) as rig:
        member = rig.start(Once, member="same", before=before)
        if sys.argv[1] == "hang":
            host.MAX_HANDLER_SECONDS = 0.5
            await until_started(member)
            await host._exit_if_hung({"role": member.role})
        await asyncio.Event().wait()

async def until_started(member):
    while not member.stage.seen:
        await asyncio.sleep(0.05)

asyncio.run(main())
"""


async def worker(rig, behaviour):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    root = Path(__file__).parents[2]
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", WORKER, behaviour, cwd=root, **pipes)
    process.stdin.write(pickle.dumps(rig.cluster.settings))
    return process


async def test_input_that_keeps_killing_workers_is_set_aside_and_its_batch_is_done(rig):
    async def is_over():
        return process.returncode is not None or sum(await rig.committed()) == 6

    async with rig:
        await rig.send(range(6), partition=0)
        ends = []
        # A stop on purpose, in the midst of the input, wipes no death and adds none.
        for behaviour in ("hang", "crash", "wait", "crash", "crash", "crash"):
            process = await worker(rig, behaviour)
            try:
                if behaviour == "wait":
                    await process.stdout.readline()
                    process.terminate()
                await until(is_over, 60)
                ends.append(process.returncode)
            finally:
                if process.returncode is None:
                    os.kill(process.pid, signal.SIGKILL)
                await process.communicate()
        assert ends == [1, -signal.SIGSEGV, 1, -signal.SIGSEGV, -signal.SIGSEGV, None]
        [failure] = await rig.read("failures")
        assert "set aside" in failure.reason and failure.reason.endswith("offset 3)")
        assert set(await rig.answered()) == ids(6) - {"3"}
