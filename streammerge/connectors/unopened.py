"""An input as `check` sees it. Nothing is taken from a pipe or the network, and no file is followed."""

import os
from dataclasses import replace

from streammerge.connectors.connector import DeclaredInput, InputSpec
from streammerge.connectors.files.file_bytes import InputFile, is_glob, matches
from streammerge.connectors.files.opening import find_files, is_followed, path_of
from streammerge.connectors.files.settings import FileInput
from streammerge.connectors.files.source import FileSource
from streammerge.connectors.follow.watcher import tracker_for
from streammerge.connectors.message_source import pace_of_logs
from streammerge.connectors.messages import payload_options
from streammerge.describing.input import Input, ReadContext
from streammerge.formats.options import InputOptions
from streammerge.formats.text_reader import named_layout
from streammerge.plan.description import Description, Pace
from streammerge.runtime.environment import Environment
from streammerge.runtime.state import Scope
from streammerge.structs import dataclass


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckedInput(DeclaredInput):
    async def open(self, context: ReadContext) -> list[Input]:
        spec = self.spec
        if isinstance(spec.settings, FileInput) and is_followed(spec):
            await tracker_for(context, spec, path_of(spec))
        context = replace(context, state=Scope())
        if spec.connector.reader:
            return await super().open(context)
        if not isinstance(spec.settings, FileInput):
            return [_StandIn(context, spec, payload_options(spec.options), pace_of_logs(spec), sender=True)]
        pace = Pace.ENDLESS if is_followed(spec) else Pace.OPEN if spec.options.follow else Pace.STORED
        files = [file for file in await self._files(context.env) if not file.is_stream]
        inputs: list[Input] = [FileSource(context, each, spec.options_of(each.name), pace).start() for each in files]
        return inputs or [_StandIn(context, spec, spec.options, max(pace, Pace.PIPED))]

    async def _files(self, env: Environment) -> list[InputFile]:
        """A followed glob need not match yet, and a followed name may be vacant for a moment of a rotation."""
        path = path_of(self.spec)
        if is_followed(self.spec) and is_glob(path):
            return (
                await find_files(self.spec, env)
                if any(not env.places.output_at(each) for each in matches(path))
                else []
            )
        return (
            []
            if is_followed(self.spec) and env.resumed and not os.path.exists(path)
            else await find_files(self.spec, env)
        )


class _StandIn(Input):
    is_examined = False

    def __init__(
        self, context: ReadContext, spec: InputSpec, options: InputOptions, pace: Pace, sender: bool = False
    ) -> None:
        counts = context.env.inputs.add(spec.name, "line", context.options, (spec.name,), sender=sender)
        layout = named_layout(options, options.format)
        layout = layout and replace(layout, tentative=layout.open)
        declared = Description(counts.id, pace, options, options.format, silent=not layout, layout=layout, live=True)
        super().__init__(declared, context.run.channel(spec.name))
