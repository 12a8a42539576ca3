"""One robots.txt, as it applies to us."""

import math
import re

from protego import Protego

OWN_NAME = "flowstone"


class Robots:
    def __init__(self, text: str, user_agent: str | None) -> None:
        text = text.removeprefix("\ufeff").replace("\r", "\n")
        self._rules = Protego.parse(text)
        # Protego would apply the group "flow" to "flowstone", so we name a group only if it is ours.
        groups = {name.lower() for name in re.findall(r"(?im)^\s*user-agent\s*:\s*([\w-]+)", text)}
        names = re.findall(r"(?:^|compatible; *)([\w-]+)", (user_agent or "").lower())
        self._name = next((name for name in (*reversed(names), OWN_NAME) if name in groups), "*")
        delay = float(self._rules.crawl_delay(self._name) or 0)
        self.delay = delay if math.isfinite(delay) else 0
        self.sitemaps: tuple[str, ...] = tuple(self._rules.sitemaps)

    def allows(self, url: str) -> bool:
        return bool(self._rules.can_fetch(url, self._name))
