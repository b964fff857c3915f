"""The fate of bad records: a rejects file, or the end of the run."""

import logging
from collections import Counter, OrderedDict
from collections.abc import Sequence
from itertools import groupby
from typing import Protocol

from streammerge.errors import DataError
from streammerge.options.urls import public
from streammerge.records.origin import BadRecord, InputId, Place
from streammerge.runtime.counters import Counters

log = logging.getLogger("streammerge")
_REMEMBERED = 20_000


class RejectsFile(Protocol):
    def add(self, records: Sequence[BadRecord]) -> None:
        """Take records without waiting, so that they leave their queue and enter the file in one step."""

    async def flush(self) -> None:
        """Write what has been added."""

    async def room(self, input: InputId) -> None:
        """Wait while an input may reject no more."""

    async def finish(self) -> None:
        """The run has succeeded."""


class Rejects:
    """Each input's bad records go by the options that the input was started with."""

    def __init__(self, counters: Counters) -> None:
        self.files: dict[str, RejectsFile] = {}  # by path
        self.fallback: str | None = None  # for forgiving inputs, where no option names a file
        self._counters = counters
        self._unwritable: OrderedDict[Place, set[int]] = OrderedDict()  # the latest, with the hashes of their texts

    def path_for(self, input: InputId) -> str | None:
        return self._counters.of(input).options.rejects or (self.fallback if input.forgiving else None)

    def verdict(self, records: Sequence[BadRecord]) -> tuple[int, DataError | None]:
        """How many of these can be rejected, and the error for the next, if one cannot."""
        totals = self._totals() if records else Counter()
        for index, record in enumerate(records):
            input, remedy = record.place.input, record.remedy
            path, limit = self.path_for(input), self._counters.of(input).options.max_rejects
            if record.fatal and not (path and input.forgiving):
                return index, record.place.error(record.problem, remedy)
            if not path:
                remedy += f" To set bad records aside and go on, use --rejects FILE{' --max-rejects N' * (limit == 0)}."
                return index, record.place.error(record.problem, remedy)
            if limit is not None and totals[path] >= limit:
                remedy += f" No more than {limit} may be rejected; --max-rejects sets that."
                return index, record.place.error(record.problem, remedy)
            totals[path] += 1
        return len(records), None

    def add(self, records: Sequence[BadRecord], *, counted: bool = True) -> tuple[int, DataError | None]:
        """Act on the verdict, and give it. `counted` says that the records have been counted as read."""
        accepted, error = self.verdict(records)
        for input, alike in groupby(records[:accepted], lambda record: record.place.input):
            counts, firsts, kept = self._counters.of(input), list[BadRecord](), list[BadRecord]()
            for record in alike:
                texts = self._texts_kept(record)
                firsts += [record] * (not texts)
                kept += [record] * (hash(record.text) not in texts)
                texts.add(hash(record.text))
            if firsts:
                counts.rejected += len(firsts)
                counts.read -= len(firsts) * counted
                counts.rejects.add(firsts, counts.read if counted else None)
            self.files[self.path_for(input) or ""].add(kept)
        return accepted, error

    def _texts_kept(self, record: BadRecord) -> set[int]:
        """Several outputs may each refuse one record, which is still only one."""
        if record.kind != "unwritable":
            return set()
        if len(self._unwritable) > _REMEMBERED:
            self._unwritable.popitem(last=False)
        return self._unwritable.setdefault(record.place, set())

    async def flush(self) -> None:
        for file in list(self.files.values()):
            await file.flush()

    async def room(self, input: InputId) -> None:
        if path := self.path_for(input):
            await self.files[path].room(input)

    def report(self) -> None:
        for path, count in self._totals().items():
            if count:
                log.warning(
                    "%s rejected; see %s.", f"{count:,} record{'s were' if count > 1 else ' was'}", public(path)
                )

    def _totals(self) -> Counter[str]:
        totals = Counter[str]()
        for counts in self._counters.inputs.values():
            totals[self.path_for(counts.id) or ""] += counts.rejected
        return totals


def as_line(record: BadRecord) -> bytes:
    import orjson

    def clean(text: str) -> str:
        return text.encode(errors="backslashreplace").decode()

    entry = {
        "input": clean(record.place.input.name),
        "line": record.place.number,
        "reason": clean(record.problem),
        "record": clean(record.text),
    }
    return orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)
