"""The one back-off policy for everything that is reached over a network."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from streammerge.errors import ResourceError
from streammerge.runtime.obstacles import Obstacle, Sign

T = TypeVar("T")

FIRST_DELAY = 0.1
LONGEST_DELAY = 5.0
_REMINDER = 60.0

logger = logging.getLogger("streammerge")


class Outage(Exception):
    """A failure that may pass. Its text is logged, so it holds no secret and no record."""

    def __init__(self, reason: object, retry_after: float = 0.0) -> None:
        super().__init__(str(reason).rstrip(".") or type(reason).__name__)
        self.retry_after = retry_after


class Full(Outage):
    """The server is there, but has no room."""


class OutageLog:
    """Shows an outage while it lasts. Logs it when it starts, once a minute, and when it ends."""

    def __init__(self, address: str) -> None:
        self.sign = Sign()
        self._address = address
        self._logged_at: float | None = None

    def failed(self, reason: object) -> None:
        remedy = "Check that it is running and can be reached. It is tried again until it answers."
        if isinstance(reason, Full):
            remedy = "Make room there, or raise its limit. It is tried again until it takes the records."
        self.sign.show(Obstacle("unavailable", f"{self._address} is unavailable ({reason})", remedy))
        now = time.monotonic()
        if self._logged_at is None or now - self._logged_at > _REMINDER:
            self._logged_at = now
            logger.warning("%s is unavailable (%s); trying again", self._address, reason)

    def recovered(self) -> None:
        self.sign.clear()
        if self._logged_at is not None:
            self._logged_at = None
            logger.info("%s is available again", self._address)


def delays() -> Iterator[float]:
    """Doubling waits, jittered so that the clients of a restarted server do not return together."""
    delay = FIRST_DELAY
    while True:
        yield random.uniform(delay / 2, delay)
        delay = min(delay * 2, LONGEST_DELAY)


async def persist(attempt: Callable[[], Awaitable[T]], address: str, patience: float | None = None) -> T:
    """Repeat `attempt` while it raises Outage: for ever, or for `patience` seconds."""
    outages, waits, reason = OutageLog(address), delays(), "no answer"
    limit = asyncio.timeout(patience)
    try:
        async with limit:
            while True:
                try:
                    result = await _keeping_cancellation(attempt)
                except Outage as outage:
                    reason = str(outage)
                    outages.failed(outage)
                    await asyncio.sleep(max(next(waits), outage.retry_after))
                else:
                    outages.recovered()
                    return result
    except TimeoutError:
        if not limit.expired():
            raise
        raise ResourceError(
            f"cannot reach {address} within {patience:g} s: {reason}.",
            "Check the address and that the broker is running, or raise connect_timeout.",
        ) from None
    finally:
        outages.sign.clear()


async def _keeping_cancellation(attempt: Callable[[], Awaitable[T]]) -> T:
    """Clients drop a cancellation that coincides with an answer, as Python 3.11's `wait_for` does."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        return await attempt()
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError
