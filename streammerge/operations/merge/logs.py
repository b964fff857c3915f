"""What a sorted merge does for logs, whose entries may come in pieces or slightly out of order."""

from collections.abc import Sequence

from streammerge.operations.inputs.input import StepInput
from streammerge.records.batch import Batch
from streammerge.records.keys.keyer import Keyer
from streammerge.structs import dataclass


@dataclass
class Logs:
    inputs: Sequence[StepInput]  # all those of the merge, which may grow

    def rejoined(self, batch: Batch) -> Batch:
        """Join to its entry each line that came late, if that entry has not gone out. The two have one key."""
        if not any(input.channel.live and input.feed.schema.is_log for input in self.inputs):
            return batch
        from streammerge.records.rows.log_rows import as_one_entry, continuations

        stops: dict[int, int] = {}  # of the entries that have several pieces, by where each starts
        start = -1
        for index in continuations(batch.rows).tolist():
            if index and batch.place(index).input.key == batch.place(index - 1).input.key:
                start = start if stops.get(start) == index else index - 1
                stops[start] = index + 1
        intakes = {input.feed.key: input.intake for input in self.inputs} if stops else {}
        pieces, done = [], 0
        for start, stop in stops.items():
            if intake := intakes.get(batch.place(start).input.key):
                entry = batch.record(start).with_rows(as_one_entry(batch.rows.slice(start, stop)))
                pieces += [batch.slice(done, start), intake.shaped(entry)]
                done = stop
        return Batch.concat([*pieces, batch.slice(done)])

    def out_of_place(self, batch: Batch, keyer: Keyer) -> list[int]:
        """The records that share a key only because they stay behind another, and so do not repeat it."""
        if not (batch and any(input.feed.schema.is_log for input in self.inputs)):
            return []
        from streammerge.records.rows.log_rows import continuations

        own, _ = keyer.keys(batch.rows)
        ranks = own.joined([own, batch.keys]).ranks()
        return [*(ranks[: len(batch)] < ranks[len(batch) :]).nonzero()[0].tolist(), *continuations(batch.rows).tolist()]
