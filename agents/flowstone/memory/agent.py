"""memory -> memory. Answers each observation with the lessons that it changed, and any alert."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from flowstone.events.base import Event, event_id
from flowstone.events.memory import Alert, Lesson, Observation
from flowstone.memory.palace import Palace, Slot
from flowstone.streams.stage import Context, Effects, Input, Stage, Write


class MemoryAgent(Stage[Event]):
    name = "memory"
    topics = ("memory",)
    accepts = (Observation, Lesson, Alert)
    table = "memory-table"
    batch = 500

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._palaces: dict[int, Palace] = {}

    def reset(self) -> None:
        self._palaces.clear()

    async def handle(self, inputs: Sequence[Input[Event]]) -> Effects:
        effects = Effects()
        touched: dict[tuple[int, bytes], Slot | None] = {}
        for each in inputs:
            if not isinstance(seen := each.value, Observation):
                continue
            palace, offset = self._palace(each.partition), each.offset
            before = palace.slot(seen.room, seen.site, seen.subject)
            if before and before.lesson.revision > offset:
                continue  # Read again after a crash. Its answer was sent before the table was written.
            lessons, alerts = palace.fold(seen)
            effects.outputs += [*(_answer(lesson, seen, offset) for lesson in lessons), *alerts]
            for lesson in lessons:
                if slot := palace.slot(lesson.room, lesson.site, lesson.subject):
                    slot.lesson = replace(slot.lesson, revision=offset)
                touched[each.partition, msgspec.json.encode((lesson.site, lesson.room, lesson.subject))] = (
                    slot
                )
        for (partition, key), slot in touched.items():
            effects.writes.append(Write(partition, key, msgspec.json.encode(slot) if slot else None))
        return effects

    def _palace(self, partition: int) -> Palace:
        if partition not in self._palaces:
            rows = self.state.rows(partition).values()
            self._palaces[partition] = Palace(msgspec.json.decode(row, type=Slot) for row in rows)
        return self._palaces[partition]


def _answer(lesson: Lesson, seen: Observation, offset: int) -> Lesson:
    answer_id = event_id(seen.id, lesson.lesson_id)
    return replace(lesson, id=answer_id, crawl_id=seen.crawl_id, at=seen.at, cause=seen.id, revision=offset)
