"""The login of a home's own broker. It is kept in kafka/client.properties, in the form that kcat reads."""

from dataclasses import dataclass, field
from pathlib import Path

from flowstone.storage.whole import PRIVATE, write_whole

USER = "flowstone"


@dataclass(frozen=True)
class Login:
    address: str
    password: str | None = field(repr=False)  # None: the broker is open


def login_file(home: Path) -> Path:
    return home / "kafka" / "client.properties"


def read_login(home: Path) -> Login | None:
    try:
        lines = login_file(home).read_text("ascii", "replace").splitlines()
    except OSError:
        return None
    values = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}
    address = values.get("bootstrap.servers")
    return Login(address, values.get("sasl.password")) if address else None


def write_login(home: Path, login: Login) -> None:
    lines = [f"bootstrap.servers={login.address}"]
    if login.password:
        lines += ["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN"]
        lines += [f"sasl.username={USER}", f"sasl.password={login.password}"]
    write_whole(login_file(home), "".join(f"{line}\n" for line in lines).encode(), PRIVATE)
