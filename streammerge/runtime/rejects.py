"""The fate of bad records: a rejects file, or the end of the run."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any, Protocol

from streammerge.errors import DataError
from streammerge.messages import say
from streammerge.options.urls import public
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord, InputId
from streammerge.runtime.channel import Channel
from streammerge.runtime.counts import Counts, InputRegistry
from streammerge.structs import dataclass

log = logging.getLogger("streammerge")
# A record that several nodes refuse is rejected once, unless one of them is this many rejects behind another.
_REMEMBERED, _SAVED = 100_000, 5_000


class RejectsFile(Protocol):
    def add(self, records: Sequence[BadRecord]) -> None:
        """Take records without waiting, so that they leave their queue and enter the file in one step."""

    async def flush(self) -> None:
        """Write what has been added."""

    async def room(self, input: InputId) -> None:
        """Wait while an input may reject no more."""

    async def finish(self) -> None:
        """The run has succeeded."""


class RejectFiles:
    """Where a run's bad records go. Each input's go by the options that the input was started with."""

    def __init__(self, inputs: InputRegistry) -> None:
        self.inputs = inputs
        self.files: dict[str, RejectsFile] = {}  # by path
        self._fallback: str | None = None
        self._met: dict[int, Counter[int]] = {}  # the latest rejects by a digest, and how often each node has met it

    def use_for_senders(self, path: str) -> None:
        """Where no option names a file."""
        self._fallback = path

    def path_for(self, input: InputId) -> str | None:
        return self.inputs.of(input).options.rejects or (self._fallback if input.sender else None)

    def is_new(self, record: BadRecord, node: int) -> bool:
        """Note that a node has met a record. One that another node has met as often has been rejected already."""
        others = [] if record.at_fault == record.place else sorted(text for _, text in record.parts)
        met = self._meet((record.place.input.key, record.place.number, record.text, others), node)
        return all(number < met[node] for other, number in met.items() if other != node)

    def is_still_read(self, record: BadRecord) -> bool:
        """A record may be in several pairs that are rejected, and stops counting as read with the first."""
        return not record.parts or self._meet((record.place.input.key, record.place.number, record.text), 0)[0] == 1

    def _meet(self, identity: tuple[object, ...], node: int) -> Counter[int]:
        from hashlib import blake2b  # which loads OpenSSL

        digest = int.from_bytes(blake2b(repr(identity).encode(errors="replace"), digest_size=6).digest())
        met = self._met.setdefault(digest, Counter())
        met[node] += 1
        if len(self._met) > 2 * _REMEMBERED:
            self._met = dict(list(self._met.items())[-_REMEMBERED:])
        return met

    def totals(self) -> Counter[str]:
        """By path."""
        totals = Counter[str]()
        for counts in self.inputs:
            totals[self.path_for(counts.id) or ""] += counts.rejected
        return totals

    def report(self) -> None:
        for path, count in self.totals().items():
            if count:
                records = f"{count:,} record{'s were' if count > 1 else ' was'}"
                log.warning("%s rejected; see %s.", records, public(path))

    def snapshot(self) -> list[list[int]]:
        latest = list(self._met.items())[-_SAVED:]
        return [[digest, node, number] for digest, met in latest for node, number in met.items()]

    def restore(self, saved: Sequence[Sequence[int]]) -> None:
        for digest, node, number in saved:
            self._met.setdefault(digest, Counter())[node] = number


@dataclass(frozen=True)
class Rejects:
    """How one input, step or output sets its bad records aside."""

    files: RejectFiles
    counts: Counts
    strict: bool = False  # a diff or a join is on the way of its records, so by default none may be rejected
    sibling: int | None = None  # its number among the nodes that may each get a copy of one record

    def verdict(self, records: Sequence[BadRecord]) -> tuple[int, DataError | None]:
        """How many of these can be rejected, and the error for the next, if one cannot."""
        totals = self.files.totals() if records else Counter()
        for index, record in enumerate(records):
            input, remedy = record.place.input, record.remedy
            path, limit = self.files.path_for(input), self.limit_for(input)
            if self._is_fatal(record):
                return index, record.at_fault.error(record.problem, remedy)
            if not path:
                options = say("{--rejects:FILE} {--max-rejects:N}") if limit == 0 else say("{--rejects:FILE}")
                remedy += say(" To set bad records aside and go on, use {}.", options)
                return index, record.at_fault.error(record.problem, remedy)
            if limit is not None and totals[path] >= limit:
                remedy += say(" No more than {} may be rejected; {--max-rejects} sets that.", limit)
                return index, record.at_fault.error(record.problem, remedy)
            totals[path] += 1
        return len(records), None

    def _is_fatal(self, record: BadRecord) -> bool:
        """Whoever found it has looked no further, so it ends the run even if another reader has rejected it."""
        return record.fatal and not (record.place.input.sender and self.files.path_for(record.place.input))

    def limit_for(self, input: InputId) -> int | None:
        limit = self.files.inputs.of(input).options.max_rejects
        return 0 if limit is None and self.strict else limit

    def add(self, records: Sequence[BadRecord], *, counted: bool = True) -> tuple[int, DataError | None]:
        """Reject records up to the first that cannot be, as `verdict` does. `counted` says that they count as read."""
        if not records:
            return 0, None
        files, node = self.files, self.sibling
        new = [
            index
            for index, record in enumerate(records)
            if node is None or files.is_new(record, node) or self._is_fatal(record)
        ]
        accepted, error = self.verdict([records[index] for index in new])
        for input, alike in groupby((records[index] for index in new[:accepted]), lambda record: record.place.input):
            counts, some = files.inputs.of(input), list(alike)
            were_read = sum(map(files.is_still_read, some)) if counted else 0
            counts.rejected += len(some)
            counts.read -= were_read
            counts.withheld += len(some) - were_read
            counts.rejects.add(some, counts.read if counted else None)
            files.files[files.path_for(input) or ""].add(some)
        rejected = new[accepted] if error else len(records)
        self.counts.events += Counter(rejected=rejected)
        return rejected, error

    async def emit(self, output: Channel, pieces: Sequence[Batch], bad: Sequence[BadRecord]) -> None:
        """Put records out and reject others, unless one of those ends the run. It waits only after doing both."""
        if error := self.add(bad)[1]:
            raise error
        for piece in pieces:
            output.push(piece)
        if bad:
            await self.flush()
        await output.room()

    async def flush(self) -> None:
        for file in list(self.files.files.values()):
            await file.flush()

    async def room(self, input: InputId) -> None:
        if path := self.files.path_for(input):
            await self.files.files[path].room(input)


def as_line(record: BadRecord) -> bytes:
    import orjson

    def clean(text: str) -> str:
        return text.encode(errors="backslashreplace").decode()

    (place, text), *others = record.parts or [(record.place, record.text)]
    entry: dict[str, Any] = {
        "input": clean(place.input.name),
        "line": place.number,
        "reason": clean(record.problem),
        "record": clean(text),
    }
    if others:
        entry["joined"] = [
            {"input": clean(at.input.name), "line": at.number, "record": clean(own)} for at, own in others
        ]
    return orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)
