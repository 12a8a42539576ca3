"""Carries out a rule's `actions` in a tab, as a reader would."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from playwright import async_api as playwright

from flowstone.render.results import TooSlow, Unreadable
from flowstone.urls.requests import STOPPED

if TYPE_CHECKING:
    from flowstone.extract.rules.rule import Action

MAX_SECONDS = 600  # for all repeats on one page
MAX_IDLE = 2  # repeats in a row that change nothing, which is their end
MAX_QUOTE = 100

_DEAD = ":disabled, [aria-disabled=true]"
_CONTENT = "() => [document.body.innerText, document.images.length, document.links.length].join()"
_TO_THE_END = """(box) => {
  box.scrollIntoView({ block: "end", behavior: "instant" });
  box.scrollTo({ top: box.scrollHeight, behavior: "instant" });
  return new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
}"""


class Actor:
    """`settle` waits for what an action set off, and is False if the tab has left for another page."""

    def __init__(
        self,
        page: playwright.Page,
        settle: Callable[[], Awaitable[bool]],
        is_alive: Callable[[float], None],
        seconds: float,
        delay: float,
    ) -> None:
        self._page, self._settle, self._is_alive = page, settle, is_alive
        self._seconds, self._delay = seconds, delay
        self._deadline = time.monotonic() + MAX_SECONDS

    async def run(self, actions: "Sequence[Action]") -> str | None:
        """Says why one was cut short, if it was. Raises Unreadable for one that cannot be done."""
        cut = None
        for number, action in enumerate(actions, 1):
            name = f"action {number} ({action.verb} {str(action.target or '')[:MAX_QUOTE]}".rstrip() + ")"
            try:
                ending = await self._repeat(action)
            except playwright.TimeoutError:
                raise TooSlow(f"{name}: it was not ready within {self._seconds:g} s") from None
            except playwright.Error as error:
                raise Unreadable(f"{name}: {error.message.splitlines()[0][: 2 * MAX_QUOTE]}") from None
            except Unreadable as error:
                raise type(error)(f"{name}: {error}") from None
            if ending == "left":
                break
            cut = cut or (ending and f"{STOPPED}{name} had no end after {ending}")
        return cut

    async def _repeat(self, action: "Action") -> str | None:
        """Gives "left", or the limit that it met."""
        idle, before = 0, await self._page.evaluate(_CONTENT)
        for done in range(action.times + 1):
            if idle >= MAX_IDLE or ((done or action.is_open) and await self._is_gone(action)):
                return None
            if done == action.times:
                return f"{done:,} times" if action.is_open else None
            if done and time.monotonic() > self._deadline:
                return f"{MAX_SECONDS // 60} minutes"
            pause = action.seconds or (self._delay if action.verb != "wait" else 0)
            self._is_alive(pause + 3 * self._seconds)
            await asyncio.sleep(pause)
            await self._once(action)
            if not await self._settle():
                if action.times > 1:
                    raise Unreadable('it leads to another page. Use "follow" or "next" for that')
                return "left"
            now = await self._page.evaluate(_CONTENT)
            idle, before = (idle + 1) * (now == before), now
        return None

    async def _is_gone(self, action: "Action") -> bool:
        alive = self._matches(action).and_(self._page.locator(f":not({_DEAD})"))
        return action.target is not None and not await alive.count()

    async def _once(self, action: "Action") -> None:
        target, patience = self._matches(action).first, self._seconds * 1000
        match action.verb:
            case "click":
                await target.click(timeout=patience, no_wait_after=True)
            case "fill":
                await target.fill(action.value, timeout=patience)
            case "select":
                await target.select_option(action.value, timeout=patience)
            case "scroll":
                await target.evaluate(_TO_THE_END, timeout=patience)
            case "wait" if action.target:
                await target.wait_for(timeout=patience)

    def _matches(self, action: "Action") -> playwright.Locator:
        if (target := action.target) is None:
            return self._page.locator(":root")
        if target.kind == "text":
            return self._page.get_by_text(target.expression).filter(visible=True)
        return self._page.locator(f"{target.kind}={target.expression}").filter(visible=True)
