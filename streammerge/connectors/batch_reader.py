"""The protocol of an input that is read once from its start to its end, such as a query, and its source."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from streammerge.connectors.connector import InputSpec
from streammerge.connectors.messages import InputContext
from streammerge.connectors.source import Source
from streammerge.describing.input import Input, ReadContext
from streammerge.formats.exploding import exploded
from streammerge.formats.format import ROWS
from streammerge.formats.parsed import Parsed
from streammerge.plan.description import Pace
from streammerge.records.batch import Batch
from streammerge.records.origin import Span
from streammerge.records.rows.json_rows import JsonRows
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Layout
from streammerge.runtime.threads import in_thread


class BatchReader:
    """Gives all the records of an input. It has no cursor, so after a crash it is asked for them all again."""

    def __init__(self, settings: Any, context: InputContext) -> None:
        self.settings, self.context = settings, context

    def batches(self, size: int) -> Iterator[Layout | Rows | list[Mapping[str, Any]]]:
        """A generator that connects, and yields lists of dicts of about `size` bytes. It may first yield a layout.

        Each step runs in a thread, though not always the same one, and may block. The generator is closed if the run
        ends early, so the usual mistake is to disconnect outside a `with` or a `finally`.
        """
        raise NotImplementedError

    def interrupt(self) -> None:
        """Called from another thread when the run is cancelled. Make a step that is waiting end soon."""


async def open_reader(spec: InputSpec, context: ReadContext) -> list[Input]:
    return [_ReaderSource(context, spec).start()]


class _ReaderSource(Source):
    def __init__(self, context: ReadContext, spec: InputSpec) -> None:
        super().__init__(context, (spec.name,), spec.name, spec.without_markers, ROWS.name, Pace.STORED, live=False)
        told = InputContext(context.env, spec.name, spec.options, context.options.max_record_size, folder=spec.folder)
        self._reader: BatchReader = spec.connector.load("reader")(spec.settings, told)

    @property
    def knows_its_types(self) -> bool:
        layout = self.layout or Layout()
        return bool(layout.fields) and all(field.type and field.type.certain for field in layout)

    async def read(self) -> None:
        def step() -> Layout | Rows | None:
            found = next(batches, None)
            return JsonRows.of(found) if isinstance(found, list) else found

        done = 0
        with closing(self._reader.batches(self.run.budget.block)) as batches:  # type: ignore[type-var]
            while (found := await in_thread(step, self._reader.interrupt)) is not None:
                if isinstance(found, Layout):
                    self.deliver(Parsed(layout=found))
                elif len(found):
                    batch = Batch(found, Span(self.id, range(done + 1, done + 1 + len(found))))
                    self.deliver(exploded(Parsed(batch, layout=Layout(open=True)), self.options))
                    done += len(found)
                    await self.room()
        self.exhausted = True
