"""The records that a match puts out, and their count in the proof."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streammerge.expressions import exact
from streammerge.expressions.exact import Exact
from streammerge.expressions.values import take
from streammerge.kernel.arrays import spelt_numbers
from streammerge.kernel.binding import Ints, Mask
from streammerge.kernel.texts import Texts
from streammerge.operations.columns.assembly import ABSENT
from streammerge.operations.match.binding import BoundMatch
from streammerge.operations.match.blocks import Part
from streammerge.operations.match.facts import NO_DOUBT, Facts, facts_of
from streammerge.operations.match.options import AMBIGUOUS, DIFFERS, FLAGS, MATCHED, ONLY_A, ONLY_B, MatchOptions
from streammerge.operations.match.pairing import Matches
from streammerge.operations.match.proof import Line, Proof
from streammerge.operations.match.report import WITHIN_TOLERANCE
from streammerge.operations.sides.listing import Lister
from streammerge.operations.sort.sorter import Sorter, drained
from streammerge.records.batch import Batch, beside
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.entries import KeysWithState, state_in
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.column import Column
from streammerge.runtime.channel import Channel
from streammerge.runtime.pile import Pile
from streammerge.runtime.run import Run
from streammerge.structs import dataclass

_FLAG_TEXTS = Texts.of(FLAGS)


class Marks(NamedTuple):
    """The values of the fields that a match adds. 0 stands for a null pass or number."""

    flags: Ints  # places in FLAGS
    passes: Ints
    numbers: Ints
    difference: Exact

    def take(self, places: Ints) -> "Marks":
        return Marks(self.flags[places], self.passes[places], self.numbers[places], take(self.difference, places))

    def are(self, *flags: str) -> Mask:
        return np.isin(self.flags, list(map(FLAGS.index, flags)))


@dataclass
class Results:
    run: Run
    output: Channel
    options: MatchOptions
    bound: Callable[[], BoundMatch]
    proof: Proof
    flags: Counter[str]  # of rows
    lister: Lister | None  # for the report

    def __post_init__(self) -> None:
        self._matches = 0
        self._ties: list[int] = []  # how many there had been at the end of each pass

    def end_pass(self, ties: int) -> None:
        self._ties.append(ties)

    async def put_matches(self, matches: Matches, parts: Sequence[Part], facts: Sequence[Facts]) -> None:
        if not (count := len(matches.numbers)):
            return
        differs = matches.is_unequal & (self.options.each_pass[len(self._ties)].tolerance.limit is None)
        flags = np.where(differs, FLAGS.index(DIFFERS), FLAGS.index(MATCHED))
        marks = Marks(
            flags, np.full(count, len(self._ties) + 1), self._matches + 1 + matches.numbers, matches.difference
        )
        self._matches += int(matches.numbers[-1]) + 1
        self._add_up(await self.run.compute(partial(_lines, marks, (matches.a, matches.b), facts), 64 * count))
        is_listed = matches.is_unequal & bool(self.lister)
        wanted = np.flatnonzero(marks.are(*self.options.only) | is_listed)
        for part, places in zip(parts, (matches.a, matches.b), strict=True):
            await part.arrange(places[wanted])
        step = 2 * self.run.budget.block // sum(part.record_size for part in parts) + 1
        for start in range(0, len(wanted), step):
            rows = wanted[start : start + step]
            a, b = await parts[0].fetch(matches.a[rows]), await parts[1].fetch(matches.b[rows])
            batch = await self.run.compute(partial(self._assembled, *a, *b, own := marks.take(rows)), 256 * len(rows))
            await self._list(batch, {DIFFERS: own.are(DIFFERS), WITHIN_TOLERANCE: own.are(MATCHED) & is_listed[rows]})
            await self.output.put(_chosen(batch, own.are(*self.options.only)))

    async def put_the_rest(self, piles: Sequence[Pile]) -> None:
        """Each tie's records together, and then those of A and of B, in the order of their input."""
        sorter = Sorter(self.run, self.run.budget.sort_memory)
        for side, pile in enumerate(piles):
            await pile.hand_over(partial(self._add_unmatched, side, sorter))
        ordered = drained(self.run, sorter)
        while batch := await ordered.next():
            flags = state_in(batch)["flag"]
            await self._list(batch, {flag: flags == FLAGS.index(flag) for flag in (AMBIGUOUS, ONLY_A, ONLY_B)})
            await self.output.put(_chosen(batch, np.isin(flags, list(map(FLAGS.index, self.options.only)))))

    async def _add_unmatched(self, side: int, sorter: Sorter, batch: Batch) -> None:
        facts, places = facts_of(batch.keys), [np.full(len(batch), ABSENT)] * 2
        is_tied, places[side] = facts.doubt > 0, np.arange(len(batch))
        marks = Marks(
            np.where(facts.doubt == NO_DOUBT, FLAGS.index((ONLY_A, ONLY_B)[side]), FLAGS.index(AMBIGUOUS)),
            is_tied * (np.searchsorted(self._ties, facts.doubt) + 1),
            is_tied * (self._matches + facts.doubt),
            exact.negated(facts.amounts) if side else facts.amounts,
        )
        self._add_up(_lines(marks, places, [facts, facts]))
        ranks = ArrayKeys(2 * np.where(is_tied, facts.doubt, self._ties[-1] + 1) + side)
        keys = KeysWithState(ranks.followed_by(ArrayKeys(facts.serial)), {"flag": marks.flags})
        records = await self.run.compute(
            partial(self._assembled, batch, places[0], batch, places[1], marks), batch.nbytes
        )
        if len(wanted := np.flatnonzero(marks.are(*self.options.only) | bool(self.lister))):
            await sorter.add(records.with_keys(keys).take(wanted))

    def _add_up(self, lines: Sequence[tuple[Line, int]]) -> None:
        for line, rows in lines:
            self.proof.add(line)
            self.flags[line.flag] += rows

    def _assembled(self, a: Batch | None, in_a: Ints, b: Batch | None, in_b: Ints, marks: Marks) -> Batch:
        """This blocks."""
        bound = self.bound()
        records, _ = bound.assembler(a, in_a, b, in_b)
        numbers = (spelt_numbers(each).nulled(each == 0) for each in (marks.passes, marks.numbers))
        values = _FLAG_TEXTS.take(marks.flags), *numbers, exact.cells(marks.difference)
        columns = {field.name: Column(own, "text", field.type) for field, own in zip(bound.added, values, strict=False)}
        return records.with_rows(beside([records.rows, TableRows(columns, len(records))]))

    async def _list(self, batch: Batch, kinds: dict[str, Mask]) -> None:
        for kind, chosen in kinds.items():
            if self.lister and chosen.any():
                self.lister.add(await self.run.compute(partial(self.lister.listed, kind, _chosen(batch, chosen))))


def _chosen(batch: Batch, chosen: Mask) -> Batch:
    return batch if chosen.all() else batch.take(np.flatnonzero(chosen))


def _lines(marks: Marks, places: Sequence[Ints], facts: Sequence[Facts]) -> list[tuple[Line, int]]:
    """What these rows add to each line of the proof, and how many they are. `places` are those of their records."""
    lines, kinds = [], marks.passes * len(FLAGS) + marks.flags
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        rows, (number, flag) = np.flatnonzero(kinds == kind), divmod(kind, len(FLAGS))
        a, b = (own[own != ABSENT] for own in (places[0][rows], places[1][rows]))
        amounts = exact.total(take(facts[0].amounts, a)), exact.total(take(facts[1].amounts, b))
        difference = exact.total(take(marks.difference, rows))
        lines.append((Line(FLAGS[flag], number or None, len(a), amounts[0], len(b), amounts[1], difference), len(rows)))
    return lines
