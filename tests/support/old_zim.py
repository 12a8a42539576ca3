"""A ZIM file of format 5 with an xz cluster, which no current library writes."""

import hashlib
import lzma
import struct


def old_zim(body):
    """The page A/00, and 17 redirects, each to the entry before it."""
    records = [struct.pack("<HBcIII", 0, 0, b"A", 0, 0, 0) + b"00\0Old\0"]
    records += [struct.pack("<HBcII", 0xFFFF, 0, b"A", 0, n - 1) + b"%02d\0\0" % n for n in range(1, 18)]
    cluster = b"\4" + lzma.compress(struct.pack("<II", 8, 8 + len(body)) + body)
    paths_at, titles_at, clusters_at, records_at = 91, 235, 307, 315
    starts = [records_at + len(b"".join(records[:n])) for n in range(19)]
    places = (paths_at, titles_at, clusters_at, 80, 0, 0xFFFFFFFF, starts[-1] + len(cluster))
    data = struct.pack("<IHH16sIIQQQQIIQ", 72173914, 5, 0, bytes(16), 18, 1, *places) + b"text/html\0\0"
    data += struct.pack("<18Q18IQ", *starts[:18], *range(18), starts[-1]) + b"".join(records) + cluster
    return data + hashlib.md5(data).digest()
