"""The join of two streams that are in key order."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.join.pairs import Pairing, Pairs, uncovered
from streammerge.operations.sides.ties import matching, refuse_rekeying
from streammerge.records.batch import Batch
from streammerge.records.keys.matching import finder
from streammerge.runtime.channel import Channel
from streammerge.runtime.pile import Pile
from streammerge.runtime.run import Run
from streammerge.structs import dataclass

_BLOCKS_HELD = 4
_NONE = np.empty(0, np.int64)


@dataclass
class Side:
    """A channel, and the records taken from it to see where their key ends."""

    input: StepInput
    channel: Channel
    held: Batch | None = None

    def snapshot(self) -> Batch | None:
        return self.held

    def restore(self, saved: Batch | None) -> None:
        self.held = (held := self.input.restored(saved)) and matching(held)

    async def view(self) -> Batch | None:
        head = await self.channel.peek()
        return Batch.concat([self.held, head]) if self.held and head else self.held or head

    def is_all(self, view: Batch) -> bool:
        return self.channel.all_shown(len(view) - len(self.held or ()))

    def drop(self, count: int) -> None:
        self.channel.drop(max(count - len(self.held or ()), 0))
        self.held = (self.held and self.held.slice(min(count, len(self.held)))) or None

    def hold(self, view: Batch) -> None:
        self.drop(len(view))
        self.held = view.compact()

    async def front(self, key: Any) -> Batch | None:
        """More of the records with `key`, which is the lowest. They are not taken."""
        view = self.held or await self.channel.peek()
        return (view and view.slice(0, view.keys.count_below(key, inclusive=True))) or None


class SortedJoin:
    """Pair the records of two inputs by key.

    Emits   a key's records once both inputs have passed it or ended.
    Ends    when both have ended.
    Holds   the last key's records, or if they are many, B's on disk.
    """

    def __init__(self, a: Side, b: Side, pairing: Pairing, run: Run) -> None:
        self._a, self._b, self._pairing, self._run = a, b, pairing, run
        self._stretch: list[Batch | None] = []  # A's and B's records whose pairs are going out
        # While one key is too large for that, B's records of it are piled up, and A's stream past the pile:
        self._key: Batch | None = None  # a record that has it
        self._pile = Pile(run, run.budget.memory // 8)
        self._passing: Batch | None = None  # of A
        self._piece = 0  # of the pile, which the first of those is at

    async def join(self) -> None:
        a, b = self._a, self._b
        if self._stretch:
            await self._emit_stretch(self._pair(*self._stretch)[0])
        await self._join_large_key()
        while True:
            in_a, in_b = await a.view(), await b.view()
            unfinished = [(side, view) for side, view in ((a, in_a), (b, in_b)) if view and not side.is_all(view)]
            if not unfinished:
                return await self._join_stretch(in_a, in_b)
            side, view = min(unfinished, key=lambda pair: pair[1].keys.at(-1))
            bound = view.keys.at(-1)
            in_a, in_b = (each and each.slice(0, each.keys.count_below(bound)) for each in (in_a, in_b))
            if in_a or in_b:
                await self._join_stretch(in_a, in_b)
            elif view.nbytes <= _BLOCKS_HELD * self._run.budget.block:
                side.hold(view)
            else:
                self._key = view.record(0)
                await self._join_large_key()

    def _pair(self, in_a: Batch | None, in_b: Batch | None) -> tuple[Pairs, Ints, Ints]:
        """The pairs, and each side's records that have no partner."""
        starts = stops = np.zeros(len(in_a or ()), np.int64)
        if in_a and in_b:
            starts, stops = finder(in_b.keys)(in_a.keys)
        lone_b = uncovered(starts, stops, len(in_b or ()))
        return self._pairing.choose(starts, stops, lone_b), np.flatnonzero(starts == stops), lone_b

    async def _join_stretch(self, in_a: Batch | None, in_b: Batch | None) -> None:
        work = in_a.keys.work * 8 if in_a else 0
        pairs, lone_a, lone_b = await self._run.compute(partial(self._pair, in_a, in_b), work)
        self._a.drop(len(in_a or ()))
        self._b.drop(len(in_b or ()))
        self._pairing.count_unpaired("a", in_a, lone_a)
        self._pairing.count_unpaired("b", in_b, lone_b)
        self._stretch = [in_a or None, in_b or None]
        await self._emit_stretch(pairs)

    async def _emit_stretch(self, pairs: Pairs) -> None:
        await self._pairing.emit(self._stretch[0], self._stretch[1], pairs)
        self._stretch = []

    async def _join_large_key(self) -> None:
        if not self._key:
            return
        a, b, pile, key = self._a, self._b, self._pile, self._key.keys.at(0)
        has_a = bool(pile) or await a.front(key) is not None
        while piece := await b.front(key):
            if not has_a:
                await self._join_stretch(None, piece)
                continue
            b.drop(len(piece))
            self._pairing.count_unpaired("b", piece, _NONE)
            if not (pile and self._pairing.how in ("semi", "anti")):
                await pile.add(piece)
        await pile.compact()
        await self._pass_pile()
        while piece := await a.front(key):
            if not pile:
                await self._join_stretch(piece, None)
                continue
            a.drop(len(piece))
            self._pairing.count_unpaired("a", piece, _NONE)
            self._passing = piece
            await self._pass_pile()
        pile.clear()
        self._key = None

    async def _pass_pile(self) -> None:
        """Pair A's records with the whole pile. If that has several pieces, they go one at a time, to stay in order."""
        pairing = self._pairing
        while passing := self._passing:
            some = passing if len(self._pile) == 1 else passing.slice(0, 1)
            while self._piece < len(self._pile):
                b = await self._pile.read(self._piece)
                await pairing.emit(some, b, pairing.choose(np.zeros(len(some), np.int64), np.full(len(some), len(b))))
                self._piece += 1
            self._passing, self._piece = passing.slice(len(some)) or None, 0

    def snapshot(self) -> dict[str, Any]:
        large = {"key": self._key, "pile": self._pile.snapshot(), "passing": self._passing, "piece": self._piece}
        return {"stretch": list(self._stretch), "emitted": self._pairing.emitted, **large}

    def restore(self, saved: Mapping[str, Any]) -> None:
        for side in (self._a, self._b):
            refuse_rekeying(side.input, saved["pile"])
        self._stretch, self._pairing.emitted = saved["stretch"], saved["emitted"]
        self._key = saved["key"] if saved["pile"] else None
        self._passing, self._piece = saved["passing"], saved["piece"]
        self._pile.restore(saved["pile"])
