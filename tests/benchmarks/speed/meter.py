"""Wall time, CPU time and peak memory of a command with all that it starts, detached or not. Linux only."""

import contextlib
import ctypes
import subprocess
import sys
import time
from dataclasses import dataclass, field

import psutil

SAMPLE_EVERY = 0.5  # seconds, or longer where sampling would take more than its share of a core
SAMPLING_SHARE = 0.02
_PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Usage:
    began: float = 0  # Unix time
    block: float = 0
    cpu: float = 0
    memory: int = 0  # the largest sum of proportional set sizes, so shared pages count once
    workers: dict[str, int] = field(default_factory=dict)  # the largest resident set of each, by its roles


class Meter:
    """Counts every descendant of this process but the servers', so a broker that is already up counts too."""

    def __init__(self, servers):
        self._servers = {each.pid for pid in servers for each in _family(psutil.Process(pid))}
        # A daemon whose parent exits then becomes our child, and stays in sight.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def run(self, command, folder, env=None):
        usage, cpu, log = Usage(time.time()), self._cpu(), folder / "output.log"
        with log.open("wb") as output:
            process = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
        spent = 0
        while not _ends_within(process, max(SAMPLE_EVERY, spent / SAMPLING_SHARE)):
            before = time.process_time()
            self._sample(usage)
            spent = time.process_time() - before
        usage.block, usage.cpu = time.time() - usage.began, self._cpu() - cpu
        if process.returncode:
            sys.exit(f"{command} exited with {process.returncode}:\n{log.read_text()[-2000:]}")
        return usage

    def _processes(self):
        return [each for each in psutil.Process().children(recursive=True) if each.pid not in self._servers]

    def _cpu(self):
        ours = psutil.Process().cpu_times()
        total = ours.children_user + ours.children_system
        for process in self._processes():
            with contextlib.suppress(psutil.Error):
                total += sum(process.cpu_times()[:4])  # with the children that it has waited for
        return total

    def _sample(self, usage):
        total = 0
        for process in self._processes():
            with contextlib.suppress(psutil.Error):
                memory, words = process.memory_full_info(), process.cmdline()
                total += memory.pss
                if "--roles" in words:
                    roles = words[words.index("--roles") + 1]
                    usage.workers[roles] = max(usage.workers.get(roles, 0), memory.rss)
        usage.memory = max(usage.memory, total)


def _family(process):
    return [process, *process.children(recursive=True)]


def _ends_within(process, seconds):
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.005)
    return process.returncode is not None
