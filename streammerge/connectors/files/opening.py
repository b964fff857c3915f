"""Opening a file input: which files its path stands for, and how each is read."""

import os
from dataclasses import replace
from functools import partial

from streammerge.connectors.connector import InputSpec
from streammerge.connectors.files.file_bytes import InputFile, is_glob, is_zip, matches, path_status
from streammerge.connectors.files.partitions import partition_of
from streammerge.connectors.files.settings import FileInput, name_in
from streammerge.connectors.files.source import FileSource
from streammerge.describing.input import Input, ReadContext
from streammerge.errors import UsageError, shown
from streammerge.formats.names import FORMATS, from_name
from streammerge.formats.options import InputOptions
from streammerge.messages import say
from streammerge.options.urls import is_url, public
from streammerge.plan.description import Pace
from streammerge.runtime.environment import Environment
from streammerge.runtime.obstacles import Obstacle, held_by
from streammerge.runtime.threads import in_thread


async def open_files(spec: InputSpec, context: ReadContext) -> list[Input]:
    if is_followed(spec):
        from streammerge.connectors.follow.watcher import follow

        return await follow(context, spec, path_of(spec))
    inputs: list[Input] = []
    for file in await find_files(spec, context.env):
        pace = Pace.OPEN if spec.options.follow else Pace.PIPED if file.is_stream else Pace.STORED
        inputs.append(FileSource(context, file, spec.options_of(file.name), pace).start())
    return inputs


def path_of(spec: InputSpec) -> str:
    assert isinstance(spec.settings, FileInput)
    return spec.settings.path_in(spec.folder)


def is_followed(spec: InputSpec) -> bool:
    path = path_of(spec)
    return spec.options.follow and not is_url(path) and (is_glob(path) or _can_grow(path, spec.options))


async def find_files(spec: InputSpec, env: Environment) -> list[InputFile]:
    if is_url(path := path_of(spec)):
        reason = f"waiting for {shown(public(path), 400)}, whose server has not answered"
        with held_by(Obstacle("silent", reason, "Check the address, and that it can be reached."), env.obstacles):
            return await in_thread(partial(_files, spec, env))
    for file in (files := _files(spec, env)):
        if env.folder and file.is_stream:
            problem = f"the pipe {shown(file.path, 400)} cannot be read again after a crash."
            raise UsageError(problem, "Give it as standard input.")
    return files


def _files(spec: InputSpec, env: Environment) -> list[InputFile]:
    if is_url(path := path_of(spec)):
        from streammerge.connectors.object_store.source import objects_at

        if spec.options.follow:
            raise UsageError(f"{public(path)} is an object, which cannot be followed.", say("Leave {--follow} out."))
        found = objects_at(path)
    elif is_glob(path):
        # A glob may match the job's own output. The first time, that may be a file that it is about to destroy.
        paths = [each for each in matches(path) if not (env.resumed and env.places.output_at(each))]
        if not paths:
            raise UsageError(f"no file matches {shown(path, 400)}.", "Check the pattern and the current folder.")
        found = [InputFile(each, name_in(spec.folder, each), path_status(each)) for each in paths]
    else:
        found = [InputFile(path, path, path_status(path))]
    for file in found:
        env.places.read(file.path, once=file.is_stream)
    assert isinstance(spec.settings, FileInput)
    found = [replace(file, part=spec.settings.file_and_sheet(spec.folder)[1]) for file in found]
    if [file.path for file in found] == [path]:
        return [replace(found[0], name="stdin" if spec.name == "-" else spec.name, key=(spec.name,))]
    return [
        replace(file, key=(spec.name, file.name), partition=partition_of(public(file.path), public(path)))
        for file in found
    ]


def _can_grow(path: str, options: InputOptions) -> bool:
    format, compression = from_name(path)
    is_file = path != "-" and (os.path.isfile(path) or not os.path.exists(path))
    return is_file and not (compression or is_zip(path)) and not FORMATS[options.format or format or "csv"].binary
