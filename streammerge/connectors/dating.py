"""The year of a log whose timestamps have none: the one that puts it nearest to the inputs that have years.

Nothing here runs until such a log asks. A file is then looked at for its first and last times, apart from its own
reading, so the answer does not depend on how far that has got. Of a pipe, only the first time can be known.
"""

import asyncio
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import IO, Any
from weakref import WeakSet

from streammerge.errors import Error
from streammerge.formats.decoding import Ahead
from streammerge.formats.options import InputOptions
from streammerge.formats.parsed import Parsed
from streammerge.formats.text_reader import TextReader
from streammerge.records.arrays.arrow import pa
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.views import Mixed
from streammerge.records.schema.column import Column
from streammerge.records.schema.notations import TWO_FACED
from streammerge.records.schema.scalars import SECOND
from streammerge.records.schema.tally import Tally
from streammerge.records.schema.types import Type, declared_over
from streammerge.runtime.environment import Environment
from streammerge.structs import dataclass

Period = tuple[datetime, datetime]
Excerpts = Callable[[InputOptions, bool], Iterator[Parsed]]  # see `text_excerpts`
_STAND_IN = 1696  # given to entries without a year while they are looked at: a leap year, before any log
_FIRST_REAL = datetime(1800, 1, 1, tzinfo=UTC)
_EXCERPT = 64 << 10  # bytes
_STALE = 60  # seconds, after which a followed file is looked at again


@dataclass(frozen=True)
class _Times:
    """The first and last of an input's times."""

    dated: Period | None = None
    undated: Period | None = None  # of a log's entries before its first year, counted from `_STAND_IN`


class Dating:
    """One input's part in this. It has `excerpts` if it is a file. What comes from the network does not count."""

    def __init__(self, env: Environment, options: InputOptions, excerpts: Excerpts | None, *, is_pipe: bool) -> None:
        self.answer: tuple[str, int | None] | None = None  # the last timestamp that it asked about, and its year
        self._run, self._options, self._excerpts, self._is_pipe = env.run, options, excerpts, is_pipe
        self._first: Rows | None = None  # the first record of a pipe
        self._has_begun = asyncio.Event()
        self._latest: str | None = None  # the last time in a log that was given its year
        self._looks: dict[bool, tuple[float, asyncio.Task[_Times]]] = {}
        self._all = env.shared(WeakSet[Dating])
        self._all.add(self)

    def note(self, parsed: Parsed) -> None:
        """See each delivery of the input."""
        if not (rows := parsed.batch and parsed.batch.rows):
            return
        if self.answer and self.answer[1]:
            self._latest = rows.text("time")[-1].as_py() or self._latest
        if self._is_pipe and not self._has_begun.is_set():
            preamble = int(parsed.format == "log" and not rows.text("time")[0].is_valid)
            if len(rows) > preamble:
                first = rows.slice(preamble, preamble + 1)
                self._first = first.joined([first])
                self._has_begun.set()

    def end(self) -> None:
        self._has_begun.set()

    async def year_for(self, stamp: str, patience: float | None) -> int | None:
        """The year of a log that starts at `stamp`, such as 03-04T10:00:01, or None to go by the file's time."""
        self._has_begun.set()
        if not (self.answer and self.answer[0] == stamp):  # else the file is being read again after a restart
            self.answer = stamp, await self._nearest(stamp, patience)
        return self.answer[1]

    def snapshot(self) -> dict[str, Any]:
        return {"answer": self.answer and list(self.answer), "latest": self._latest}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.answer, self._latest = saved["answer"] and tuple(saved["answer"]), saved["latest"]

    async def _nearest(self, stamp: str, patience: float | None) -> int | None:
        others = [each for each in self._all if each is not self]
        self._looks.clear()  # its name may have passed to a new file
        periods = list(filter(None, await asyncio.gather(*(each._period(patience) for each in others))))
        own = await self._times(thorough=bool(periods)) if self._excerpts else _Times()
        if own.dated and own.undated:  # its own later entries say more than other inputs can
            periods = [(own.dated[0], own.dated[0])]
        with suppress(ValueError):  # a day that does not exist
            if self._latest and not periods:  # it follows a file that has been rotated
                periods = [(latest := datetime.fromisoformat(self._latest[:19] + "Z"), latest)]
            start = datetime.fromisoformat(f"{_STAND_IN}-{stamp}Z")
            return nearest_year((start, max(start, own.undated[1]) if own.undated else start), periods)
        return None

    async def _period(self, patience: float | None) -> Period | None:
        if self._excerpts:
            return (await self._times(thorough=False)).dated and (await self._times(thorough=True)).dated
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await (self._has_begun.wait() if self._is_pipe else asyncio.sleep(0))
        return _period_of(_moments(self._first, self._options)) if self._first else None

    async def _times(self, *, thorough: bool) -> _Times:
        def look() -> _Times:
            assert self._excerpts
            excerpts: list[Rows] = []
            moments: list[datetime] = []
            # What cannot be read tells nothing here, and the input's own reading will report it.
            with suppress(Error, OSError, pa.ArrowException):
                for parsed in self._excerpts(replace(options, year=options.year or _STAND_IN), thorough):
                    excerpts += [parsed.batch.rows] if parsed.batch else []
                    del excerpts[3:-3]  # a binary file gives all its batches
            with suppress(Error, pa.ArrowException):
                # They are read together, as only one of them may show whether the day or the month comes first.
                moments = _moments(Mixed.of(excerpts), options) if excerpts else []
            undated = [moment for moment in moments if moment < _FIRST_REAL]
            if undated and (undated[0] - undated[-1]).days > 0:  # New Year lies between the excerpts
                undated.append(_in_year(undated[-1], undated[-1].year + 1))
            return _Times(_period_of([moment for moment in moments if moment >= _FIRST_REAL]), _period_of(undated))

        options, now = self._options, time.monotonic()
        if thorough not in self._looks or (options.follow and now - self._looks[thorough][0] > _STALE):
            self._looks[thorough] = now, self._run.spawn(self._run.compute(look))
        return await asyncio.shield(self._looks[thorough][1])


def nearest_year(log: Period, others: Sequence[Period]) -> int | None:
    """The year to start a log in, so that it overlaps another input the most, or else is nearest to one."""

    def gap(year: int) -> float:
        first, last = _in_year(log[0], year), _in_year(log[1], year + log[1].year - log[0].year)
        if first.day != log[0].day:
            return math.inf  # that year has no 29 February
        return min((max(first, start) - min(last, stop)).total_seconds() for start, stop in others)

    years = {year for start, stop in others for year in range(start.year - 4, min(stop.year + 5, 9990))}
    return min(sorted(years, reverse=True), key=gap, default=None)


def text_excerpts(file: IO[bytes], reader: TextReader, thorough: bool) -> Iterator[Parsed]:
    """The first records of a file of text, and then its last. Only a `thorough` look reads all that lies between."""
    started = False
    while not started and (chunk := file.read(_EXCERPT)):
        results = list(reader.push(chunk))
        started = any(len(parsed.batch or ()) > 1 for parsed in results)
        yield from results
    if file.seekable():
        file.seek(max(file.tell(), file.seek(0, os.SEEK_END) - _EXCERPT))
    tail = b""
    while chunk := file.read(16 * _EXCERPT):
        if len(chunk) > _EXCERPT and not thorough:
            return
        tail = (tail + chunk[-_EXCERPT:])[-_EXCERPT:]
    if len(tail) == _EXCERPT:  # something may have been passed over
        reader.drop_pending()
        tail = tail.partition(b"\n")[2]
    yield from reader.push(tail, Ahead.END)


def _moments(rows: Rows, options: InputOptions) -> list[datetime]:
    """The first and last time with a year, and without, in the field that a log would be merged by."""
    renamed = [old for old, new in options.rename.items() if new == "time"]
    for name in dict.fromkeys([*renamed, "time", *rows.fields()[:100]]):
        column = rows.column(name)
        declared = options.types.get(name) or options.types.get(options.rename.get(name, name))
        found = column.type if column.type and column.type.family else _detected(column)
        type = declared_over(declared, found) if declared else found
        if type and type.family == "date" and type.spelling.way != "unread":
            notations = TWO_FACED.get(
                type.spelling.notation or "", [type.spelling.notation]
            )  # if it is in doubt, both readings count
            return [end for each in notations for end in _ends(column.with_type(type.spelt(notation=each)))]
    return []


def _detected(column: Column) -> Type | None:
    column.count(tally := Tally())  # unlike `detect`, this looks at stored text too
    return tally.type()


def _ends(column: Column) -> list[datetime]:
    seconds = column.typed(pa.timestamp("ns", "UTC")).drop_null().cast(pa.int64()).to_numpy() // SECOND
    kinds = seconds[seconds < _FIRST_REAL.timestamp()], seconds[seconds >= _FIRST_REAL.timestamp()]
    return [datetime.fromtimestamp(int(some[end]), UTC) for some in kinds if len(some) for end in (0, -1)]


def _period_of(moments: Iterable[datetime]) -> Period | None:
    ordered = sorted(moments)
    return (ordered[0], ordered[-1]) if ordered else None


def _in_year(moment: datetime, year: int) -> datetime:
    return moment.replace(year=year, day=1) + (moment - moment.replace(day=1))
