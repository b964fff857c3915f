"""The tasks that read the inputs: a piece is surveyed for types, sampled for keys, or dealt into key ranges."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import field

import numpy as np

from streammerge.cluster.chain import Reading
from streammerge.cluster.pieces import Extent, Piece, PieceSource
from streammerge.cluster.shared import Appender, Ref, Shared
from streammerge.errors import DataError, Error, UsageError
from streammerge.operations.inputs.intake import Intake
from streammerge.records.batch import Batch
from streammerge.records.keys.keys import Keys
from streammerge.records.keys.matching import MatchKeyer, TwoKeys, finder
from streammerge.records.keys.time_keys import TimeKeyer, keys_of
from streammerge.records.origin import BadRecord
from streammerge.records.pieces import record_sizes, spans
from streammerge.records.survey import Survey
from streammerge.runtime.environment import Environment
from streammerge.structs import dataclass

_KEYS_A_BATCH = 32
_MOST_HELD = 64 << 20


@dataclass(frozen=True)
class Route:
    """What a file's records pass on their way to the operator."""

    intakes: Sequence[Intake]  # a file of a glob has its own, and then that of the glob
    tolerated: float  # bad records; one more ends the run


@dataclass
class KeySample:
    intakes: Sequence[Intake]  # as the piece has left them
    keys: list[Keys] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)  # the bytes of records that each key stands for


@dataclass
class Dealt:
    ranges: dict[int, list[Ref]] = field(default_factory=lambda: defaultdict(list))  # of batches, in file order
    bad: list[Ref] = field(default_factory=list)  # of lists of bad records
    read: int = 0
    skipped: int = 0
    behind: int = 0  # entries of a log that were slightly out of order
    stored: int = 0  # bytes
    extent: Extent = field(default_factory=Extent)
    error: Error | None = None  # it came after the bad records


async def scan(env: Environment, shared: Shared, piece: Piece, blank: Survey) -> Reading[Survey]:
    source, survey = PieceSource(env, shared, piece), blank.blank()
    try:
        await source.scan(survey)
    except DataError as error:
        return Reading(source.extent, survey, error)
    return Reading(source.extent, survey)


async def sample_keys(env: Environment, shared: Shared, piece: Piece, route_ref: Ref) -> Reading[KeySample]:
    source, route = PieceSource(env, shared, piece), shared.load(route_ref)
    found = KeySample(route.intakes)
    try:
        for batch, _, _ in _taken_in(source, piece, route):
            if batch:
                picks = np.arange(0, len(batch), len(batch) // _KEYS_A_BATCH + 1)
                found.keys.append(_dividing(batch, route).take(picks))
                found.weights += [batch.nbytes / len(picks)] * len(picks)
    except (DataError, UsageError) as error:
        return Reading(source.extent, found, error)
    return Reading(source.extent, found)


async def deal(env: Environment, shared: Shared, piece: Piece, route_ref: Ref, bounds_ref: Ref, block: int) -> Dealt:
    """Range n has the keys from bound n - 1 on. It gets them in batches of about `block` bytes."""
    source, bounds = PieceSource(env, shared, piece), shared.load(bounds_ref)
    dealt = Dealt(extent=source.extent)
    route: Route = shared.load(route_ref)
    held: list[Batch] = []
    with shared.attempt("dealt") as file:
        try:
            for batch, bad, skipped in _taken_in(source, piece, route):
                held += [batch] if batch else []
                dealt.bad += [file.add(bad)] if bad else []
                dealt.read, dealt.skipped = dealt.read + len(batch or ()), dealt.skipped + skipped
                if sum(each.nbytes for each in held) >= min(env.run.budget.memory // 8, _MOST_HELD):
                    _write(held, route, bounds, block, file, dealt)
        except (DataError, UsageError) as error:
            dealt.error = error
        _write(held, route, bounds, block, file, dealt)
    dealt.stored, dealt.behind = file.size, route.intakes[-1].behind
    return dealt


def _taken_in(source: PieceSource, piece: Piece, route: Route) -> Iterator[tuple[Batch | None, list[BadRecord], int]]:
    """Good records, bad ones and skipped lines, until it is certain that the run fails."""
    keyer, count = route.intakes[-1].keyer, 0
    if isinstance(keyer, MatchKeyer):  # a join's null keys are kept in order by their numbers
        keyer.restore([piece.file.id.number << 44 | piece.offsets.start, keyer.previous])
    with closing(source.parsed()) as results:  # type: ignore[type-var]
        for parsed in results:
            batch, bad = parsed.batch, list(parsed.bad)
            for intake in route.intakes:
                if batch:
                    batch, found = intake(batch)
                    batch = batch.without(list(found))
                    bad += found.values()
            yield batch, sorted(bad, key=lambda record: record.place.number), parsed.skipped
            count += len(bad)
            if count > route.tolerated or any(record.fatal for record in bad):
                return


def _dividing(batch: Batch, route: Route) -> Keys:
    """Keys that tie in the order, such as 7 and 007, must meet in one range. A time join is divided by its key."""
    if isinstance(route.intakes[-1].keyer, TimeKeyer):
        return keys_of(batch)
    return batch.keys.ordering if isinstance(batch.keys, TwoKeys) else batch.keys


def _write(held: list[Batch], route: Route, bounds: Keys | None, block: int, file: Appender, dealt: Dealt) -> None:
    if not held:
        return
    whole = Batch.concat(held)
    whole = Batch(whole.rows, whole.origin.resolved(), whole.keys)
    held.clear()
    ranges = finder(bounds)(_dividing(whole, route))[1] if bounds else np.zeros(len(whole), np.int64)
    counts, sizes = np.bincount(ranges), record_sizes(whole)
    order = np.argsort(ranges.astype(np.min_scalar_type(len(counts))), kind="stable")
    for number, indices in enumerate(np.split(order, np.cumsum(counts)[:-1])):
        for start, stop in spans(sizes[indices], block):
            dealt.ranges[number].append(file.add(whole.take(indices[start:stop]).compact()))
