"""Freezes the viewer with PyInstaller, once: the user's cache keeps it under a digest of its inputs.

`python -m flowstone.viewer.freezer` prints the path of this system's bare viewer.
"""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata, util
from pathlib import Path

import platformdirs

from flowstone import zim
from flowstone.events import errors
from flowstone.events.errors import FlowstoneError

# Marks a program as a viewer. The number is that of the trailer it reads.
SCRIPT = "flowstone_viewer_1"

# Optional imports, and libraries of megabytes that serving on loopback does not need.
_LEFT_OUT = (
    *("libzim", "webview", "cffi", "_cffi_backend", "zstandard.backend_cffi", "zstandard._cffi"),
    *("ssl", "_ssl", "_hashlib", "decimal", "_decimal", "readline", "bz2", "_bz2", "ctypes"),
    *("asyncio", "multiprocessing", "unittest", "pydoc", "tkinter", "xml", "setuptools"),
)


def check() -> None:
    if not util.find_spec("PyInstaller"):
        raise FlowstoneError("An executable needs --base or an extra: pip install 'flowstone[executable]'")
    if sys.platform == "linux" and not (shutil.which("objdump") and shutil.which("objcopy")):
        raise FlowstoneError("An executable needs --base or binutils: apt install binutils")


def viewer() -> Path:
    check()
    sources = _sources()
    tools = [metadata.version(name) for name in ("pyinstaller", "zstandard")]
    inputs = sorted(sources.items()), tools, sys.version, sys.base_prefix, platform.platform()
    name = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    cached = platformdirs.user_cache_path("flowstone") / "viewers" / name
    if not cached.is_file():
        print("Building the viewer, once.", file=sys.stderr)
        try:
            cached.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
                _freeze(sources, Path(folder)).replace(cached)
        except OSError as error:
            raise FlowstoneError(f"Cannot build the viewer in {cached.parent}: {error.strerror}.") from None
    return cached


def _sources() -> dict[str, bytes]:
    """A plain package of just the viewer, since PyInstaller cannot follow every kind of install."""
    sources = {f"flowstone/{package}__init__.py": b"" for package in ("", "events/")}
    sources["flowstone/events/errors.py"] = Path(errors.__file__).read_bytes()
    for package, member in (("viewer", __file__), ("zim", zim.__file__)):
        for path in Path(member).parent.glob("*.py"):
            sources[f"flowstone/{package}/{path.name}"] = path.read_bytes()
    sources[f"{SCRIPT}.py"] = b"from flowstone.viewer.frozen import main\nraise SystemExit(main())\n"
    return sources


def _freeze(sources: dict[str, bytes], folder: Path) -> Path:
    for name, content in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    command = [sys.executable, "-m", "PyInstaller", "--onefile", "--noupx", "--log-level=ERROR"]
    command += ["--optimize=2", *(f"--exclude-module={name}" for name in _LEFT_OUT)]
    if sys.platform == "linux":
        command.append("--strip")
    # A fixed hash seed makes the build repeatable.
    environment = {**os.environ, "PYTHONHASHSEED": "0", "PYINSTALLER_CONFIG_DIR": str(folder / "config")}
    done = subprocess.run(
        [*command, f"{SCRIPT}.py"], cwd=folder, env=environment, capture_output=True, errors="replace"
    )
    if done.returncode:
        raise FlowstoneError(f"PyInstaller could not build the viewer:\n{done.stderr.strip()[-1500:]}")
    return next((folder / "dist").iterdir())


if __name__ == "__main__":
    try:
        print(viewer())
    except FlowstoneError as failure:
        sys.exit(str(failure))
