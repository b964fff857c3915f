"""One side of a time join: its input, how far its time has come, and the records of it that are held."""

import math
import zlib
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from streammerge.errors import UsageError
from streammerge.kernel.binding import Ints, Mask
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.join.time.index import Entries, Index, Segment, closed_below, with_few_segments
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.matching import TwoKeys
from streammerge.records.keys.time_keys import NO_TIME, NO_TIMES, are_void, keys_of, times_of
from streammerge.runtime.channel import Channel
from streammerge.runtime.store import Piece, Store

_VOID = b"\x00"
_NO_KEY = b"\xff"  # no new record has it, and only new records look for partners


class Side:
    def __init__(self, input: StepInput, channel: Channel, time_keying: str) -> None:
        """`time_keying` is the end of the intake's `keying`, which says how times are read."""
        self.input, self.channel, self._time_keying = input, channel, time_keying
        self.store = self.new_store()
        self.index: Index = []
        self.highest: float = -math.inf  # of the times that it has given
        self.closed: float = -math.inf  # its records that are earlier than this can pair no more
        self.last_gone: float = -math.inf  # the latest time among those
        self._paired = np.zeros(0, np.bool_)  # by serial number, from `_base` on
        self._base = 0
        self._saved_marks: bytes | None = None
        self._saved_from = 0

    def new_store(self) -> Store:
        run = self.input.run
        return Store(run, run.budget.sort_memory // 2)

    def __len__(self) -> int:
        return sum(map(len, self.index))

    def entries_of(self, batch: Batch) -> Entries:
        """As they will be when it has been added."""
        return Entries(times_of(batch), np.arange(self.store.end, self.store.end + len(batch)))

    def add(self, batch: Batch) -> None:
        self.store.add(batch)
        if batch and len(self._paired) < self.store.end - self._base:
            first = self.store.pieces[0].first
            kept = self._paired[first - self._base :]
            self._paired, self._base = (
                np.append(kept, np.zeros(2 * (self.store.end - first) - len(kept), np.bool_)),
                first,
            )
        self._saved_marks = None

    def are_paired(self, serials: Ints) -> Mask:
        """A record that is yet to be added is not."""
        places, found = serials - self._base, np.zeros(len(serials), np.bool_)
        known = places < len(self._paired)
        found[known] = self._paired[places[known]]
        return found

    def mark(self, serials: Ints) -> None:
        self._paired[serials - self._base], self._saved_marks = True, None

    def take_back(self, records: Batch, are_paired: Mask) -> None:
        """Some that it had put aside."""
        if records:
            serials = self.entries_of(records).serials
            self.add(records)
            self.mark(serials[are_paired])
            self.index = with_few_segments([*self.index, *segments_of(self.store.pieces[-1])])

    def replace_store(self, store: Store, index: Index, paired: Mask) -> None:
        """`store` has numbers of its own, from 0 on."""
        self.store.drop(lambda piece: True)
        self.store, self.index, self._paired, self._base, self._saved_marks = store, index, paired, 0, None

    async def tidy(self) -> None:
        """Let go of the pieces whose records are all closed."""
        run = self.input.run
        lowest = min(
            (int(each.entries.serials[each.closed :].min()) for each in self.index[:1]), default=self.store.end
        )
        self.store.drop(lambda piece: piece.stop <= lowest)
        await self.store.tidy()
        self.index = await run.compute(lambda: with_few_segments(self.index), 16 * len(self) * (len(self.index) > 6))

    def snapshot(self) -> dict[str, Any]:
        first = self.store.pieces[0].first if self.store.pieces else self.store.end
        if self._saved_marks is None or self._saved_from != first:
            marks = self._paired[first - self._base : self.store.end - self._base]
            self._saved_marks, self._saved_from = zlib.compress(np.packbits(marks).tobytes(), 1), first
        times = [str(time) for time in (self.highest, self.closed, self.last_gone)]
        return {"store": self.store.snapshot(), "paired": self._saved_marks, "times": times}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.store.restore(saved["store"])
        self.highest, self.closed, self.last_gone = (float(t) if "inf" in t else int(t) for t in saved["times"])
        if self.input.rekeys:
            self.store.rekey(lambda _, batch: self.keys_anew(batch))
        if self.input.rekeys and not self.input.scope.saved("intake")["keying"].endswith(self._time_keying):
            # The marks may be in another unit or zone. The records that they had closed are void by now.
            latest = (int(each.entries.times[-1]) for piece in self.store.pieces for each in segments_of(piece))
            self.highest, self.closed, self.last_gone = max(latest, default=-math.inf), -math.inf, -math.inf
        self._base = self.store.pieces[0].first if self.store.pieces else self.store.end
        bits = np.frombuffer(zlib.decompress(saved["paired"]), np.uint8)
        self._paired = np.unpackbits(bits, count=self.store.end - self._base).view(np.bool_)
        for piece in self.store.pieces:
            self.index = with_few_segments([*self.index, *closed_below(segments_of(piece), self.closed)[0]])

    def keys_anew(self, batch: Batch) -> TwoKeys:
        """What could pair no more becomes void. A record that now has no key is held, and finds no partner."""
        assert self.input.intake.keyer
        keys, misfits = self.input.intake.keyer.keys(batch.rows)
        new = batch.with_keys(keys)
        is_done = are_void(keys_of(batch)) | (times_of(batch) < self.closed)
        for index in np.flatnonzero(~is_done & (times_of(new) <= NO_TIME)).tolist():
            if times_of(new)[index] in NO_TIMES:
                raise UsageError(
                    f"{batch.place(index)}: the join holds this record, and its time does not fit the new type.",
                    "Undo the change until that record has gone out, or give the job a new state.",
                )
        is_lone = are_void(keys_of(new)).copy()
        is_lone[[index for index, *_ in misfits]] = True
        matching = cast(ArrayKeys, keys_of(new)).widened().patched(is_lone, _NO_KEY).patched(is_done, _VOID)
        return TwoKeys(cast(TwoKeys, keys).ordering, ArrayKeys(matching))


def segments_of(piece: Piece) -> Index:
    batch = piece.read()
    segment = Segment.of(keys_of(batch), Entries(times_of(batch), np.arange(piece.first, piece.stop)))
    return [segment] if segment else []
