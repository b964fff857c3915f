"""Watching a lookup's B while A streams past it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, cast

from streammerge.describing.input import InputNode
from streammerge.errors import Error, shown
from streammerge.messages import say
from streammerge.plan.nodes import Node
from streammerge.runtime.environment import Environment
from streammerge.runtime.obstacles import Obstacle, Sign
from streammerge.runtime.threads import in_thread

log = logging.getLogger("streammerge")
_LOOK = 1.0  # seconds between looks at a B that is not refreshed
Load = Callable[[], Awaitable[Callable[[], None]]]  # reads B, and gives what puts that in the place of the old
_SETTLED = 1.0  # how long a changed B must stay as it is, since it may be half written


class Watch:
    def __init__(self, env: Environment, b: Node, name: str) -> None:
        self._env, self._inputs, self._name = env, cast(list[InputNode], b.leaves()), shown(name, 400)
        self._sign = Sign(env.notices)
        self._loaded, self._began = self._version(), asyncio.get_running_loop().time()
        self._failure: object = None  # the last that was logged

    def _version(self) -> list[Any]:
        """Something that changes when B does. It has a None if that cannot be told."""
        return [input.version(self._env) for input in self._inputs]

    async def report_change(self) -> None:
        while await in_thread(self._version) == self._loaded:
            await asyncio.sleep(_LOOK)
        reason, remedy = (
            f"{self._name} has changed, and the lookup goes on with it as it was",
            say("Restart, or add {--refresh}."),
        )
        log.warning("%s. %s", reason, remedy)
        self._sign.show(Obstacle("stale", reason, remedy, logged=False))

    async def refresh(self, every: float, load: Load) -> None:
        while True:
            await asyncio.sleep(every)
            await self.catch_up(every, load)

    async def catch_up(self, every: float, load: Load) -> None:
        """Load B anew if it has changed, and a refresh is due."""
        if asyncio.get_running_loop().time() < self._began + every:
            return
        if (version := await in_thread(self._version)) == self._loaded and None not in version:
            self._sign.clear()
            return
        await asyncio.sleep(min(_SETTLED, every))
        try:
            adopt = await load()
        except Error as error:
            reason = f"{self._name} cannot be read anew, so the lookup goes on with it as it was"
            if self._failure != (version, str(error)):
                self._failure = version, str(error)
                log.warning("%s: %s", reason, error)
            self._sign.show(Obstacle("stale", reason, "The log says why. Correct it.", logged=False))
            return
        if await in_thread(self._version) == version:
            adopt()
            self._loaded, self._failure = version, None
            self._sign.clear()
            log.info("%s has been loaded anew.", self._name)
