"""The program inside a packed executable: it serves the archive in its own file, in place."""

import argparse
import os
import sys
from pathlib import Path

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.viewer.running import extract, run
from flowstone.zim.reader import Reader

UNATTENDED_IDLE = 3600


def main() -> int:
    options = _options()
    _restore_environment()
    # Started from a desktop, it has no terminal where anyone could stop it.
    unattended = not options.no_browser and not any(map(os.isatty, (0, 1, 2)))
    idle = UNATTENDED_IDLE if options.idle is None and unattended else options.idle or 0
    try:
        with Reader(Path(sys.executable)) as reader:
            if options.extract:
                extract(reader, options.extract)
            else:
                run(reader, options.port, browser=not options.no_browser, idle=idle)
    except FlowstoneError as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    return 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Opens the website stored in this file.")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="default: any free port")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.add_argument("--idle", type=int, metavar="S", help="stop after S seconds unvisited; 0 is never")
    parser.add_argument("--extract", type=Path, metavar="FILE.zim", help="write the plain archive and stop")
    options = parser.parse_args()
    if not 0 <= options.port <= 65535:
        parser.error("--port takes a number from 0 to 65535")
    if (options.idle or 0) < 0:
        parser.error("--idle cannot be negative")
    return options


def _restore_environment() -> None:
    """The browser must load the system's libraries, not those that the loader unpacked for the viewer."""
    if sys.platform == "linux":
        os.environ.pop("LD_LIBRARY_PATH", None)
        if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
            os.environ["LD_LIBRARY_PATH"] = original
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]
