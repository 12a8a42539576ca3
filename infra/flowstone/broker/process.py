"""Background processes that outlive the command that started them, and that a later one can adopt."""

import contextlib
import os
import subprocess
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
import psutil
from filelock import FileLock

from flowstone.events.errors import FlowstoneError
from flowstone.storage.whole import write_whole

MARK = "FLOWSTONE_PROCESS"  # inherited by a daemon's children, which shows whose they are
T = TypeVar("T")


class Identity(msgspec.Struct, frozen=True):
    """A pid alone names nothing for long: the system reuses it."""

    pid: int
    created: float
    booted: float

    @classmethod
    def of(cls, pid: int) -> "Identity":
        return cls(pid, psutil.Process(pid).create_time(), psutil.boot_time())

    def find(self) -> psutil.Process | None:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self.pid)
            shift = process.create_time() - self.created
            # On Linux a clock adjustment moves the boot time, and every create time with it.
            adjusted = abs(shift) < 60 and abs(shift - (psutil.boot_time() - self.booted)) < 0.005
            if (abs(shift) < 0.005 or adjusted) and _alive(process):
                return process
        return None


class _Record(msgspec.Struct):
    identity: Identity
    mark: str


class Daemon:
    """One detached process, recorded in NAME.pid, with its output in NAME.log. Callers hold a lock.

    A copy of the folder has the record too, so the process is ours only if it runs in this very folder.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self._record = folder / f"{name}.pid"
        self._child: subprocess.Popen[bytes] | None = None

    def find(self) -> psutil.Process | None:
        record = load(self._record, _Record)
        process = record.identity.find() if record else None
        return process if process and _runs_in(process, self.log.parent) else None

    def exit_status(self) -> int | None:
        """Known only to the object that started the latest run."""
        record = load(self._record, _Record)
        if self._child and record and record.identity.pid == self._child.pid:
            return self._child.poll()
        return None

    def spawn(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._clear()
        with contextlib.suppress(FileNotFoundError):
            self.log.replace(self.log.with_suffix(".previous.log"))
        mark = uuid.uuid4().hex
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                command,
                cwd=self.log.parent,
                env={**environment, MARK: self._bound(mark)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            save(self._record, _Record(Identity.of(self._child.pid), mark))
        except BaseException:
            self._child.kill()  # Unrecorded, it could never be stopped.
            raise

    def kill(self) -> None:
        """Spares the daemons that it has spawned."""
        if process := self.find():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
            _wait([process], 5)
        self._clear()

    def last_line(self) -> str:
        """Of the log, passing over the indented frames of a stack trace."""
        with contextlib.suppress(OSError), self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - 65536))
            for line in reversed(log.read().decode(errors="replace").splitlines()):
                if line[:1].strip():
                    return "".join(c if c.isprintable() else " " for c in line[:1000]).strip()
        return "(nothing was logged)"

    def last_words(self) -> str:
        return f"{self.last_line()} (from {self.log})"

    def _bound(self, mark: str) -> str:
        """The mark as its processes carry it, which a copy of the folder cannot arrive at."""
        folder = self.log.parent.stat()
        return f"{mark}-{folder.st_dev}-{folder.st_ino}"

    def _clear(self) -> None:
        """Forgets a dead process, and kills what it left in its session."""
        if record := load(self._record, _Record):
            for pid in psutil.pids():
                with contextlib.suppress(psutil.Error, OSError):
                    if os.getsid(pid) == record.identity.pid:
                        process = psutil.Process(pid)
                        if process.environ().get(MARK) == self._bound(record.mark):
                            process.kill()
        if self._child:
            self._child.poll()
        self._record.unlink(missing_ok=True)


def stop(daemons: Sequence[Daemon], grace: float) -> None:
    """SIGTERM to all at once; after the grace period, SIGKILL to whatever is left of their trees."""
    leaders = [process for daemon in daemons if (process := daemon.find())]
    family = _with_descendants(leaders)
    for process in leaders:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.terminate()
    try:
        _wait(leaders, grace)
    finally:  # A second Ctrl-C cuts the grace period short, and still leaves nothing behind.
        family |= _with_descendants(leaders)
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        _wait(family, 5)
        for daemon in daemons:
            daemon._clear()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The right to start and stop the folder's processes. Not reentrant."""
    try:
        for each in (folder.parent, folder):  # The first is the home.
            each.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            yield
    except OSError as error:
        raise FlowstoneError(
            f"Cannot use {error.filename or folder}: {error.strerror or error}. Check FLOWSTONE_HOME."
        ) from error


def load(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
        return None


def save(path: Path, value: object) -> None:
    write_whole(path, msgspec.json.encode(value))


def _alive(process: psutil.Process) -> bool:
    try:
        # A killed JVM shows as a zombie while its other threads still hold its ports and locks.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or (psutil.LINUX and process.num_threads() > 1)
        )
    except psutil.NoSuchProcess:
        return False


def _runs_in(process: psutil.Process, folder: Path) -> bool:
    try:
        # The link holds when the folder is moved, and whatever its name is.
        return folder.samefile(f"/proc/{process.pid}/cwd" if psutil.LINUX else process.cwd())
    except FileNotFoundError:
        return folder.exists()  # It is exiting, and must be waited for: it may still hold ports and locks.
    except (OSError, psutil.Error):
        return False


def _with_descendants(leaders: Iterable[psutil.Process]) -> set[psutil.Process]:
    family = set()
    for leader in leaders:
        with contextlib.suppress(psutil.NoSuchProcess):
            family |= {leader, *leader.children(recursive=True)}
    return family


def _wait(processes: Iterable[psutil.Process], seconds: float) -> None:
    # psutil.wait_procs would wait for a zombie that its parent, or a container's init, never reaps.
    deadline = time.monotonic() + seconds
    while any(map(_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
