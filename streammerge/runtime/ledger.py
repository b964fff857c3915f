"""What the parts of a run would need to go on after a crash.

A part registers a function that gives its state as JSON values, among which there may be batches. A
snapshot calls them all at one instant. That is sound because an operator does not await between
taking records and either putting them out or keeping them in its state; one that must, says `in_hand`.
"""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


class Ledger:
    def __init__(
        self, saved: Mapping[str, Any] | None = None, *, active: bool = False, load: Callable[[Any], Any] = lambda x: x
    ) -> None:
        """`load` makes the batches in a saved part anew."""
        self.active = active  # snapshots will be taken
        self.resumable = active  # an input that is started now keeps its position here
        self.saved = dict(saved or {})
        self.changes = 0  # of state that no count of records shows
        self._load = load
        self._parts: dict[str, Callable[[], Any]] = {}
        self._in_hand = 0
        self._requests: list[Callable[[], None]] = []

    def keep(self, name: str, state: Callable[[], Any]) -> Any:
        """Register a part, and give what the last checkpoint has for it."""
        if self.active:
            self._parts[name] = state
        return self._load(self.saved.pop(name, None))

    def forget(self, *names: str) -> None:
        self.changes += 1
        for name in names:
            self._parts.pop(name, None)
            self.saved.pop(name, None)

    @contextmanager
    def in_hand(self) -> Iterator[None]:
        self._in_hand += 1
        yield  # after an error, no snapshot is sound again
        self._in_hand -= 1
        while self._requests and not self._in_hand:
            self._requests.pop()()

    def state(self) -> dict[str, Any]:
        """What was saved for a part that has not started yet is carried over."""
        return self.saved | {name: state() for name, state in self._parts.items()}

    async def at_rest(self, look: Callable[[], T]) -> T:
        """Call `look` at the first instant at which no operator has records in hand."""
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def call() -> None:
            if not result.done():
                result.set_result(look())

        self._requests.append(call) if self._in_hand else call()
        return await result
