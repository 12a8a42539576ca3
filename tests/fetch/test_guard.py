import asyncio
import socket

import pytest

from flowstone.events.errors import FlowstoneError
from flowstone.web.guard import Guard, Refusal, kind_of

KINDS = {
    "public": "93.184.216.34 2606:4700::1111 ::ffff:93.184.216.34 64:ff9b::5db8:d822 2002:5db8:d822::1",
    "private": """127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 0.0.0.0 224.0.0.1 255.255.255.255
        192.0.0.192 198.18.0.1 :: ::1 fc00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::7f00:1
        64:ff9b:1::1 2002:c0a8:101::1 2001::1""",
    "link-local": """169.254.1.1 fe80::1 fe80::1%eth0 ::ffff:169.254.1.1 ::169.254.1.1 64:ff9b::a9fe:101
        2002:a9fe:101::1 fd00:ec2::254""",
}


def guard_for(*addresses):
    async def resolver(hostname):
        return addresses

    return Guard(resolver)


@pytest.mark.parametrize(("kind", "address"), [(k, a) for k, text in KINDS.items() for a in text.split()])
def test_every_spelling_of_an_address_has_its_kind(kind, address):
    assert kind_of(address) == kind


@pytest.mark.parametrize(
    ("allow_private", "usable"), [(False, ["93.184.216.34"]), (True, ["10.0.0.1", "93.184.216.34"])]
)
def test_only_the_allowed_addresses_of_a_name_are_returned(allow_private, usable):
    guard = guard_for("10.0.0.1", "fe80::1", "93.184.216.34")
    assert asyncio.run(guard.addresses("a.test", 80, allow_private)) == usable


@pytest.mark.parametrize(
    ("found", "private"), [(["10.0.0.1", "fe80::1"], True), (["10.0.0.1", "93.184.216.34"], False)]
)
def test_a_seed_is_private_only_when_it_has_no_public_address(found, private):
    assert asyncio.run(guard_for(*found).is_private("http://a.test/")) is private


@pytest.mark.parametrize(
    ("url", "found", "words"),
    [
        ("http://a.test/", ["169.254.1.1"], "link-local"),
        ("http://a.test/", [], "the name a.test does not resolve"),
        ("http://-a.test/", ["93.184.216.34"], "does not resolve"),
    ],
)
def test_an_unusable_seed_is_refused_with_its_cause(url, found, words):
    with pytest.raises(FlowstoneError, match=words):
        asyncio.run(guard_for(*found).is_private(url))


def test_answers_are_shared_but_a_passing_failure_is_not_kept():
    asked = []

    async def resolver(hostname):
        asked.append(hostname)
        if len(asked) == 1:
            raise socket.gaierror(socket.EAI_AGAIN, "later")
        return ["93.184.216.34"]

    async def main():
        guard = Guard(resolver)
        with pytest.raises(Refusal) as refusal:
            await guard.addresses("a.test", 80, False)
        assert refusal.value.retry
        await asyncio.gather(*(guard.addresses("a.test", 80, False) for _ in range(9)))

    asyncio.run(main())
    assert len(asked) == 2
