"""HTTP inputs: a body is checked whole, then journalled whole, and only then acknowledged."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from streammerge.connectors.http.bodies import Bodies
from streammerge.connectors.http.guards import Refusal
from streammerge.connectors.http.settings import HttpInput, ServerOptions
from streammerge.connectors.journal.cutter import whole_payload
from streammerge.connectors.journal.journal import Journal, JournalEnded, JournalFull, journal_for
from streammerge.connectors.messages import InputContext, MessageLog, payload_options
from streammerge.errors import DataError, Error, RecordTooLong, shown, suggest
from streammerge.formats.decoding import Ahead
from streammerge.formats.options import InputOptions
from streammerge.formats.text_reader import TextReader
from streammerge.records.origin import InputId
from streammerge.runtime.threads import in_thread
from streammerge.structs import cached_property, dataclass

_ON_THE_LOOP = 128 << 10  # a smaller body is checked sooner than a thread can be handed it
_PIECE = 256 << 10
_STOPPING = "the job is stopping.", "Send it again with the same Idempotency-Key."


class Endpoints(dict[str, "PostedInput"]):
    """The inputs that a run's server takes records for, by name."""


@dataclass(frozen=True)
class PostedInput:
    options: HttpInput
    input: InputOptions
    journal: Journal
    max_record_size: int

    @cached_property
    def body_options(self) -> InputOptions:
        return replace(payload_options(self.input), encoding=self.input.encoding, skip_rows=self.input.skip_rows)


@asynccontextmanager
async def open_logs(settings: HttpInput, context: InputContext) -> AsyncIterator[Sequence[MessageLog]]:
    """The run's server finds the input among its `endpoints`."""
    async with journal_for(settings, context) as journal:
        context.env.shared(Endpoints)[context.name] = PostedInput(
            settings, context.options, journal, context.max_record_size
        )
        yield [journal]


class Posts:
    """Answers POST /inputs/NAME and POST /inputs/NAME/end."""

    def __init__(self, options: ServerOptions, inputs: Mapping[str, PostedInput], stopping: Callable[[], bool]) -> None:
        self._inputs, self._bodies, self._stopping = inputs, Bodies(options), stopping
        self._checking = asyncio.Semaphore(2)

    async def answer(self, request: Request) -> Response:
        path = request.path_params["name"]
        name = path if path in self._inputs else path.removesuffix("/end")
        if not (posted := self._inputs.get(name)):
            remedy = suggest(name[:200], self._inputs, "http inputs")
            raise Refusal(404, f"there is no http input {shown(name)}.", remedy)
        async with self._bodies.holding(request, posted.options.max_body) as body:
            if self._stopping():
                raise Refusal(503, *_STOPPING)
            with _journal_refusals():
                if name != path:
                    return await _end(posted, body)
                return await self._take(posted, body, request.headers.get("idempotency-key") or None)

    async def _take(self, posted: PostedInput, body: bytes, key: str | None) -> Response:
        check = partial(_checked, body, posted)
        if len(body) <= _ON_THE_LOOP:
            payload, count = check()
        else:
            async with self._checking:
                payload, count = await in_thread(check)
        taken = not payload or await posted.journal.append(payload, key)
        return JSONResponse({"accepted": count if taken else 0, "duplicate": not taken})


async def _end(posted: PostedInput, body: bytes) -> Response:
    if not posted.options.allow_end:
        raise Refusal(403, "this input cannot be ended by a request.", "Give it allow_end = true.")
    if body.strip():
        raise Refusal(400, "the request that ends an input has no body.", "Post the records first.")
    await posted.journal.end()
    return JSONResponse({"ended": True})


@contextmanager
def _journal_refusals() -> Iterator[None]:
    try:
        yield
    except JournalFull as error:
        raise Refusal(503, error.problem, error.remedy) from None
    except JournalEnded as error:
        raise Refusal(409, error.problem, error.remedy) from None
    except Error:  # the journal's reader reports it, and the sender has no use for the paths in it
        raise Refusal(503, *_STOPPING) from None


def _checked(body: bytes, posted: PostedInput) -> tuple[bytes, int]:
    """The payload to journal, and the number of its records."""
    options = posted.body_options
    reader = TextReader(InputId(0, "the body"), options, options.format, posted.max_record_size)
    count = 0
    try:
        for start in range(0, len(body), _PIECE):
            ahead = Ahead.MORE if start + _PIECE < len(body) else Ahead.END
            for parsed in reader.push(body[start : start + _PIECE], ahead):
                for bad in parsed.bad[:1]:
                    raise bad.place.error(bad.problem, bad.remedy, bad.kind)
                count += len(parsed.batch or ())
    except DataError as error:
        status = 413 if isinstance(error, RecordTooLong) else 400
        where = f"line {error.line}: " if error.line else ""
        raise Refusal(status, where + error.problem, error.remedy, error.line) from None
    payload = whole_payload(body, posted.input)
    return b"" if payload.isspace() else payload, count
