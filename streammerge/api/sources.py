"""Streams that are made from inputs and from lists."""

import logging
from collections.abc import AsyncIterable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, Unpack, overload

from streammerge.api.keywords import Path, ReadKeywords
from streammerge.api.stream import Frame, LazyFrame, Stream, is_frame
from streammerge.connectors.connector import DeclaredInput, input_spec
from streammerge.connectors.http.settings import ServerOptions, server_options
from streammerge.connectors.python.iterable import IterableInput
from streammerge.describing.input import Input, ReadContext
from streammerge.formats.options import InputOptions
from streammerge.jobs.hold_ups import HoldUps
from streammerge.options.declare import declared, read_values
from streammerge.options.wording import LIBRARY, speaking
from streammerge.plan.nodes import Port
from streammerge.runtime.options import RunOptions
from streammerge.structs import dataclass

T = TypeVar("T")
_OF_FRAMES = "explode", "rename", "types", "nulls", "timezone"


@overload
def read(path: Path, *, query: str | None = None, **options: Unpack[ReadKeywords]) -> Stream[dict[str, Any]]: ...
@overload
def read(path: Frame | LazyFrame, **options: Unpack[ReadKeywords]) -> Stream[dict[str, Any]]: ...
@overload
def read(*, connector: str, server: Mapping[str, Any] | None = None, **keys: Any) -> Stream[dict[str, Any]]: ...
@speaking(LIBRARY)
def read(
    path: Path | Frame | LazyFrame | None = None, *, server: Mapping[str, Any] | None = None, **keys: Any
) -> Stream[dict[str, Any]]:
    """The records of a file, a named pipe, `-`, a glob or a data frame. As an input to a merge, each match is an input.

    With `connector=` it is any input of a job file, and takes that input's keys. `server` is the table of that name.
    """
    of_run = declared(RunOptions)
    own = {name: value for name, value in keys.items() if name not in of_run}
    if is_frame(path) and not isinstance(path, Stream):
        port = _port_of_frame(path, own)
    else:
        spec = input_spec(own if path is None else {"path": path, **own})
        served = partial(_Served, server=server_options(server or {})) if spec.settings.served else None
        port = spec.port(served)
    return Stream(port, read_values(of_run, {name: keys[name] for name in keys.keys() - own.keys()}), is_input=True)


def _port_of_frame(frame: object, given: Mapping[str, Any]) -> Port:
    """It takes only the options that say what its values mean."""
    from streammerge.connectors.python.frames import FrameInput

    known = {name: each for name, each in declared(InputOptions).items() if name in _OF_FRAMES}
    return Port(FrameInput(frame=frame, options=InputOptions(**read_values(known, given))))


def from_batches(batches: AsyncIterable[Sequence[T]] | Iterable[Sequence[T]]) -> Stream[T]:
    """The records of a source that gives them in lists."""
    return Stream(Port(IterableInput(items=batches, batched=True)), {}, is_input=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Served(DeclaredInput):
    """An input that has a server to itself."""

    server: ServerOptions

    async def open(self, context: ReadContext) -> list[Input]:
        from streammerge.connectors.http.posts import Endpoints
        from streammerge.daemon.server import serve
        from streammerge.daemon.status import Status

        env, name, inputs = context.env, self.spec.name, await super().open(context)
        status = Status(env, HoldUps(env, lambda: inputs), stage="running")
        url = await env.listeners.enter_async_context(
            serve(self.server, {name: env.shared(Endpoints).pop(name)}, status)
        )
        logging.getLogger("streammerge").info("serving on %s", url)
        return inputs
