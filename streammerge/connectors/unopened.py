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
from streammerge.runtime.state import PartName, Scope
from streammerge.structs import dataclass


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckedInput(DeclaredInput):
    async def open(self, context: ReadContext) -> list[Input]:
        spec = self.spec
        if isinstance(spec.settings, FileInput) and is_followed(spec):
            await tracker_for(context, spec, path_of(spec))
        saved = context.state.under("inputs", spec.name).unclaimed()
        described = {name[1:-1]: each["layout"] for name, each in saved.items() if name[-1] == "description"}
        context, is_file = replace(context, state=Scope()), isinstance(spec.settings, FileInput)
        options = spec.options if is_file else payload_options(spec.options)
        pace = (
            pace_of_logs(spec)
            if not is_file
            else Pace.ENDLESS
            if is_followed(spec)
            else Pace.OPEN
            if spec.options.follow
            else Pace.STORED
        )
        if spec.connector.reader:
            return await super().open(context)
        if any(described.values()):  # the state describes each member, as it would for a run
            return [_StandIn(context, spec, key, options, pace) for key in described]
        files = [file for file in await self._files(context.env) if not file.is_stream] if is_file else []
        inputs: list[Input] = [FileSource(context, each, spec.options_of(each.name), pace).start() for each in files]
        return inputs or [_StandIn(context, spec, (spec.name,), options, max(pace, Pace.PIPED))]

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

    def __init__(self, context: ReadContext, spec: InputSpec, key: PartName, options: InputOptions, pace: Pace) -> None:
        is_file = isinstance(spec.settings, FileInput)
        counts = context.env.inputs.add(key[-1], "line", context.options, key, sender=not is_file)
        layout = named_layout(options, options.format)
        declared = Description(
            counts.id,
            pace,
            spec.of_files.get(key[-1], options),
            options.format,
            is_pattern=is_file
            and is_followed(spec)
            and is_glob(path_of(spec))
            and len(key) == 1
            and context.env.resumed,
            silent=not layout,
            layout=layout and replace(layout, tentative=layout.open),
            live=pace > Pace.STORED,
        )
        super().__init__(declared, context.run.channel(spec.name, live=True))
