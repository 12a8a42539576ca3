"""Kafka's jars: pinned in jars.txt, downloaded once into the cache, and checked at every start."""

import hashlib
import http.client
import urllib.request
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.settings import Settings
from flowstone.storage.whole import write_whole

MAVEN_CENTRAL = "https://repo.maven.apache.org/maven2"
WAYS_OUT = (
    "Name a running Kafka with --broker HOST:PORT, a Maven mirror with FLOWSTONE_KAFKA_MIRROR=URL, "
    "or an unpacked Kafka with FLOWSTONE_KAFKA_HOME=FOLDER."
)


@dataclass(frozen=True)
class Jar:
    group: str
    artifact: str
    version: str
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return f"{self.artifact}-{self.version}.jar"

    @property
    def path(self) -> str:
        """Within a Maven repository."""
        return f"{self.group.replace('.', '/')}/{self.artifact}/{self.version}/{self.name}"


def pinned() -> list[Jar]:
    jars = []
    for line in Path(__file__).with_name("jars.txt").read_text("ascii").splitlines():
        if not line.startswith("#"):
            coordinates, size, sha256 = line.split()
            group, artifact, version = coordinates.split(":")
            jars.append(Jar(group, artifact, version, int(size), sha256))
    return jars


def classpath(settings: Settings) -> list[Path]:
    if settings.kafka_home is None:
        return obtain(pinned(), settings.cache / "kafka" / "jars", settings.kafka_mirror)
    jars = sorted((settings.kafka_home / "libs").glob("*.jar"))
    if not any(jar.name.startswith("kafka_2.") for jar in jars):
        raise InputError(
            f"FLOWSTONE_KAFKA_HOME={settings.kafka_home} has no libs/kafka_2.*.jar. "
            "Name the folder that Apache Kafka's binary download unpacks to."
        )
    return jars


def obtain(jars: Sequence[Jar], folder: Path, mirror: str | None) -> list[Path]:
    """Downloads into the folder whichever jars are missing or damaged."""
    if not all(_intact(jar, folder) for jar in jars):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "download.lock"):
                # Whoever held the lock may have done the work.
                if missing := [jar for jar in jars if not _intact(jar, folder)]:
                    _download_all(missing, folder, _repository(mirror or MAVEN_CENTRAL))
        except OSError as error:
            raise FlowstoneError(
                f"Cannot keep Kafka's jars in {folder}: {error.strerror}. Set FLOWSTONE_CACHE=FOLDER."
            ) from error
    return [folder / jar.name for jar in jars]


def _intact(jar: Jar, folder: Path) -> bool:
    try:
        with (folder / jar.name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == jar.sha256
    except OSError:
        return False


def _repository(mirror: str) -> str:
    return mirror.rstrip("/") if "://" in mirror else Path(mirror).expanduser().resolve().as_uri()


def _download_all(jars: Sequence[Jar], folder: Path, repository: str) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    columns = ("Downloading Apache Kafka", BarColumn(), DownloadColumn(), TransferSpeedColumn())
    progress = Progress(*columns, console=Console(stderr=True), transient=True)
    total = sum(jar.size for jar in jars)
    task = progress.add_task("", total=total)
    abandoned = False

    def advance(count: int) -> None:
        if abandoned:
            raise InterruptedError
        progress.advance(task, count)

    progress.disable = not progress.console.is_terminal
    with progress, ThreadPoolExecutor(8) as pool:
        try:
            largest_first = sorted(jars, key=lambda jar: -jar.size)
            list(pool.map(lambda jar: _download(jar, folder, repository, advance), largest_first))
        finally:
            abandoned = True  # After a failure or Ctrl-C, the other downloads are not waited for.
    progress.console.print(f"Downloaded Apache Kafka ({total / 1e6:.1f} MB).", highlight=False)


def _download(jar: Jar, folder: Path, repository: str, advance: Callable[[int], None]) -> None:
    for retries_left in (2, 1, 0):
        data = bytearray()
        try:
            with urllib.request.urlopen(f"{repository}/{jar.path}", timeout=10) as response:
                while len(data) <= jar.size and (chunk := response.read(1 << 16)):
                    data += chunk
                    advance(len(chunk))
            if hashlib.sha256(data).hexdigest() != jar.sha256:
                raise ValueError("its SHA-256 is not the pinned one")
            break
        except (OSError, ValueError, http.client.HTTPException) as error:
            advance(-len(data))
            if not retries_left:
                cause = getattr(error, "reason", error)
                raise FlowstoneError(
                    f"Cannot download {jar.name} from {repository}: {cause}. {WAYS_OUT}"
                ) from error
    write_whole(folder / jar.name, bytes(data))
