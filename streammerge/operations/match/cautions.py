"""What a match notices in its records that may make its totals or its open items mislead."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from streammerge.kernel.binding import Mask
from streammerge.operations.match.facts import FactKeyer, facts_of
from streammerge.operations.sides.near_misses import KeyWatch
from streammerge.operations.step import Step
from streammerge.records.batch import Batch
from streammerge.records.keys.matching import MatchKeyer
from streammerge.records.schema.notations import CURRENCIES
from streammerge.report.findings import counted, in_a_row

log = logging.getLogger("streammerge")


class Cautions:
    def __init__(self, step: Step[Any, Any], keyers: Sequence[FactKeyer]) -> None:
        self._names, self._amounts = [schema.name for schema in step.schemas], [each.amount for each in keyers]
        self._without_amount, self._currencies = [0, 0], set[str]()
        self._watches = [
            KeyWatch(step, [each.plain for each in both if isinstance(each, MatchKeyer)], f"pass {number}")
            for number, both in enumerate(zip(*(each.keyers for each in keyers), strict=True), 1)
        ]

    def see(self, side: int, batch: Batch) -> None:
        """Each record once."""
        if keyer := self._amounts[side]:
            self._without_amount[side] += int(np.count_nonzero(facts_of(batch.keys).scale < 0))
            if keyer.bound[0].own_type().spelling.format:  # no other type reads a currency's sign
                cells = keyer.bound[0].column(batch.rows).cells().buffer().tobytes()
                self._currencies.update(sign for sign in CURRENCIES if sign.encode() in cells)

    def see_left(self, index: int, side: int, batch: Batch, are_free: Mask) -> None:
        """Records that the pass with this index has done with."""
        self._watches[index].see(side, batch, np.flatnonzero(are_free))

    async def tell(self) -> None:
        for watch in self._watches:
            await watch.end()
        for note in self.notes:
            log.warning("%s", note)

    @property
    def notes(self) -> list[str]:
        notes = [
            f"{name} has {counted(count, 'record', 'records')} without an amount, which no total includes."
            for name, count in zip(self._names, self._without_amount, strict=True)
            if count
        ]
        if len(signs := sorted(self._currencies)) > 1:
            notes.append(f"{in_a_row(signs)} stand among the amounts, and were compared and added as one currency.")
        return notes
