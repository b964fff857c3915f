"""The sorted merge.

The bound is the smallest last key among the inputs that have more to come. Everything up to it is
released, laid end to end in input order and sorted stably. Inputs after the bounding one release only
keys strictly below it, which sends ties to the earlier input wherever the batches are cut.
"""

from bisect import bisect_right, insort
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, cast

from streammerge.operations.merge.duplicates import Distinct, resume_distinct
from streammerge.operations.merge.late import Lateness
from streammerge.operations.merge.logs import Logs
from streammerge.records.batch import Batch
from streammerge.records.keys.keyer import Keyer
from streammerge.records.keys.keys import Keys
from streammerge.records.origin import BadRecord
from streammerge.runtime.channel import Channel
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.run import Run
from streammerge.runtime.watermark import Watermark, Watermarks
from streammerge.structs import dataclass


@dataclass
class OrderFilter:
    """Applies the policies for late records and for repeated keys to the output of a sorted merge."""

    keyer: Keyer
    rejects: Rejects
    distinct: Distinct | None = None
    lateness: Lateness | None = None  # if records can come out of order
    logs: Logs | None = None
    highest: Batch | None = None  # the record with the highest key so far
    ends: bool = True  # else more inputs may come after these have ended
    rekeys: bool = False  # the key's type has been corrected since the last checkpoint
    overdue: Batch | None = None  # held under a policy for repeats that has been changed since

    def __call__(self, batch: Batch) -> tuple[list[Batch], list[BadRecord]]:
        batch = self.logs.rejoined(batch) if self.logs else batch
        late = self._late(batch)
        bad: list[BadRecord] = []
        if late and self.lateness:
            bad = self.lateness.refusals(batch, late, lambda i: f"{self.keyer.name} {self.keyer.show(batch.rows, i)}")
        if bad:
            batch, late = batch.without(late), []
        if not self.distinct:
            return [batch], bad
        # A late record takes no part in a run of equal keys.
        late = sorted({*late, *self.logs.out_of_place(batch, self.keyer)}) if self.logs else late
        pieces = []
        for start, stop in zip([-1, *late], [*late, len(batch)], strict=True):
            kept, repeats = self.distinct(batch.slice(start + 1, stop))
            pieces += [kept, batch.slice(stop, stop + 1)]
            bad += repeats
        return pieces, bad

    def snapshot(self) -> dict[str, Any]:
        return {"highest": self.highest, "distinct": self.distinct and self.distinct.snapshot()}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.highest = self._rekeyed(saved["highest"], False)
        self.overdue = resume_distinct(self.distinct, saved["distinct"], self._rekeyed)

    def _rekeyed(self, batch: Batch | None, pending: bool) -> Batch | None:
        if not (batch and self.rekeys):
            return batch
        keys, misfits = self.keyer.keys(batch.rows)
        return batch.with_keys(keys).without([] if pending else [index for index, *_ in misfits]) or None

    def _late(self, batch: Batch) -> list[int]:
        if not self.lateness:
            self.highest = batch.record(len(batch) - 1)
            return []
        whole = Batch.concat([self.highest, batch]) if self.highest else batch
        self.highest = whole.record(int(whole.keys.highest_so_far()[-1]))
        return [index - len(whole) + len(batch) for index in whole.keys.behind()]


async def merge_sorted(
    inputs: Sequence[Channel],
    output: Channel,
    run: Run,
    checks: OrderFilter | None = None,
    idle_timeout: float | None = None,
) -> None:
    """Merge inputs that are each in key order. `inputs` may grow.

    Emits   when every input has records, has ended or is idle; a late record at once.
    Ends    when every input has ended.
    Holds   nothing but what `checks` remembers.
    """

    def keys_of(mark: Watermark) -> Keys:
        return mark.keys if is_lenient else cast(Batch, mark.head).keys

    is_lenient, watermarks, parked = bool(checks and checks.lateness), Watermarks(idle_timeout), _Parked()
    while (open_inputs := [c for c in inputs if not (c in parked.marks or c.done)]) or parked.marks:
        known = set(inputs)
        if not is_lenient:  # no input can be idle, so each is just waited for
            for channel in open_inputs:
                await channel.peek()
        marks = await watermarks.look(open_inputs)
        if not known.issuperset(inputs):  # one has been added meanwhile
            continue
        ready = {mark.channel: mark for mark in marks if mark.head}
        keys = {channel: keys_of(mark) for channel, mark in ready.items()}
        if any(mark.patience for mark in marks):
            counts = _below(keys, checks.highest if checks else None)
        else:
            reach = [_reach(keys) if keys else parked.lowest] if parked.marks else []
            if woken := reach and parked.up_to(reach[0]):
                ready |= woken
                keys = {channel: keys_of(ready[channel]) for channel in inputs if channel in ready}
            counts = _releasable(keys, reach)
            parked.add([ready[channel] for channel, count in counts.items() if not count])
        if any(counts.values()):
            parts = {c: cast(Batch, ready[c].head).slice(0, count) for c, count in counts.items() if count}
            await _emit(parts, keys, output, run, checks)
        elif any(mark.is_empty for mark in marks):
            await watermarks.wait(marks, stalling=bool(ready or parked.marks))
    if checks and checks.ends and checks.distinct and (last := checks.distinct.rest()):
        await output.put(last)


class _Parked:
    """The inputs whose first key is past the bound. Of many files that follow each other, nearly all are."""

    def __init__(self) -> None:
        self.marks: dict[Channel, Watermark] = {}
        self._by_key: list[tuple[Any, Channel]] = []

    @property
    def lowest(self) -> Any:
        return self._by_key[0][0]

    def add(self, marks: Sequence[Watermark]) -> None:
        for mark in marks:
            self.marks[mark.channel] = mark
            insort(self._by_key, (mark.keys.at(0), mark.channel), key=itemgetter(0))

    def up_to(self, key: Any) -> dict[Channel, Watermark]:
        """Take out those that begin at or below this key."""
        count = bisect_right(self._by_key, key, key=itemgetter(0))
        due, self._by_key[:count] = self._by_key[:count], []
        return {channel: self.marks.pop(channel) for _, channel in due}


def _reach(keys: Mapping[Channel, Keys]) -> Any:
    """The highest key that these inputs could release, were they the only ones."""
    lasts = [own.at(-1) for channel, own in keys.items() if not channel.all_shown(len(own))]
    return min(lasts) if lasts else max(own.at(-1) for own in keys.values())


def _releasable(keys: Mapping[Channel, Keys], limits: Sequence[Any]) -> dict[Channel, int]:
    """Nothing above a limit is."""
    bounds = [(own.at(-1), index) for index, (c, own) in enumerate(keys.items()) if not c.all_shown(len(own))]
    bounds += [(limit, len(keys)) for limit in limits]
    if not bounds:
        return {channel: len(own) for channel, own in keys.items()}
    bound, owner = min(bounds, key=itemgetter(0))
    return {c: own.count_below(bound, inclusive=index <= owner) for index, (c, own) in enumerate(keys.items())}


def _below(keys: Mapping[Channel, Keys], highest: Batch | None) -> dict[Channel, int]:
    return {channel: own.count_below(highest.keys.at(0)) for channel, own in keys.items()} if highest else {}


async def _emit(
    parts: Mapping[Channel, Batch], keys: Mapping[Channel, Keys], output: Channel, run: Run, checks: OrderFilter | None
) -> None:
    merged = Batch.concat(list(parts.values()))
    if len(parts) > 1:
        by = merged.keys
        if checks and checks.lateness:
            by = by.joined([keys[channel].slice(0, len(part)) for channel, part in parts.items()])
        merged = merged.take(await run.compute(by.order, by.work))
    for channel, part in parts.items():
        channel.drop(len(part))
    await (checks.rejects.emit(output, *checks(merged)) if checks else output.put(merged))
