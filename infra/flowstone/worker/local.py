"""The background processes of one home: its broker, and the workers beside it.

A command holds them while it needs them, and the last one out stops them. Everything is recorded
under HOME/run, so what a killed command leaves behind is adopted or stopped by the next one.
"""

import contextlib
import dataclasses
import hashlib
import os
import socket
import sys
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

import msgspec

from flowstone.broker import process
from flowstone.broker.server import START_TIMEOUT, LocalBroker
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.settings import Settings
from flowstone.storage.space import keep_reserve, remove_orphans, require_room, spend_reserve
from flowstone.storage.version import stamp_folder

ROLES = ("frontier,memory,fetch,render", "derive,sink")  # one process each
WORKER = (sys.executable, "-P", "-m", "flowstone.cli", "worker")
SUPERVISOR = (sys.executable, "-P", "-m", "flowstone.worker.supervisor")
STOP_GRACE = 10
QUICK_DEATH = 60  # seconds after the one before
MAX_DEATHS = 3
MAX_KILLS = 50  # A kill comes from outside, but the kernel's, for lack of memory, may never end.


class _Pool(msgspec.Struct, frozen=True):
    """Which set of workers. The broker is None for the home's own, whose port may change."""

    broker: str | None
    prefix: str
    storage: str

    @property
    def key(self) -> str:
        return _digest(self.broker, self.prefix, self.storage)


class _Holder(msgspec.Struct):
    owner: process.Identity | None  # None: it lasts until released by name
    pool: _Pool
    workers: bool
    is_open: bool = False  # the local broker is to ask for no login
    home: str | None = None  # A copy of the home is not held by its original's commands.


class LocalServices:
    def __init__(
        self, settings: Settings, command: Sequence[str] = WORKER, grace: float = STOP_GRACE
    ) -> None:
        self.broker = LocalBroker(settings)
        own = self.broker.last_address()
        aliases = (own, own.replace("127.0.0.1", "localhost")) if own else ()
        self.is_local = settings.broker is None or settings.broker in aliases
        self._settings = settings
        self._command = command
        self._grace = grace
        self._folder = settings.home / "run"
        self._pool = _Pool(None if self.is_local else settings.broker, settings.prefix, settings.storage)
        self.workers = self._workers_in(self._folder / f"workers-{self._pool.key}")
        self.supervisor = self._supervisor_in(self.workers[0].log.parent)
        self._token = uuid.uuid4().hex
        self._held: Path | None = None
        self._wants_workers = False
        self._deaths: dict[tuple[Path, bool], tuple[int, float]] = {}

    def hold(self, name: str | None = None, workers: bool = True, is_open: bool = False) -> Settings:
        """Launches or adopts the processes, without waiting for them. A named hold outlives this process."""
        if not workers:  # Such as `prune`, which must start on a full disk.
            spend_reserve(self._settings.home)
        with process.locked(self._folder):
            stamp_folder(self._settings.home)
            others = self._holders()
            if is_open:
                self._require_openable()
            if workers:
                self._refuse_other_storage(others)
                self._make_storage()
                self._remove_half_archives()
                self._require_room()
                if self.is_local:
                    keep_reserve(self._settings.home)
            owner = None if name else process.Identity.of(os.getpid())
            held = self._holder_file(name)
            # A second `up` leaves the broker as the first one made it.
            is_open = is_open or (name is not None and _wants_open(others))
            holder = _Holder(owner, self._pool, workers, is_open, str(self._settings.home))
            process.save(held, holder)
            try:
                self._launch_broker([*others, holder])
                self._stop_unneeded([*others, holder])
                if workers:
                    self._launch_workers(shared=any(h.workers and h.pool == self._pool for h in others))
            except BaseException:
                held.unlink()
                self._stop_unneeded(self._holders())
                raise
            self._held, self._wants_workers = held, workers
        return self._settings

    def supervise(self, name: str) -> None:
        """Leaves a process behind that restarts the others for as long as the named hold lasts."""
        with process.locked(self._folder):
            if not self.supervisor.find():
                variables = self._variables() | {"FLOWSTONE_BROKER": self._pool.broker or ""}
                self.supervisor.spawn([*SUPERVISOR, name], {**os.environ, **variables})

    def is_sole_holder(self) -> bool:
        """Whether this object holds workers, which stop when it lets go."""
        with process.locked(self._folder):
            holders = [holder for holder in self._holders() if holder.workers and holder.pool == self._pool]
        return self._wants_workers and len(holders) == 1

    def is_held(self, name: str) -> bool:
        return self._holder_file(name).exists()

    def dead(self, workers: bool = True) -> list[process.Daemon]:
        daemons = [self.broker.daemon] if self.is_local else []
        daemons += self.workers if workers else []
        return [daemon for daemon in daemons if not daemon.find()]

    def revive(self, name: str) -> None:
        """Restarts what the named hold has lost. If the broker must move, the workers follow it."""
        if not self.is_held(name):  # The lock would bring back a home that was deleted.
            return
        with process.locked(self._folder):
            if self.is_held(name):
                self._remove_half_archives()
                self._require_room()
                self._launch_broker(self._holders())
                self._launch_workers(shared=True)

    def dead_members(self) -> tuple[str, ...]:
        """How the Kafka member ids of this home's dead workers begin. Kafka lists them for a while."""
        return tuple(self._member(slot) for slot, worker in enumerate(self.workers) if not worker.find())

    def ensure(self) -> None:
        """Restarts whatever has died since `hold`, and raises before a disk is full. Cheap to call."""
        if self._held and self._wants_workers:
            self._require_room()
        if self._held is None or (self._held.exists() and not self.dead(self._wants_workers)):
            return
        with process.locked(self._folder):
            if not self._held.exists():
                raise FlowstoneError("Stopped by `flowstone down`.")
            for daemon in self.dead(self._wants_workers):
                if daemon is self.broker.daemon:
                    self._count_death(daemon, "The local Kafka")
                    for worker in self.workers:  # Losing the broker is no fault of theirs.
                        self._deaths.pop((worker.log, False), None)
                    if self.broker.launch(_wants_open(self._holders())) != self._settings.broker:
                        raise FlowstoneError("The local Kafka died and lost its port. Run the command again.")
                elif daemon.exit_status() == 2:
                    raise InputError(daemon.last_line().removeprefix("flowstone: "))
                elif not self.is_local or self.broker.is_ready():  # Without it, a worker only dies again.
                    self._count_death(daemon, "A worker")
                    self._remove_half_archives()
                    self._spawn(self.workers.index(daemon))

    def wait_ready(self, timeout: float = START_TIMEOUT) -> None:
        deadline = time.monotonic() + timeout
        while True:
            self.ensure()
            workers = self.workers if self._wants_workers else []
            late = [worker for worker in workers if not (_ready_file(worker).exists() and worker.find())]
            if self.is_local and not self.broker.is_ready():
                late.insert(0, self.broker.daemon)
            if not late:
                return
            if time.monotonic() > deadline:
                raise FlowstoneError(f"Still not ready after {timeout:g} s: {late[0].last_words()}")
            time.sleep(0.05)

    def release(self, name: str | None = None) -> None:
        """Drops this object's hold, or the named one, and stops what nobody else needs."""
        if not self._folder.is_dir():
            return
        with process.locked(self._folder):
            path = self._holder_file(name)
            path.unlink(missing_ok=True)
            if path == self._held:
                self._held = None
            self._stop_unneeded(self._holders())

    def down(self) -> bool:
        """Stops everything in the home, whoever holds it. False if nothing was running."""
        if not self._settings.home.is_dir():
            return False
        with process.locked(self._folder):
            for path in self._folder.glob("holder-*.json"):
                path.unlink()
            self._held = None
            return self._stop_unneeded([])

    def running(self) -> Settings | None:
        """Settings that name a broker, with nothing started. None if that is the local one and it is down."""
        address = self.broker.address() if self.is_local else self._settings.broker
        return dataclasses.replace(self._settings, broker=address) if address else None

    def _holder_file(self, name: str | None) -> Path:
        return self._folder / f"holder-{_digest(name, self._pool.key) if name else self._token}.json"

    def _holders(self) -> list[_Holder]:
        """The live ones. The others are forgotten."""
        holders = []
        for path in self._folder.glob("holder-*.json"):
            holder = process.load(path, _Holder)
            if holder and self._is_live(holder):
                holders.append(holder)
            else:
                path.unlink()
        return holders

    def _is_live(self, holder: _Holder) -> bool:
        if holder.owner:
            return holder.home in (None, str(self._settings.home)) and holder.owner.find() is not None
        # A named hold ends with its processes, or after a reboot every crawl would leave Kafka running.
        folder = self._folder / f"workers-{holder.pool.key}"
        daemons = [*self._workers_in(folder), self._supervisor_in(folder)]
        return any(d.find() for d in daemons) or (holder.pool.broker is None and self.broker.pid is not None)

    def _require_openable(self) -> None:
        if not self.is_local:
            raise InputError("--open is for the local broker. Leave out --broker and FLOWSTONE_BROKER.")
        if self.broker.pid and self.broker.password():
            raise InputError("The local broker is running with a login. Run `flowstone down` first.")

    def _refuse_other_storage(self, holders: list[_Holder]) -> None:
        # They would share consumer groups, and each be sent events whose bodies only the other has.
        for pool in (holder.pool for holder in holders if holder.workers):
            if pool != self._pool and (pool.broker, pool.prefix) == (self._pool.broker, self._pool.prefix):
                raise InputError(
                    f"Workers with the storage {pool.storage} already serve these topics. "
                    "Use that storage, set another FLOWSTONE_PREFIX, or run `flowstone down`."
                )

    def _stop_unneeded(self, holders: list[_Holder]) -> bool:
        needed = {f"workers-{holder.pool.key}" for holder in holders if holder.workers}
        folders = [folder for folder in self._folder.glob("workers-*") if folder.name not in needed]
        workers = [w for folder in folders for w in self._workers_in(folder)]
        stop_broker = all(holder.pool.broker is not None for holder in holders)
        supervisors = [self._supervisor_in(folder) for folder in folders]
        found = any(d.find() for d in workers + supervisors) or (stop_broker and self.broker.pid is not None)
        try:
            for supervisor in supervisors:
                supervisor.kill()
            process.stop(workers, self._grace)  # First, so that they can commit their offsets.
        finally:
            if stop_broker:
                self.broker.stop()
        self._remove_half_archives()
        return found

    def _make_storage(self) -> None:
        if "://" not in self._settings.storage:
            with contextlib.suppress(OSError):  # The workers say why.
                Path(self._settings.storage).mkdir(0o700, parents=True, exist_ok=True)

    def _require_room(self) -> None:
        require_room(self._settings.home)
        if "://" not in self._settings.storage:
            require_room(self._settings.storage)

    def _remove_half_archives(self) -> None:
        if self.is_local:  # With another broker, a worker on another machine may be writing one.
            remove_orphans(Path(self._settings.storage, "archives"), ".flowstone-*.tmp")

    def _launch_broker(self, holders: list[_Holder]) -> None:
        if self.is_local:
            address = self.broker.launch(_wants_open(holders))
            self._settings = dataclasses.replace(self._settings, broker=address)

    def _launch_workers(self, shared: bool) -> None:
        folder = self.workers[0].log.parent
        folder.mkdir(exist_ok=True)
        address, setup = self._settings.broker or "", _digest(self._command, self._variables())
        if self.is_local and (password := self.broker.password()):
            address += f" {_digest(password)}"  # Workers keep the login that they started with.
        before = process.load(folder / "setup.json", tuple[str, str])
        # Orphans are worth adopting only if they run as we would run them.
        if before != (address, setup) and not (shared and before and before[0] == address):
            process.stop(self.workers, self._grace)
            process.save(folder / "setup.json", (address, setup))
        for slot, worker in enumerate(self.workers):
            if not worker.find():
                self._spawn(slot)

    def _spawn(self, slot: int) -> None:
        worker, settings = self.workers[slot], self._settings
        _ready_file(worker).unlink(missing_ok=True)
        command = [
            *self._command,
            *("--roles", ROLES[slot], "--broker", settings.broker or "", "--storage", settings.storage),
            *("--allow-private", "--name", self._member(slot), "--ready-file", str(_ready_file(worker))),
        ]
        worker.spawn(command, {**os.environ, **self._variables(), "PYTHONUNBUFFERED": "1"})

    def _member(self, slot: int) -> str:
        """Kafka's static member id: a successor takes over its partitions at once."""
        return f"local-{_digest(socket.gethostname(), str(self._settings.home))}-{slot}"

    def _variables(self) -> dict[str, str]:
        values = dataclasses.asdict(self._settings)
        if os.sep in (values["chromium"] or ""):  # Workers run in another folder.
            values["chromium"] = Path(values["chromium"]).expanduser().absolute()
        return {f"FLOWSTONE_{k.upper()}": "" if value is None else str(value) for k, value in values.items()}

    def _count_death(self, daemon: process.Daemon, who: str) -> None:
        # A crash counts as a kill: the input that causes it is set aside only after several.
        killed = (daemon.exit_status() or 0) < 0
        count, last = self._deaths.get((daemon.log, killed), (0, 0.0))
        count = count + 1 if time.monotonic() - last < QUICK_DEATH else 1
        self._deaths[daemon.log, killed] = count, time.monotonic()
        if killed and count >= MAX_KILLS:
            raise FlowstoneError(f"{who} was killed {count} times in a row. Is the machine out of memory?")
        if not killed and count >= MAX_DEATHS:
            raise FlowstoneError(f"{who} keeps stopping: {daemon.last_words()}")

    @staticmethod
    def _workers_in(folder: Path) -> list[process.Daemon]:
        return [process.Daemon(folder, f"worker-{slot}") for slot in range(len(ROLES))]

    @staticmethod
    def _supervisor_in(folder: Path) -> process.Daemon:
        return process.Daemon(folder, "supervisor")


def _wants_open(holders: list[_Holder]) -> bool:
    return any(holder.is_open for holder in holders)


def _ready_file(worker: process.Daemon) -> Path:
    return worker.log.with_suffix(".ready")


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
