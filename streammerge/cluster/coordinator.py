"""The client's side of a run: the stages in turn, and the counts, rejects and checks of the whole."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from streammerge.cluster import dealing
from streammerge.cluster.bounds import key_bounds
from streammerge.cluster.calls import Task
from streammerge.cluster.chain import Reading, piece_size, read_pieces, same_place
from streammerge.cluster.dealing import Dealt, KeySample, Route
from streammerge.cluster.pieces import File, Piece, file_of
from streammerge.cluster.ranges import Part, PartForm, Recipe, operate
from streammerge.cluster.shared import Ref, Shared
from streammerge.cluster.workers import Workers
from streammerge.connectors.files.file_bytes import replaced
from streammerge.connectors.files.source import FileSource
from streammerge.errors import ResourceError
from streammerge.messages import say
from streammerge.operations.diff.flagging import check_deletions, report_no_matches
from streammerge.operations.diff.options import DiffOptions
from streammerge.operations.inputs.intake import Intake
from streammerge.operations.join.options import JoinOptions
from streammerge.operations.join.wiring import report_no_pairs
from streammerge.operations.sides.near_misses import NearMisses
from streammerge.operations.step import BoundStep, StepNode, intakes_of
from streammerge.options.values import size_text
from streammerge.plan.schema import Schema
from streammerge.records.survey import Survey
from streammerge.runtime.budget import Budget
from streammerge.runtime.environment import Environment
from streammerge.runtime.threads import in_thread
from streammerge.structs import dataclass
from streammerge.wiring.wiring import Wiring

Surveyed = list[tuple[Piece, Reading[KeySample]]]
Batches = list[list[list[Ref]]]  # by range, then by the operator's input


@dataclass(frozen=True)
class _Routed:
    file: File
    source: FileSource
    input: int  # the step's input that it is, or is a part of
    intakes: Sequence[Intake]  # a file of a glob that is one input has its own, and then that of the glob


class Coordinator:
    """The step's feed has the output's schema once that is settled, and its records only if they are brought."""

    def __init__(self, env: Environment) -> None:
        self._env, self._run = env, env.run
        self.workers = Workers(env)
        self.written = 0  # by the workers
        self._stored = 0
        self._work: Callable[[], Coroutine[Any, Any, None]] = self.bring
        self._files: list[_Routed] = []
        self._unpaired_keys: dict[str, str] = {}

    def follow(self, wiring: Wiring, describing: asyncio.Task[None]) -> None:
        self._wiring, self._describing = wiring, describing
        self._step = next(node for node in wiring.plan.nodes if isinstance(node, StepNode))
        self._counts = wiring.counts[self._step]
        self._total = sum(each.size or 0 for each in self._env.inputs)
        (self.feed,) = wiring.running(self._step)[0].outputs
        self._run.spawn(self._work(), self.feed.channel)

    def when_started(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Do this in the place of `bring`."""
        self._work = work

    async def settle(self) -> None:
        await asyncio.shield(self._describing)
        if not self._files:
            self._files = list(self._routed())

    def _routed(self) -> Iterator[_Routed]:
        bound = self._wiring.bound
        sources = {each.key: cast(FileSource, each.input) for each in self._wiring.inputs()}
        (step,) = bound.nodes[self._step]
        for index, (input, intake) in enumerate(
            zip(step.inputs, intakes_of(cast(BoundStep, step.bound), step.inputs), strict=True)
        ):
            if input.key in sources:
                yield _Routed(file_of(sources[input.key]), sources[input.key], index, [intake])
                continue
            (glob,) = bound.nodes[self._step.inputs[index].node]
            for file, first in zip(glob.inputs, intakes_of(cast(BoundStep, glob.bound), glob.inputs), strict=True):
                yield _Routed(file_of(sources[file.key]), sources[file.key], index, [first, intake])

    @property
    def _inputs(self) -> Sequence[Schema]:
        return self._wiring.bound.nodes[self._step][0].inputs

    async def bring(self) -> None:
        """Have the workers leave batches, and bring those to `feed`."""
        for part in await self.parts(None):
            for ref in part.refs:
                await self.feed.channel.put(await self.workers.load(ref))

    async def parts(self, form: PartForm | None, drafts: Shared | None = None) -> list[Part]:
        """The output in key order. Every check has passed, so that a failed run has written nothing."""
        workers = self.workers
        await self.settle()
        await workers.start()
        batches = await self._deal(surveyed := await self._survey())
        if form and (first := next((each for each in self._files if each.source.layout), None)):
            # The first quote may be past the sample.
            pieces = (reading.extent.unquoted for piece, reading in surveyed if piece.file.id == first.file.id)
            form = replace(form, unquoted=first.source.unquoted or any(pieces))
        recipe = Recipe.of(self._step, self._inputs, self._wiring.uses_of(self._step), form)
        recipe_ref, *refs = await self._save([recipe, *batches])
        parts: list[Part] = []
        near_misses = NearMisses()
        for result in [workers.submit(operate, recipe_ref, ref, drafts) for ref in refs]:
            parts.append(part := await result())
            self._count_stored(part.stored)
            self._counts.restore(part.counts.snapshot())
            self.written += part.written
            self._unpaired_keys |= part.unpaired_keys
            near_misses.merge(part.near_misses)
        await self._run.compute(near_misses.look_at_keys)
        self._check_whole(near_misses)
        return parts

    async def scan(self, file: File, survey: Survey) -> None:
        await self.workers.start()
        for _, reading in await self._read(file, dealing.scan, survey.blank()):
            if reading.error:
                raise reading.error
            survey.merge(reading.found)

    async def _survey(self) -> Surveyed:
        """Every piece, or those up to one that is certain to fail the run."""
        files = self._files
        routes = await self._save([self._route(each.file) for each in files])
        tasks = [
            self._run.spawn(self._read(each.file, dealing.sample_keys, ref))
            for each, ref in zip(files, routes, strict=True)
        ]
        surveyed: Surveyed = []
        for task in tasks:
            surveyed += await task
            if not surveyed[-1][1].extent.complete:
                break
        return surveyed

    async def _deal(self, surveyed: Surveyed) -> Batches:
        workers, inputs = self.workers, self._inputs
        bounds = key_bounds([reading.found for _, reading in surveyed], workers.slots, workers.memory)
        block = Budget(workers.memory, len(inputs)).block

        def save() -> list[Ref]:
            with workers.shared.attempt("routes") as file:
                refs = [file.add(bounds)]
                for piece, reading in surveyed:
                    refs.append(file.add(route := self._route(piece.file)))
                    for intake, after in zip(route.intakes, reading.found.intakes, strict=True):
                        intake.follow(after)
            return refs

        bounds_ref, *routes = await in_thread(save)
        results = [
            workers.submit(dealing.deal, piece, route, bounds_ref, block)
            for (piece, _), route in zip(surveyed, routes, strict=True)
        ]
        batches: Batches = [[[] for _ in inputs] for _ in range(len(bounds or ()) + 1)]
        for (piece, reading), result in zip(surveyed, results, strict=True):
            dealt = await self._accept(piece, reading, result)
            for number, refs in dealt.ranges.items():
                batches[number][self._files[piece.file.id.number].input] += refs
        return batches

    async def _accept(
        self, piece: Piece, surveyed: Reading[KeySample], result: Callable[[], Awaitable[Dealt]]
    ) -> Dealt:
        dealt = await result()
        for ref in dealt.bad:
            rejects = self._files[piece.file.id.number].source.context.rejects
            error = rejects.add(await self.workers.load(ref), counted=False)[1]
            await rejects.flush()
            if error:
                raise error
        if dealt.error:
            raise dealt.error
        if not (
            dealt.extent.complete and surveyed.extent.complete and same_place(dealt.extent.end, surveyed.extent.end)
        ):
            raise replaced(piece.file.id.name)
        counts = self._env.inputs.of(piece.file.id)
        counts.add(dealt.read, dealt.skipped)
        self._counts.events.update(+Counter(late=dealt.behind))
        counts.progress((piece.file.size + 2 * piece.offsets.stop) // 3)  # the survey counts for a third
        self._count_stored(dealt.stored)
        return dealt

    def _check_whole(self, near_misses: NearMisses) -> None:
        tables, names = self._counts.tables, [input.name for input in self._inputs]
        if isinstance(self._step.options, DiffOptions):
            report_no_matches(tables["flags"], names, near_misses)
            for at_end in (False, True):
                check_deletions(tables["flags"], self._step.options.max_deleted, names[1], at_end=at_end)
        if isinstance(self._step.options, JoinOptions):
            in_a = sum(self._env.inputs.of(each.file.id).read for each in self._files if each.input == 0)
            if tables["unpaired"]["a"] == in_a:
                report_no_pairs(names, self._unpaired_keys)

    def _count_stored(self, size: int) -> None:
        self._stored += size
        if (quota := self._env.options.max_spool) and self._stored > quota:
            raise ResourceError(
                f"the records in shared storage have reached the limit of {size_text(quota)}.",
                say("Raise {--max-spool}."),
            )

    def _route(self, file: File) -> Route:
        routed = self._files[file.id.number]
        limit = routed.source.context.rejects.limit_for(file.id) if file.limits.rejects else 0
        return Route(routed.intakes, math.inf if limit is None else limit)

    async def _read(self, file: File, task: Task, *arguments: object) -> list[tuple[Piece, Reading[Any]]]:
        def passed(piece: Piece) -> None:
            counts.progress(max(counts.bytes_read, piece.offsets.stop // 3))

        counts = self._env.inputs.of(file.id)
        return await read_pieces(self.workers, file, piece_size(self.workers, self._total), passed, task, *arguments)

    async def _save(self, values: Sequence[object]) -> list[Ref]:
        return await in_thread(partial(self.workers.shared.save_each, values))
