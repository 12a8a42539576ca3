"""Lists the files of a folder that may be handed on, and says why any other may not."""

import os
import stat
from collections import deque
from pathlib import Path
from typing import NamedTuple

from flowstone.archive.record import LEFT_OUT
from flowstone.events.errors import InputError

HIDDEN = f"{LEFT_OUT} as hidden"
OUTSIDE = f"{LEFT_OUT} as a link out of the folder, which --follow-symlinks would follow"
LOOP = f"{LEFT_OUT} as a link that loops"
REPEATED = f"{LEFT_OUT} as a link to a folder that is packed under another name"
DANGLING = f"{LEFT_OUT} as a link to nothing"
SPECIAL = f"{LEFT_OUT} as no regular file"


class Listing(NamedTuple):
    """Both are keyed by the path below the folder, with "/" between its parts."""

    files: dict[str, os.stat_result]
    passed_over: dict[str, str]


def walk(root: Path, follow_symlinks: bool) -> Listing:
    """Each link to a folder is followed once, so links between folders cannot multiply without end."""
    root = root.resolve()
    listing = Listing({}, {})
    followed: set[Path] = set()
    pending = deque([("", root)])
    while pending:
        prefix, folder = pending.popleft()
        for path in _children(folder):
            name, real = prefix + path.name, path
            reason = HIDDEN if path.name.startswith(".") else None
            try:
                if not reason and path.is_symlink():
                    real = Path(os.path.realpath(path))
                    reason = REPEATED if path in followed else _refusal(path, real, root, follow_symlinks)
                if reason:
                    listing.passed_over[name] = reason
                elif stat.S_ISREG((status := real.stat()).st_mode):
                    listing.files[name] = status
                elif not stat.S_ISDIR(status.st_mode):
                    listing.passed_over[name] = SPECIAL
                elif real == path:
                    pending.appendleft((f"{name}/", real))
                else:  # After all real folders, so that a link is followed from its own place.
                    followed.add(path)
                    pending.append((f"{name}/", real))
            except OSError as error:
                raise unreadable(path, error) from None
    return listing


def unreadable(path: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot read {path}: {error.strerror}. Make it readable, or move it out of the folder."
    )


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        raise unreadable(folder, error) from None


def _refusal(link: Path, real: Path, root: Path, follow_symlinks: bool) -> str | None:
    if not os.path.exists(link):
        return DANGLING
    if link.is_relative_to(real) or root.is_relative_to(real):
        return LOOP
    if follow_symlinks:
        return None
    if not real.is_relative_to(root):
        return OUTSIDE
    return HIDDEN if any(part.startswith(".") for part in real.relative_to(root).parts) else None
