import itertools
import random

import msgspec
import pytest

from flowstone.events.memory import Observation
from flowstone.memory import palace as module
from flowstone.memory.lessons import DAY, MAX_URLS
from flowstone.memory.palace import Palace

IDS = itertools.count()


def seen(outcome="learned", subject="tier", value=None, **more):
    fields = {"id": str(next(IDS)), "crawl_id": "c", "at": 100.0, "room": "requests", "site": "a.org"}
    return Observation(**fields | more, outcome=outcome, subject=subject, value=value or {"tier": "browser"})


def folded(*observations):
    palace = Palace()
    for observation in observations:
        palace.fold(observation)
    return palace


def recall(palace, subject="tier", now=100):
    return palace.recall("requests", "a.org", subject, now)


@pytest.mark.parametrize(
    ("subject", "first", "second", "kept"),
    [
        ("pace", {"delay": 1}, {"delay": 1.15}, {"delay": 1}),
        ("pace", {"delay": 1}, {"delay": 1.3}, None),
        ("tier", {"tier": "browser"}, {"tier": "stealth"}, None),
        ("template:1", {"render": True}, {"render": True, "pattern": "/"}, {"render": True, "pattern": "/"}),
        ("template:1", {"render": True}, {"render": False}, None),
        ("rule:a", {"definition": "1"}, {"definition": "1", "marks": "2"}, {"definition": "1", "marks": "2"}),
        ("rule:a", {"definition": "1"}, {"definition": "2"}, None),
        ("failure:x", {"cure": {"tries": 2}}, {"cure": None}, {"cure": {"tries": 2}}),
        ("entity:k:v", {"urls": ["a", "b"]}, {"urls": ["b", "c"]}, {"urls": ["a", "b", "c"]}),
    ],
)
def test_agreement_strengthens_and_disagreement_replaces(subject, first, second, kept):
    palace = folded(seen(subject=subject, value=first, count=2))
    old = recall(palace, subject)
    palace.fold(seen(subject=subject, value=second, count=3))
    new = recall(palace, subject)
    if kept:
        assert (new.lesson_id, new.value, new.count) == (old.lesson_id, kept, 5)
        assert new.score > old.score
    else:
        assert (new.replaces, new.value) == (old.lesson_id, second)
        assert new.lesson_id != old.lesson_id


def test_three_failures_switch_a_lesson_off_until_its_trial():
    palace = folded(seen("set"), seen("failure"), seen("failure"), seen("success"))
    assert [len(palace.fold(seen("failure")).alerts) for _ in range(4)] == [0, 0, 1, 0]
    assert recall(palace) is None
    assert recall(palace, now=100 + DAY)
    [alert] = palace.fold(seen("failure", at=100 + DAY)).alerts
    assert alert.retry == 100 + 3 * DAY
    palace.fold(seen("success", at=alert.retry))
    assert recall(palace, now=alert.retry).state == "active"


def test_failures_of_a_replaced_lesson_spare_its_successor():
    palace = folded(seen())
    old = recall(palace).lesson_id
    palace.fold(seen(value={"tier": "http"}))
    palace.fold(seen("failure", lesson=old))
    assert recall(palace).failures == 0


def test_a_users_lesson_neither_expires_nor_yields_to_a_crawl():
    palace = folded(seen("set"), seen(value={"tier": "http"}))
    assert recall(palace, now=9000 * DAY).value == {"tier": "browser"}


def test_a_weak_lesson_expires_before_a_confirmed_one():
    assert recall(folded(seen()), now=31 * DAY) is None
    assert recall(folded(seen(), seen("success")), now=31 * DAY)


def test_a_redelivery_does_not_undo_forgetting():
    first = seen()
    assert recall(folded(first, seen("forget"), first)) is None


def test_a_malformed_value_teaches_nothing_but_is_answered():
    palace = Palace()
    [answer] = palace.fold(seen(subject="pace", value={"delay": "soon"})).lessons
    assert answer.state == "forgotten"
    assert recall(palace, "pace") is None


def test_duplicates_and_the_interleaving_of_sites_change_nothing():
    chance = random.Random(1)
    outcomes = ["learned", "learned", "success", "failure", "failure", "set", "forget"]
    log = [
        seen(chance.choice(outcomes), f"s{n % 5}", {"v": n % 2}, site=chance.choice("abc"), at=n * 9000.0)
        for n in range(600)
    ]
    again = [each for n, one in enumerate(log) for each in (one, log[max(0, n - 20)])]
    one, other = folded(*log), folded(*sorted(again, key=lambda each: each.site))
    for site in "abc":
        assert one.lessons_of(site, log[-1].at) == other.lessons_of(site, log[-1].at) != []


def test_memory_stays_bounded_and_reports_all_that_it_drops(monkeypatch):
    monkeypatch.setattr(module, "MAX_LESSONS", 50)
    palace = folded(seen("set"), seen(subject="gone"), seen("forget", "gone"))
    changes = [palace.fold(seen(subject=f"s{n}")) for n in range(200)]
    dropped = {lesson.subject for change in changes for lesson in change.lessons[:-1]}
    assert "gone" in dropped
    assert len(palace.lessons_of("a.org", 100)) == 202 - len(dropped) <= 50
    for n in range(module.MAX_SEEN + 10):
        palace.fold(seen(subject="entity:k:v", value={"urls": [str(n)]}))
    slot = palace.slot("requests", "a.org", "entity:k:v")
    assert (len(slot.seen), len(slot.lesson.value["urls"])) == (module.MAX_SEEN, MAX_URLS)
    assert msgspec.json.decode(msgspec.json.encode(slot), type=module.Slot) == slot
    assert recall(palace).origin == "set"


def test_similar_sites_share_a_generator_or_most_tags():
    own = ("generator:sphinx", "a.js", "b.js", "c.css")
    sites = {"self": own, "maker": own[:1], "twin": own[1:], "other": ("a.js", "z.js")}
    palace = folded(*(seen(subject="profile", room="structures", site=s, tags=t) for s, t in sites.items()))
    assert [lesson.site for lesson in palace.similar(own, "self", 100)] == ["twin", "maker"]
