"""Servers that bend the rules, whose pages a browser shows all the same, and streams that never end."""

import contextlib
import datetime
import gzip
import itertools
import random
import socket
import ssl
import struct
import threading
import zlib

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, pkcs7
from curl_cffi import curl
from tests.support.site import Reply

from flowstone.events.work import Captured, Failed

WORDS = random.Random(2).randbytes(3000).hex()
PAGE = f"<html><head><title>Whole</title></head><body><p>{WORDS}</p></body></html>\n".encode()
OK = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nConnection: close\r\n"


def gzipped(body):
    return gzip.compress(body, mtime=0)


def flushed(body):
    packer = zlib.compressobj(wbits=31)
    return packer.compress(body) + packer.flush(zlib.Z_SYNC_FLUSH)


def named(cases):
    return [pytest.param(*values, id=name) for name, values in cases.items()]


@pytest.mark.parametrize(
    ("encoding", "packed", "body"),
    named(
        {
            "no trailer": ("gzip", gzipped(PAGE[:900])[:-8], PAGE[:900]),
            "half a trailer": ("gzip", gzipped(PAGE[:900])[:-3], PAGE[:900]),
            "no checksum": ("deflate", zlib.compress(PAGE[:900])[:-4], PAGE[:900]),
            "never finished": ("gzip", flushed(PAGE), PAGE),
            "twice": ("gzip, gzip", gzipped(gzipped(PAGE)), PAGE),
            "twice in two headers": (["gzip", "gzip"], gzipped(gzipped(PAGE)), PAGE),
            "twice and said once": ("gzip", gzipped(gzipped(PAGE)), PAGE),
            "once and said twice": ("gzip, gzip", gzipped(PAGE), PAGE),
            "two kinds": ("deflate, gzip", gzipped(zlib.compress(PAGE)), PAGE),
        }
    ),
)
def test_a_whole_page_is_read_however_it_was_compressed(get, bodies, encoding, packed, body):
    page = get(Reply(packed, headers={"Content-Encoding": encoding}))
    assert isinstance(page, Captured)
    assert (page.title, bodies.get(page.sha256)) == ("Whole", body)


@pytest.mark.parametrize(
    "packed",
    [gzipped(PAGE)[:-40], flushed(PAGE[:900]), gzipped(gzipped(PAGE)[:-40]), gzipped(PAGE)[:-8] + bytes(8)],
    ids=["cut", "cut at a flush", "cut inside", "wrong checksum"],
)
def test_a_compressed_page_that_is_not_whole_fails(get, packed):
    assert "cut short or damaged" in get(Reply(packed, headers={"Content-Encoding": "gzip"})).reason


@pytest.mark.parametrize(("path", "label"), [("/a.tar.gz", "text/plain"), ("/a", "application/gzip")])
def test_a_gzip_file_that_was_compressed_for_the_wire_stays_a_gzip_file(get, bodies, path, label):
    reply = Reply(gzipped(gzipped(PAGE)), headers={"Content-Encoding": "gzip"}, media_type=label)
    assert bodies.get(get(reply, path=path).sha256) == gzipped(PAGE)


@pytest.mark.parametrize(
    ("media_type", "headers", "piece"),
    [
        ("audio/mpeg", {}, 400),
        ("audio/aacp", {"icy-name": "Radio"}, 400),
        ("video/mp2t", {}, 4000),
        ("multipart/x-mixed-replace; boundary=frame", {}, 40_000),
        ("text/event-stream", {}, 5),
        ("application/x-ndjson", {}, 300),
    ],
)
def test_an_endless_stream_fails_and_is_not_retried(get, media_type, headers, piece):
    # It ends after all, in half a minute, so that a fetcher that waits fails the test.
    body = itertools.islice(itertools.cycle([b"x" * piece, 0.02]), 3000)
    failed = get(Reply(body, headers=headers, media_type=media_type), "asset", timeout=0.5)
    assert isinstance(failed, Failed)
    assert ("stream" in failed.reason, failed.retry) == (True, False)


@pytest.mark.parametrize(
    ("headers", "rate", "seconds", "is_endless"),
    [
        ({"content-type": "audio/mpeg", "content-length": "2147483647"}, 16_000, 40, True),
        ({"content-type": "application/octet-stream"}, 16_000, 90, True),
        ({"content-type": "application/octet-stream"}, 500_000, 1800, True),
        ({"content-type": "audio/mpeg", "content-length": "90000000"}, 16_000, 5000, False),
        (
            {"content-type": "video/mp4", "content-length": "2000000000", "accept-ranges": "bytes"},
            9e4,
            9e3,
            False,
        ),
        ({"content-type": "text/csv", "content-disposition": "attachment"}, 5000, 5000, False),
        ({"content-type": "application/zip"}, 100_000, 1500, False),
    ],
)
def test_a_download_is_told_from_a_stream_at_the_default_timeout(headers, rate, seconds, is_endless):
    from flowstone.web.transport import endless

    assert bool(endless(headers, rate * seconds, seconds, 30)) is is_endless


class Certificate:
    def __init__(self, name, issuer=None, issuer_url=None):
        self.key, is_authority = ec.generate_private_key(ec.SECP256R1()), "." not in name
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        issuer, now, day = issuer or self, datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
        public, serial = self.key.public_key(), x509.random_serial_number()
        usage = x509.KeyUsage(True, *[False] * 4, is_authority, is_authority, False, False)
        builder = (
            x509.CertificateBuilder(issuer.name, self.name, public, serial, now - day, now + day)
            .add_extension(x509.BasicConstraints(is_authority, None), True)
            .add_extension(usage, True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer.key.public_key()), False)
        )
        if not is_authority:
            builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
        if issuer_url:
            place = x509.UniformResourceIdentifier(issuer_url)
            access = x509.AccessDescription(x509.AuthorityInformationAccessOID.CA_ISSUERS, place)
            builder = builder.add_extension(x509.AuthorityInformationAccess([access]), False)
        self.signed = builder.sign(issuer.key, hashes.SHA256())
        self.der, self.pem = map(self.signed.public_bytes, (Encoding.DER, Encoding.PEM))


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = Certificate("Root")
    (tmp_path / "root.pem").write_bytes(root.pem)
    monkeypatch.setattr(curl, "DEFAULT_CACERT", str(tmp_path / "root.pem"))
    return root


@pytest.fixture
def serve(tmp_path):
    """Answers over TLS, and hangs up with no close_notify. Gives the URL; `serve.requests` has what came."""
    listener = socket.create_server(("127.0.0.1", 0))

    def answer(context, data, reset):
        with contextlib.suppress(OSError):
            while connection := listener.accept()[0]:
                with contextlib.suppress(OSError), context.wrap_socket(connection, server_side=True) as tls:
                    if request := tls.recv(1 << 16):
                        serve.requests.append(request)
                        tls.sendall(data)
                    if reset:
                        tls.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def serve(leaf, data, reset=False):
        key = leaf.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (tmp_path / "leaf.pem").write_bytes(key + leaf.pem)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "leaf.pem")
        threading.Thread(target=answer, args=(context, data, reset), daemon=True).start()
        return f"https://tls.test:{listener.getsockname()[1]}/"

    serve.requests = []
    with listener:
        yield serve
        listener.shutdown(socket.SHUT_RDWR)


def test_a_body_that_ends_with_the_connection_needs_no_close_notify(get, serve, root, bodies):
    page = get(url=serve(Certificate("tls.test", root), OK + b"\r\n" + PAGE))
    assert isinstance(page, Captured)
    assert bodies.get(page.sha256) == PAGE


@pytest.mark.parametrize(
    ("rest", "reset"),
    named(
        {
            "short of its length": (b"Content-Length: 99\r\n\r\n<p>a", False),
            "no last chunk": (b"Transfer-Encoding: chunked\r\n\r\n4\r\n<p>a\r\n", False),
            "half a page": (b"\r\n" + PAGE[:900], False),
            "half a gzip stream": (b"Content-Encoding: gzip\r\n\r\n" + gzipped(PAGE)[:900], False),
            "reset": (b"\r\n<p>a", True),
        }
    ),
)
def test_a_tls_body_that_was_cut_is_noticed(get, serve, root, rest, reset):
    failed = get(url=serve(Certificate("tls.test", root), OK + rest, reset))
    assert failed.retry
    assert "cut short" in failed.reason or "reset" in failed.reason


def test_missing_intermediate_certificates_are_fetched_once(get, serve, root, site):
    upper = Certificate("Upper", root)
    lower = Certificate("Lower", upper, site.url("/upper.p7c"))
    site.routes["/upper.p7c"] = pkcs7.serialize_certificates([upper.signed], Encoding.DER)
    site.routes["/lower.crt"] = lower.der
    url = serve(Certificate("tls.test", lower, site.url("/lower.crt")), OK + b"Content-Length: 4\r\n\r\n<p>a")
    assert [type(get(url=url)) for _ in range(2)] == [Captured, Captured]
    assert site.paths == ["/lower.crt", "/upper.p7c"]


@pytest.mark.parametrize("fault", ["own root", "forged root", "other name", "not published", "private"])
def test_a_fetched_certificate_earns_no_trust_by_itself(get, serve, root, site, fault):
    signer = {"own root": None, "forged root": Certificate("Root")}.get(fault, root)
    issuer = Certificate("Issuer", signer)
    site.routes["/issuer.crt"] = "<p>Gone" if fault == "not published" else issuer.der
    name = {"other name": "other.test", "private": "public.test"}.get(fault, "tls.test")
    url = serve(Certificate(name, issuer, site.url("/issuer.crt")), OK + b"\r\n<p>a")
    is_public = fault == "private"
    failed = get(url=url.replace("tls.", "public.") if is_public else url, allow_private=not is_public)
    assert ("not trusted" in failed.reason, failed.retry, serve.requests) == (True, False, [])
    assert not (is_public and site.paths)
