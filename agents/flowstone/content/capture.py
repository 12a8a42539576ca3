"""A capture as the deriving steps see it. Its body is read, and parsed, once for all of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from turbohtml import Document

from flowstone.content.parse import parse_page
from flowstone.events.base import event_id
from flowstone.events.facts import Asset, Failure, Page
from flowstone.storage.bodies import BodyStore

MAX_REASON = 2000


@dataclass(frozen=True)
class ParsedCapture:
    capture: Page | Asset
    derivation: str
    bodies: BodyStore

    @property
    def is_rendered(self) -> bool:
        return isinstance(self.capture, Page) and self.capture.is_rendered

    @property
    def charset(self) -> str | None:
        return "utf-8" if self.is_rendered else self.capture.charset

    @property
    def sha256(self) -> str:
        capture = self.capture
        rendered = capture.rendered_sha256 if isinstance(capture, Page) and capture.is_rendered else None
        return rendered or capture.sha256

    @cached_property
    def body(self) -> bytes:
        return self.bodies.get(self.sha256)

    @cached_property
    def document(self) -> Document:
        return parse_page(self.body, self.charset, self.capture.media_type)

    def envelope(self, *name: object) -> dict[str, Any]:
        """The fields that every derived event has. `name` tells it from the capture's others."""
        capture = self.capture
        unique = event_id(self.derivation, capture.id, *name)
        shared = {"crawl_id": capture.crawl_id, "at": capture.at, "round": capture.round}
        return {"id": unique, "derivation": self.derivation, **shared}

    def failure(self, stage: str, reason: str, *name: object, curable: bool = False) -> Failure:
        return Failure(
            **self.envelope("failure", stage, *name),
            url=self.capture.url,
            stage=stage,
            reason=reason[:MAX_REASON],
            referrer=self.capture.referrer,
            use=self.capture.use if isinstance(self.capture, Asset) else "page",
            curable=curable and stage == "sanitize",  # so that a page counts once
        )
