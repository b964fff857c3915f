"""The splits, and the branches that they give."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from operator import length_hint
from typing import Any, Generic, TypeVar, Unpack

from streammerge.api.keywords import KeySpec, SplitKeywords, read_keywords
from streammerge.api.reader import Reader
from streammerge.api.stream import Source, Stream, as_port, reading, settings_of
from streammerge.connectors.python.branch import BranchInput
from streammerge.errors import UsageError
from streammerge.jobs.execution import Execution
from streammerge.operations.building import operation_on
from streammerge.operations.split import SPLIT
from streammerge.operations.split.options import SplitOptions
from streammerge.plan.nodes import Port
from streammerge.records.batch import Batch
from streammerge.structs import dataclass

T = TypeVar("T")


class _BranchReader(Reader[T]):
    def take_back(self) -> Batch | None:
        """The rest of the batch in hand, so that a loop that is broken off loses nothing to whatever reads on."""
        count, self._records = length_hint(self._records), iter(())
        return self._batch.slice(len(self._batch) - count) if self._batch and count else None


class Branch(Stream[T]):
    """One part of a running split: a stream, which can also be read with a bare `async for`."""

    def __init__(self, execution: Execution, output: int) -> None:
        self._reader = _BranchReader[T](execution, output, as_port, finishes=False)
        node = BranchInput(branch=execution.feeds[output], unread=self._reader.take_back)
        super().__init__(Port(node), {}, is_input=True)

    async def __aenter__(self) -> Reader[T]:
        return self._reader

    async def __aexit__(self, *exception: object) -> None:
        """The split's own block closes its branches."""

    async def collect(self) -> list[T]:
        """Within the split's own run, which has the rejects files."""
        return [record async for batch in self._reader.batches() for record in batch]

    def __aiter__(self) -> Reader[T]:  # type: ignore[override]
        return self._reader


@dataclass
class Split(Generic[T]):
    """Inert until `async with`, which gives its branches."""

    _ports: Sequence[Port]
    _settings: Mapping[str, Any]
    _entered: AsyncExitStack | None = None

    async def __aenter__(self) -> tuple[Branch[T], ...]:
        if self._entered:
            raise UsageError("this split is already running.", "Make another for each async with block.")
        async with AsyncExitStack() as stack:
            execution = await stack.enter_async_context(reading(self._ports, self._settings))
            stack.push_async_callback(_finish_if_done, execution)
            branches = tuple(Branch[T](execution, output) for output in range(len(self._ports)))
            self._entered = stack.pop_all()
        return branches

    async def __aexit__(self, *exception: Any) -> None:
        stack, self._entered = self._entered, None
        assert stack
        await stack.__aexit__(*exception)


async def _finish_if_done(execution: Execution) -> None:
    """Write the reports, if every branch has been read to its end."""
    if all(feed.channel.done for feed in execution.feeds):
        await execution.finish()


def split_round_robin(input: Source[T], parts: int, **options: Unpack[SplitKeywords]) -> Split[T]:
    """One record to each branch in turn. `merge_round_robin` reverses it."""
    return _split(input, {**options, "parts": parts})


def split_greedy(input: Source[T], parts: int, **options: Unpack[SplitKeywords]) -> Split[T]:
    """Records to whichever branch is ready. With `number=`, `merge_sequence` reverses it."""
    return _split(input, {**options, "parts": parts, "strategy": "greedy"})


def split_grouped(
    input: Source[T], parts: int, *, key: KeySpec[T] | None = None, **options: Unpack[SplitKeywords]
) -> Split[T]:
    """Equal keys to one branch. A full branch spills while another is waited for, unless `spool=False`."""
    return _split(input, {"spool": True, **options, "parts": parts, "strategy": "grouped", "key": key})


def _split(input: Source[T], given: Mapping[str, Any]) -> Split[T]:
    options, settings = read_keywords(SplitOptions, given)
    return Split(
        operation_on(SPLIT, options, [as_port(input)], outputs=options.parts or 1), settings_of([input]) | settings
    )
