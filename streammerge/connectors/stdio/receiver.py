"""Stdin as the input of a job: its whole records go to the journal."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing

from streammerge.connectors.files.pipe import PipeReader
from streammerge.connectors.journal.cutter import Cutter
from streammerge.connectors.journal.journal import Journal, journal_for
from streammerge.connectors.journal.settings import Journalled
from streammerge.connectors.messages import InputContext, MessageLog
from streammerge.errors import DataError, UsageError
from streammerge.formats.decoding import ENCODING_REMEDY
from streammerge.formats.options import InputOptions
from streammerge.messages import say
from streammerge.runtime.disk import attempt
from streammerge.runtime.threads import to_the_end

_CHUNK = 1 << 20
_NOT_JSON = "with state, standard input is taken to be JSON Lines, and this is not."


@asynccontextmanager
async def open_logs(settings: Journalled, context: InputContext) -> AsyncIterator[Sequence[MessageLog]]:
    context.env.places.read("-", once=True)
    async with journal_for(settings, context) as journal:
        await context.env.listeners.enter_async_context(copy_stdin(context.options, journal, context.max_record_size))
        yield [journal]


@asynccontextmanager
async def copy_stdin(input: InputOptions, journal: Journal, max_record_size: int) -> AsyncIterator[None]:
    """The end of stdin ends the journal. Each run has a stdin of its own, which takes the last end back.

    So enter this before reading the journal. Leaving the block does not end the input.
    """
    cutter = Cutter(input, max_record_size)
    await journal.reopen()
    with attempt("read stdin"):
        pipe = PipeReader("-")
    with closing(pipe):
        task = asyncio.create_task(_copy(pipe, cutter, journal, presumed=not input.format))
        try:
            yield
        finally:
            task.cancel()
            await to_the_end(asyncio.wait([task]))


async def _copy(pipe: PipeReader, cutter: Cutter, journal: Journal, *, presumed: bool) -> None:
    try:
        with attempt("read stdin"):
            while chunk := await pipe.read(max(1, min(_CHUNK, journal.quota // 4))):
                if payload := cutter.push(chunk):
                    # Else a piped CSV file would become nothing but rejects.
                    if presumed and payload.strip() and not payload.lstrip().startswith(b"{"):
                        raise UsageError(_NOT_JSON, say("Name its format, as in {--from:csv}."))
                    presumed = presumed and not payload.strip()
                    await journal.put(payload)
        if last := cutter.finish(whole=True):
            await journal.put(last)
        await journal.end(wait=True)
    except asyncio.CancelledError:
        if last := cutter.finish(whole=False):
            journal.put_nowait(last)
        raise
    except UnicodeError as error:
        journal.fail(DataError(f"{error}.", ENCODING_REMEDY, input=journal.name))
    except Exception as error:
        journal.fail(error)
