"""Starts, adopts and stops the Kafka node of one home. All of its state is in HOME/kafka."""

import time
from collections.abc import Mapping

from flowstone.broker import config, jars, java, process
from flowstone.broker.probe import is_serving
from flowstone.events.errors import FlowstoneError
from flowstone.settings import Settings
from flowstone.settings.login import Login, read_login, write_login
from flowstone.storage.whole import PRIVATE, write_whole

START_TIMEOUT = 120
STOP_GRACE = 20


class LocalBroker:
    """`extra` adds to or overrides server.properties; its listeners are added to the built-in ones."""

    def __init__(self, settings: Settings, extra: Mapping[str, str] | None = None) -> None:
        self.folder = settings.home / "kafka"
        self.daemon = process.Daemon(self.folder, "broker")
        self._settings = settings
        self._extra = extra or {}
        self._identity = self.folder / "log" / "meta.properties"

    @property
    def pid(self) -> int | None:
        running = self.daemon.find()
        return running.pid if running else None

    def address(self) -> str | None:
        """None unless the broker is running."""
        return self.last_address() if self.pid else None

    def last_address(self) -> str | None:
        """Where the broker runs, or last ran."""
        ports = self._ports()
        return ports.address if ports else None

    def password(self) -> str | None:
        """None if the broker is open, or was when it last ran."""
        login = read_login(self._settings.home)
        return login.password if login else None

    def start(self) -> str:
        address = self.launch()
        self.wait_ready()
        return address

    def launch(self, is_open: bool = False) -> str:
        """Spawns or adopts the broker, and returns its address without waiting for it to boot."""
        with process.locked(self.folder):
            if address := self.address():
                return address
            command = java.command(jars.classpath(self._settings), self._settings.cache, self.folder)
            before = self._ports()
            ports = config.choose_ports(before, str(self.folder))
            # Whoever took our port may have been sent the password, and a copy must not have its original's.
            kept = self.password() if ports == before else None
            password = None if is_open else kept or config.new_password()
            write_login(self._settings.home, Login(ports.address, password))
            process.save(self.folder / "ports.json", ports)
            restart = self._identity.exists()
            if not restart:
                self._identity.parent.mkdir(exist_ok=True)
                identity = config.as_properties(config.new_identity())
                write_whole(self._identity, identity.encode(), durable=True)
            for name, values in (
                ("server.properties", config.server_properties(ports, restart, self._extra, password)),
                ("log4j2.properties", config.LOGGING),
            ):
                write_whole(self.folder / name, config.as_properties(values).encode(), PRIVATE)
            self.daemon.spawn(command, java.environment())
            return ports.address

    def is_ready(self) -> bool:
        address = self.address()
        return address is not None and is_serving(address, self._cluster_id(), self.password())

    def wait_ready(self, timeout: float = START_TIMEOUT) -> None:
        deadline = time.monotonic() + timeout
        while not self.is_ready():
            if not self.pid:
                raise FlowstoneError(f"The local Kafka stopped: {self.daemon.last_words()}")
            if time.monotonic() > deadline:
                raise FlowstoneError(f"The local Kafka is not up after {timeout:g} s. See {self.daemon.log}.")
            time.sleep(0.05)

    def stop(self) -> None:
        if not self.folder.is_dir():
            return
        with process.locked(self.folder):
            served = self.is_ready()
            # Until it serves, Kafka has nothing to flush, and can sit on a SIGTERM for long.
            process.stop([self.daemon], STOP_GRACE if served else 3)
            if served:
                java.archive_classes(self.folder)

    def _ports(self) -> config.Ports | None:
        return process.load(self.folder / "ports.json", config.Ports)

    def _cluster_id(self) -> str:
        try:
            return self._identity.read_text("latin-1").partition("cluster.id=")[2].partition("\n")[0]
        except FileNotFoundError:
            return "(deleted)"
