"""Tries a selector that is not trusted in a child process, before the worker runs it.

CSS and XPath run in C, where nothing can interrupt them, and a short expression can take years. The child
ends itself when its time is up, so the worker only ever runs what has been seen to finish on that page.
"""

import atexit
import contextlib
import faulthandler
import os
import pickle
import re
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Sequence

from turbohtml import Document, Element, Node

from flowstone.extract.limits import RuleError
from flowstone.extract.selectors import Hit, Selector

SECONDS = 5.0
MAX_MEMORY = 2 << 30
MAX_STALLS = 3  # then the selector is refused untried, or a long crawl would pay for it on every page

# Up to three compounds with no pseudo-class or sibling search: these cannot backtrack far.
_COMPOUND = r"""(?:[\w.#-]|\[[\w-]+(?:[~^$*|]?=(?:[\w/-]+|"[^"\\]*"|'[^'\\]*'))?\])+"""
_PLAIN_CSS = re.compile(rf"{_COMPOUND}(?:(?: ?> ?| ){_COMPOUND}){{0,2}}")


def needs_sandbox(selector: Selector) -> bool:
    if selector.trusted or selector.kind in ("json", "jsonld"):
        return False
    plain = (
        selector.kind == "css"
        and len(selector.expression) < 200
        and _PLAIN_CSS.fullmatch(selector.expression)
    )
    return not plain or bool(selector.containing or selector.then_json)


class _Stage:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._document: Node | None = None
        self._positions: dict[Node, int] = {}
        self._stalls: Counter[Selector] = Counter()

    def try_in_sandbox(self, selector: Selector, scopes: Sequence[Hit]) -> None:
        nodes = [scope for scope in scopes if isinstance(scope, Element | Document)]
        with self._lock:
            if not nodes or (self._stalls[selector] < MAX_STALLS and self._finishes(selector, nodes)):
                return
            self._stalls[selector] += 1
        raise RuleError(
            f'the selector "{selector.expression[:100]}" takes more than {SECONDS:g} s or '
            f"{MAX_MEMORY >> 30} GiB on a page. Simplify it."
        )

    def _finishes(self, selector: Selector, nodes: Sequence[Node]) -> bool:
        if self._child is None or self._child.poll() is not None:
            self.close()
            command = [sys.executable, "-P", "-m", __name__]
            # In a session of its own, so that Ctrl-C is not taken for a stall. It ends with its input.
            self._child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
            atexit.register(self.close)
        assert self._child.stdin and self._child.stdout
        document = [nodes[0], *nodes[0].ancestors][-1]
        is_new = document != self._document
        if is_new:
            self._document = document
            self._positions = {node: index for index, node in enumerate(_nodes(document))}
        request = (document if is_new else None, selector, [self._positions[n] for n in nodes], SECONDS)
        with contextlib.suppress(BrokenPipeError):
            pickle.dump(request, self._child.stdin)
            self._child.stdin.flush()
            if self._child.stdout.read(1):
                return True
        self.close()
        return False

    def close(self) -> None:
        if self._child is not None:
            atexit.unregister(self.close)
            self._child.kill()
            self._child.communicate()
        self._child = self._document = None
        self._positions = {}


def _nodes(document: Node) -> list[Node]:
    return [document, *(node for node in document.descendants if isinstance(node, Element))]


def _serve() -> None:
    if sys.platform == "linux":
        import resource

        with contextlib.suppress(ValueError):  # a lower limit is in force already
            resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    nodes: list[Node] = []
    with open(os.devnull, "w") as nowhere, contextlib.suppress(EOFError, MemoryError):
        while True:
            document, selector, positions, seconds = pickle.load(sys.stdin.buffer)
            nodes = nodes if document is None else _nodes(document)
            # The one timer that needs neither a signal nor the interpreter's lock.
            faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
            with contextlib.suppress(ValueError, TypeError, re.error):  # the worker meets these itself
                for position in positions:
                    selector.select(nodes[position])
            faulthandler.cancel_dump_traceback_later()
            os.write(sys.stdout.fileno(), b".")


try_in_sandbox = _Stage().try_in_sandbox

if __name__ == "__main__":
    _serve()
