"""Where the viewer, the dashboard and the proxy listen, and the names that they answer to."""

import contextlib
import os
import re
from collections.abc import Iterator

from flowstone.events.errors import InputError

ADDRESS = "127.0.0.1"

# A site that points its own name at loopback still sends that name. Any port, since tunnels change it.
LOCAL_HOST = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?", re.IGNORECASE)


@contextlib.contextmanager
def binding(port: int) -> Iterator[None]:
    """Tells the user of a port that is taken or forbidden."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno or 0)  # asyncio's own text repeats the address
        raise InputError(f"Cannot listen on port {port}: {cause}. Try another --port.") from None
