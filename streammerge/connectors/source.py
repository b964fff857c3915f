"""What every input of bytes does with what it has parsed, and how it goes on after a crash."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Literal, Self

from streammerge.connectors.dating import Dating, text_excerpts
from streammerge.describing.input import Input, ReadContext
from streammerge.errors import Error, UsageError, shown
from streammerge.formats.names import FORMATS
from streammerge.formats.options import InputOptions
from streammerge.formats.parsed import Parsed
from streammerge.formats.text_reader import TextReader, named_layout
from streammerge.messages import say
from streammerge.plan.description import Description, Pace
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord, Span
from streammerge.runtime.state import PartName
from streammerge.structs import dataclass

# A pipe is not read while it waits for another's year, and one program may be writing both.
_PIPE_FOR_PIPE = 10.0  # seconds


@dataclass
class _Passed:
    """What has been delivered since the cursor. An input that cannot seek reads that again, and drops it."""

    line: int = 0  # the last
    # In a JSON document one line may hold many records, so there they are counted:
    records: int = 0
    bad: int = 0
    skipped: int = 0

    def add(self, batch: Batch | None, bad: Sequence[BadRecord], skipped: int, *, by_line: bool) -> None:
        self.skipped += skipped
        if by_line:
            lasts = [batch.place(len(batch) - 1)] if batch else []
            self.line = max([self.line, *(place.number for place in (*lasts, *(each.place for each in bad)))])
        else:
            self.records, self.bad = self.records + len(batch or ()), self.bad + len(bad)

    def drop_from(self, parsed: Parsed) -> Parsed:
        batch, bad = parsed.batch, [each for each in parsed.bad if each.place.number > self.line]
        if batch and self.line:
            batch = batch.slice(_lines_up_to(batch, self.line))
        counts = min(self.records, len(batch or ())), min(self.bad, len(bad)), min(self.skipped, parsed.skipped)
        self.records, self.bad, self.skipped = self.records - counts[0], self.bad - counts[1], self.skipped - counts[2]
        return replace(
            parsed, batch=batch and batch.slice(counts[0]), bad=bad[counts[1] :], skipped=parsed.skipped - counts[2]
        )


class Source(Input):
    """One input. A subclass gives `read`, which hands what it parses to `deliver`.

    Its state is a cursor, which says where reading has got to, and the records that wait in its channel. So
    whatever has been read is safe at the next checkpoint, even if its file has gone by the restart.
    """

    path = ""  # of its file, if that can also be read apart from `read`

    def __init__(
        self,
        context: ReadContext,
        key: PartName,
        name: str,
        options: InputOptions,
        format: str | None,
        pace: Pace,
        *,
        sender: bool = False,
        live: bool = True,
    ) -> None:
        if options.skip_footer and (sender or pace > Pace.PIPED):
            raise UsageError(
                say("{--skip-footer} needs an input that ends, and {} is live.", shown(name, 400)),
                say("Leave it out for this input, or pass over those lines with {--where}."),
            )
        self.context, self.run, self.options, self.format = context, context.run, options, format
        self.binary = FORMATS[format or "csv"].binary
        unit: Literal["line", "record"] = "record" if self.binary and not FORMATS[format or "csv"].cells else "line"
        self.counts = context.env.inputs.add(
            name, unit, context.options, key, sender=sender, resumes=bool(context.state)
        )
        super().__init__(Description(self.counts.id, pace, options), self.run.channel(name, live=live))
        self.layout = named_layout(options, format)
        self.unquoted = options.quote == "none"
        self.scope = context.state.under("inputs", *self.id.key)
        self.cursor: Any = None
        self.exhausted = False  # it has been read to its end for good
        self._passed, self._to_drop = _Passed(), _Passed()
        self._is_log = format == "log"  # by its name or by its content
        self._has_format = bool(format) and not (FORMATS[format or "csv"].may_hold_json and options.format is None)
        self._is_reader = self._is_empty_log = False
        self.count_as_reader(True)
        self.run.budget.add_input(is_columnar=FORMATS[format or "csv"].columnar)

    def declared(self) -> Description:
        format = self.format if self._has_format or self.channel.ended or self._is_empty_log else None
        return replace(super().declared(), format=format, is_log=self._is_log)

    def count_as_reader(self, counts: bool) -> None:
        """Readers share the memory for blocks."""
        self.run.budget.add_readers(counts - self._is_reader)
        self._is_reader = counts

    def start(self) -> Self:
        async def produce() -> None:
            try:
                await self.run.begun.wait()
                if not self.exhausted:
                    with self.obstacles.collecting():
                        await self.read()
            finally:
                self.dating.end()

        self.scope.keep("source", self)
        dating = Dating(self.context.env, self.options, self.excerpts if self.path else None, is_pipe=self.has_writer)
        self.dating = self.scope.keep("dating", dating)
        self.run.spawn(produce(), self.channel)
        return self

    async def read(self) -> None:
        raise NotImplementedError

    def text_reader(self, options: InputOptions | None = None, modified: float | None = None) -> TextReader:
        longest, prompt = self.counts.options.max_record_size, self.context.urgency().watched
        return TextReader(self.id, options or self.options, self.format, longest, prompt=prompt, modified=modified)

    def excerpts(self, options: InputOptions, thorough: bool) -> Iterator[Parsed]:
        """Read the first and last records of the file at `path` with these options. This blocks."""
        with open(self.path, "rb") as file:
            yield from text_excerpts(file, self.text_reader(options), thorough)

    async def give_year(self, parsed: Parsed) -> None:
        """Answer a reader that asks for the year of its log."""
        if wanted := parsed.year_wanted:
            patience = self.context.patience
            if self.has_writer and patience is None:
                patience = _PIPE_FOR_PIPE
            wanted.answer(await self.dating.year_for(wanted.stamp, patience))

    def learn_from(self, parsed: Parsed) -> None:
        if parsed.format:
            self._take_format(parsed.format)
        self.unquoted |= parsed.unquoted
        if parsed.layout and (self._is_empty_log or not self.layout):
            self._is_empty_log = False
            self.declare(parsed.layout)

    def take_for_empty_log(self) -> None:
        """A file that is named like a log is one while it is empty, though it may prove to hold JSON."""
        from streammerge.records.rows.log_rows import LOG_LAYOUT

        self._is_empty_log = True
        self.declare(LOG_LAYOUT)

    def _take_format(self, format: str) -> None:
        self.format, self._has_format = format, True
        self._is_log |= format == "log"

    def deliver(self, parsed: Parsed) -> None:
        """Hand over records and rejects. Call `move_to` before the next await, if there is a cursor for them."""
        self.learn_from(parsed)
        self.dating.note(parsed)
        parsed = self._to_drop.drop_from(parsed)
        batch, (rejected, error) = parsed.batch, self.context.rejects.add(parsed.bad, counted=False)
        if batch and error:
            batch = batch.slice(0, _lines_up_to(batch, parsed.bad[rejected].place.number - 1))
        if batch:
            self.channel.push(batch)
        places = [*(bad.place for bad in parsed.bad[-1:]), *([batch.place(len(batch) - 1)] if batch else [])]
        self.counts.add(len(batch or ()), parsed.skipped, max((place.number for place in places), default=None))
        self._passed.add(batch, parsed.bad[:rejected], parsed.skipped, by_line=self.format != "json")
        if error:
            raise error

    async def parse_and_deliver(self, parse: Callable[[], Iterator[Parsed]], size: int | None) -> None:
        """Parse `size` bytes off the loop. What came before an error is still delivered."""

        def take() -> None:
            for parsed in remaining:
                results.append(parsed)
                if parsed.year_wanted:
                    return

        results: list[Parsed] = []
        remaining = parse()
        try:
            await self.run.compute(take, size)
            if results and results[-1].year_wanted:
                await self.give_year(results[-1])
                await self.run.compute(take, size)
        except Error:
            for parsed in results:
                self.deliver(parsed)
            raise
        for parsed in results:
            self.deliver(parsed)

    def move_to(self, cursor: Any, *, new_file: bool = False) -> None:
        """Reading from `cursor` would give what follows the last delivery."""
        self._to_drop = _Passed() if new_file else self._to_drop
        self.cursor, self._passed = cursor, replace(self._to_drop)

    async def room(self) -> None:
        await self.context.rejects.flush()
        await self.channel.room()

    def snapshot(self) -> dict[str, Any]:
        return {
            "cursor": self.cursor,
            "passed": asdict(self._passed),
            "exhausted": self.exhausted,
            "counts": self.counts.snapshot(),
            "format": self.format if self._has_format else None,
            "unquoted": self.unquoted,
            "layout": None if self.options.names or self._is_empty_log else self.layout,
            "queue": self.channel.snapshot(),
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.cursor, self.exhausted, self.layout = saved["cursor"], saved["exhausted"], self.layout or saved["layout"]
        self._passed, self._to_drop = _Passed(**saved["passed"]), _Passed(**saved["passed"])
        self.unquoted |= saved.get("unquoted", False) and not self.options.quote
        self.counts.restore(saved["counts"])
        self.channel.restore(saved["queue"])
        if saved["format"]:
            self._take_format(saved["format"])


def _lines_up_to(batch: Batch, line: int) -> int:
    assert isinstance(batch.origin, Span)
    return bisect_right(batch.origin.numbers, line)
