"""Completes the chain of a server that leaves out its intermediate certificate, as browsers do.

Its certificate says where the issuer's is published. What is found there is used only once it has been
verified up to a trusted root, and curl then verifies the server as it does any other.
"""

import asyncio
import contextlib
import hashlib
import ipaddress
import ssl
import tempfile
import time
import warnings
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from curl_cffi import curl

from flowstone.urls.identity import is_address

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

UNKNOWN_ISSUER = (20, 21)  # X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY and _TO_VERIFY_LEAF_SIGNATURE
MAX_CERTIFICATE_BYTES = 64 << 10
MAX_MISSING = 3
MAX_HOSTS = 4096
RETRY_SECONDS = 60.0

Download = Callable[[str], Awaitable[bytes]]  # empty where it fails
Endpoint = tuple[str, int]


class Chains:
    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._bundles: dict[Endpoint, str] = {}
        self._searches: dict[Endpoint, tuple[float, asyncio.Task[None]]] = {}

    def bundle(self, endpoint: Endpoint) -> str | None:
        """A file of the trusted roots and of the certificates that this server leaves out."""
        return self._bundles.get(endpoint)

    async def complete(
        self, endpoint: Endpoint, addresses: Sequence[str], download: Download, timeout: float
    ) -> None:
        until, search = self._searches.get(endpoint, (0.0, None))
        if search is None or until < time.monotonic():
            search = asyncio.create_task(self._search(endpoint, addresses, download, timeout))
            self._searches[endpoint] = time.monotonic() + RETRY_SECONDS, search
            if len(self._searches) > MAX_HOSTS:
                del self._searches[oldest := next(iter(self._searches))]
                self._bundles.pop(oldest, None)
        await asyncio.shield(search)

    def close(self) -> None:
        for _, search in self._searches.values():
            search.cancel()
        if self._folder:
            self._folder.cleanup()

    async def _search(
        self, endpoint: Endpoint, addresses: Sequence[str], download: Download, timeout: float
    ) -> None:
        with contextlib.suppress(OSError, ValueError):  # The request's own failure stands.
            async with asyncio.timeout(timeout):
                sent = await _sent_by(endpoint, addresses)
                if missing := await _missing(sent, endpoint[0], download):
                    self._folder = self._folder or tempfile.TemporaryDirectory(prefix="flowstone-")
                    path = Path(self._folder.name, hashlib.sha256(missing).hexdigest())
                    if not path.exists():
                        path.write_bytes(missing + Path(curl.DEFAULT_CACERT).read_bytes())
                    self._bundles[endpoint] = str(path)


async def _sent_by(endpoint: Endpoint, addresses: Sequence[str]) -> bytes:
    """The server's certificates as PEM. They are taken from a handshake that fails, and nothing is asked."""
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(incoming, outgoing, server_hostname=endpoint[0])
    for address in addresses:
        with contextlib.suppress(OSError):
            reader, writer = await asyncio.open_connection(address, endpoint[1])
            break
    else:
        return b""
    with contextlib.closing(writer), contextlib.suppress(ssl.SSLCertVerificationError):
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                tls.do_handshake()
            writer.write(outgoing.read())
            if not (data := await reader.read(1 << 16)):
                break
            incoming.write(data)
    chain = cast(Any, tls)._sslobj.get_unverified_chain()  # public only from Python 3.13 on
    return "".join(certificate.public_bytes() for certificate in chain or ()).encode()


async def _missing(sent: bytes, hostname: str, download: Download) -> bytes:
    """The certificates between the server's and a trusted root, as PEM. Empty if there is no such chain."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding
    from cryptography.x509 import verification

    known = x509.load_pem_x509_certificates(sent)
    with warnings.catch_warnings(action="ignore"):  # Some old roots break today's rules.
        roots = verification.Store(x509.load_pem_x509_certificates(Path(curl.DEFAULT_CACERT).read_bytes()))
    name = x509.IPAddress(ipaddress.ip_address(hostname)) if is_address(hostname) else x509.DNSName(hostname)
    verifier = verification.PolicyBuilder().store(roots).build_server_verifier(name)
    asked: set[str] = set()
    while len(asked) < MAX_MISSING:
        urls = [
            url for certificate in reversed(known) for url in _issuer_urls(certificate) if url not in asked
        ]
        if not urls:
            break
        asked.add(urls[0])
        known += _certificates(await download(urls[0]))
        with contextlib.suppress(verification.VerificationError):
            chain = verifier.verify(known[0], known[1:])
            return b"".join(certificate.public_bytes(Encoding.PEM) for certificate in chain[1:-1])
    return b""


def _issuer_urls(certificate: "Certificate") -> list[str]:
    from cryptography import x509

    try:
        places = certificate.extensions.get_extension_for_class(x509.AuthorityInformationAccess).value
    except (x509.ExtensionNotFound, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        return []
    issuers = (
        each for each in places if each.access_method == x509.oid.AuthorityInformationAccessOID.CA_ISSUERS
    )
    values = (str(each.access_location.value) for each in issuers)
    return [value for value in values if value.startswith(("http://", "https://"))]


def _certificates(data: bytes) -> "list[Certificate]":
    """Authorities publish DER or PKCS #7, and a few PEM."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import pkcs7

    with contextlib.suppress(ValueError, x509.InvalidVersion):
        return [x509.load_der_x509_certificate(data)]
    for load in (pkcs7.load_der_pkcs7_certificates, x509.load_pem_x509_certificates):
        with contextlib.suppress(ValueError, x509.InvalidVersion):
            return load(data)
    return []
