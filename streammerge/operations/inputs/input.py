"""One input of a step while it runs: the stage that takes its records in."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from streammerge.operations.inputs.intake import Intake
from streammerge.operations.inputs.turns import Turns
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.runtime.feed import Feed, hear_from
from streammerge.runtime.nodes import NodeContext
from streammerge.runtime.state import Scope
from streammerge.structs import cached_property


class StepInput:
    """What lies between a feed and the operator that reads it.

    A step makes it, lets the operators restore what they hold of it, and then starts it.
    """

    def __init__(
        self, context: NodeContext, feed: Feed, scope: Scope, intake: Intake, keying: str, *, staged: bool
    ) -> None:
        """`keying` differs between runs if their keys would. Unless it is `staged`, the operator reads the feed."""
        self.feed, self.scope, self.intake = feed, scope, intake
        self.run, self._context, self._keying = context.run, context, keying
        self.channel = self.run.channel_after(feed.channel) if staged else feed.channel  # what the operator reads
        self._memory: Any = None  # the intake's, when it last handed records over

    def drain(self) -> None:
        """If its writer must not be kept waiting, let it spill whenever it is full before its turn."""
        if self.feed.channel.live and self.feed.channel.overflow:
            self.run.let_spill(self.feed.channel, lambda: not self.channel.visited)

    def start(self, turns: Turns | None = None) -> None:
        """If its feed is deferred, that waits for one of the step's `turns`."""
        if self.channel is self.feed.channel:
            return self.feed.begin_reading()
        self.scope.keep("intake", self)
        self._memory = self.intake.snapshot() if self.scope else None
        self.run.spawn(self._take_in_turn(turns or Turns(1)) if self.feed.deferred else self._take_in(), self.channel)
        return None

    async def _take_in_turn(self, turns: Turns) -> None:
        async with turns.of(self.channel):
            self.feed.begin_reading()
            await self._take_in()
            self.channel.end()

    async def _take_in(self) -> None:
        """Apply the intake to each batch.

        Emits   every good record, up to the first that can be neither passed on nor rejected.
        Holds   nothing: records stay in the feed's channel until they are in the operator's.
        """
        rejects, input, intake = self._context.rejects, self.feed.channel, self.intake
        await hear_from(self.run, [self.feed], patience=0)
        while raw := await input.peek():
            size = 0 if isinstance(raw.rows, ObjectRows) else raw.nbytes // 16
            batch, bad = await self.run.compute(partial(self._taken_in, raw), size)
            rejected, error = rejects.add(list(bad.values()))
            count = list(bad)[rejected] if error else len(raw)
            input.drop(count)
            self.channel.push(batch.slice(0, count).without(list(bad)[:rejected]))
            if intake.behind:
                self._context.counts.events["late"] += intake.behind
                intake.behind = 0
            if self.scope and not error:
                self._memory = intake.snapshot()
            del raw, batch
            if bad:
                await rejects.flush()
            if error:
                raise error
            await self.channel.room()

    def _taken_in(self, raw: Batch) -> tuple[Batch, dict[int, BadRecord]]:
        return self.intake(raw.with_rows(raw.rows.defragmented()))

    def unconsumed(self) -> Iterable[Batch]:
        if self.channel is not self.feed.channel:
            yield from self.channel.remaining()
        for batch in self.feed.unconsumed():
            yield batch if isinstance(batch.rows, ObjectRows) else self.intake.shaped(batch)

    # Records are saved with their keys. If the key's type has been corrected since, they are keyed anew.

    def snapshot(self) -> dict[str, Any]:
        return {"keying": self._keying, "memory": self._memory, "queue": self.channel.snapshot()}

    def restore(self, saved: Mapping[str, Any]) -> None:
        rekeys = saved["keying"] != self._keying
        self.channel.restore([self._judged(batch) if rekeys else batch for batch in saved["queue"]])
        self.intake.restore(saved["memory"], rekeys=rekeys)

    @cached_property
    def rekeys(self) -> bool:
        """Asked by the operators that hold this input's records, which restore theirs before it starts."""
        saved = self.scope.saved("intake")
        return saved is not None and saved["keying"] != self._keying

    def restored(self, batch: Batch | None) -> Batch | None:
        """Saved records that have yet to go out, oldest first. Under a new key they are judged as new ones are."""
        return (self._judged(batch) if batch and self.rekeys else batch) or None

    def remembered(self, batch: Batch | None) -> Batch | None:
        """Saved records that only mark how far the keys had come. One that does not fit a new key is forgotten."""
        return self.intake.remembered(batch) if self.rekeys else batch

    def _judged(self, batch: Batch) -> Batch:
        batch, bad = self.intake.rekeyed(batch)
        if error := self._context.rejects.add(list(bad.values()))[1]:
            raise error
        return batch.without(list(bad))
