"""The wiring of a match."""

import logging
from collections.abc import Sequence
from typing import Any, cast

from streammerge.messages import say
from streammerge.operations.match.binding import BoundMatch, bind_match, uses_of_match
from streammerge.operations.match.cautions import Cautions
from streammerge.operations.match.facts import FactKeyer
from streammerge.operations.match.options import DIFFERS, FLAGS, MATCHED, MatchOptions
from streammerge.operations.match.passes import Passes
from streammerge.operations.match.proof import Proof
from streammerge.operations.match.report import findings_of
from streammerge.operations.match.results import Results
from streammerge.operations.sides.listing import Lister
from streammerge.operations.sides.notes import notes_on_inputs
from streammerge.operations.step import Step, StepNode
from streammerge.plan.schema import Schema
from streammerge.plan.uses import Uses
from streammerge.report.findings import Findings

log = logging.getLogger("streammerge")


class Match(Step[MatchOptions, BoundMatch]):
    @classmethod
    def bind(cls, node: StepNode, inputs: Sequence[Schema]) -> BoundMatch:
        return bind_match(node.name, cast(MatchOptions, node.options), inputs)

    @classmethod
    def uses(cls, options: MatchOptions, index: int, inputs: Sequence[Schema], wanted: Uses) -> Uses:
        return uses_of_match(options, index, wanted)

    def start(self) -> None:
        self.run.budget.add_sorters(2)
        self._flags = self.context.counts.table("flags", FLAGS)
        self._proof = Proof([schema.name for schema in self.schemas], has_amounts=bool(self.settings.amounts))
        self._lister = Lister(self.settings, lambda: self.schema, own=("flag",)) if self.settings.report else None
        self._notes: list[str] = []
        super().start()

    async def operate(self) -> None:
        options = self.settings
        await self.hear(records=True)
        for input in self.stages:
            input.drain()
        self.begin()
        results = Results(self.run, self.channel, options, lambda: self.bound, self._proof, self._flags, self._lister)
        keyers = [cast(FactKeyer, input.intake.keyer) for input in self.stages]
        cautions = Cautions(self, keyers)
        passes = Passes(self.run, options.each_pass, keyers, results, cautions)
        await passes.match([input.channel for input in self.stages])
        self._proof.check()
        await cautions.tell()
        self._notes = cautions.notes
        self._warn_of_signs()

    def _warn_of_signs(self) -> None:
        inputs = self._proof.inputs
        if not (self._flags[MATCHED] or self._flags[DIFFERS]) and inputs.amount_a * inputs.amount_b < 0:
            advice = "nothing matches, and the totals have opposite signs. To turn one side's, compute it with {-c}."
            log.warning("%s", say(advice, about=self.schemas[1].name))

    def results(self) -> dict[str, Any]:
        return {"proof": self._proof.summary()}

    def findings(self) -> Findings:
        notes = [*self._notes, *notes_on_inputs(self.context.env, self.schemas, self.settings.folding)]
        return findings_of(self.settings, self._proof.summary(), notes, self._lister)
