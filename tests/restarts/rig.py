"""A job in this process and on the virtual clock, so that it can be stopped between any two steps of its work.

Every computation becomes a point at which the job waits, and at which a checkpoint may be taken or the job killed.
"""

import asyncio
import json
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from unittest.mock import patch

from streammerge.connectors.connector import CONNECTORS
from streammerge.daemon.service import serve_job
from streammerge.errors import Error
from streammerge.extend import Connector, InputSettings, Messages, option, values
from streammerge.jobs.file import read_job
from streammerge.runtime.budget import Budget
from streammerge.runtime.disk import Disk
from streammerge.runtime.environment import Environment
from streammerge.runtime.run import Run
from tests.daemon.job_rig import append, records_of, toml


@dataclass(frozen=True, kw_only=True)
class SenderInput(InputSettings):
    """A network input whose messages are the lines of a file."""

    file: str = option("", values.PATH, "The file.")


@dataclass
class SenderLog:
    name: str
    path: Path
    at: int = 0

    async def seek(self, cursor):
        self.at = cursor["$at"] if cursor else 0  # a key that looks like the state's own marks
        return {"$at": self.at}

    async def read(self, size):
        while not (payloads := self.path.read_bytes().splitlines()[self.at :][: 1 + size // 20]):
            await asyncio.sleep(0.1)
        self.at += len(payloads)
        return Messages(payloads, {"$at": self.at})

    async def release(self, cursor):
        pass


@asynccontextmanager
async def _open_sender(settings, context):
    yield [SenderLog(context.name, Path(settings.file))]


SENDER = Connector("sender", input=SenderInput, source=_open_sender)


class _Unsynced(Disk):
    def _sync(self, descriptor, path):
        pass


class Rig:
    def __init__(self, folder, job, seed=0):
        self.folder, self.task, self.outcome = Path(folder), None, None
        self.random = Random(seed)
        self._countdown = self._run = None
        self.configure(job)

    def configure(self, job):
        (self.folder / "job.toml").write_text(toml({"state": "job.state", **job}))

    @contextmanager
    def patched(self, block=1 << 16):
        async def compute(run, function, size=None, remote=False):
            self._run = run
            if self.random.random() < 0.4:
                self._env.checkpoint_wanted.set()
            await asyncio.sleep(0.0001)
            if self._countdown is not None:
                self._countdown -= 1
                if self._countdown < 0:
                    self._reached.set()
            return function()

        async def in_thread(function, **keywords):
            return function()

        def new_environment(env, *arguments, made=Environment.__init__):
            made(env, *arguments)
            self._env = env

        with ExitStack() as stack:
            stack.enter_context(patch.object(Environment, "__init__", new_environment))
            stack.enter_context(patch.object(Run, "compute", compute))
            stack.enter_context(patch.object(Budget, "block", block))
            stack.enter_context(patch.dict(CONNECTORS.own, sender=f"{__name__}:SENDER"))
            stack.enter_context(patch("anyio.to_thread.run_sync", in_thread))
            stack.enter_context(patch("streammerge.jobs.execution._BREATH", 0))
            yield self

    def start(self):
        self._stop = asyncio.Event()
        job = read_job(str(self.folder / "job.toml"))
        self.task = asyncio.create_task(serve_job(job, self._stop, disk=_Unsynced()))

    async def settle(self, seconds=2.5):
        await asyncio.wait([self.task], timeout=seconds)

    async def work(self, steps):
        """Wait until the job has made so many more computations, or has gone quiet."""
        self._countdown, self._reached = steps, asyncio.Event()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._reached.wait(), 1.5)
        self._countdown = None

    async def read_ahead(self):
        """Lift the bounds on the queues. How far a job that is held back has read is no part of its result."""
        for channel in self._run.starvation.inputs if self._run else ():
            channel.want(10**6)
        await self.settle()

    async def stop(self, *, kill=False):
        """Gives the summary, or the error that ended the job."""
        self.task.cancel() if kill else self._stop.set()
        await asyncio.wait([self.task])
        try:
            self.outcome = None if self.task.cancelled() else self.task.result()
        except Error as error:
            self.outcome = error
        return self.outcome

    async def run(self, *, kill=False, **added):
        """Add records to files, and run until all is quiet."""
        for name, records in added.items():
            append(self.folder / f"{name}.jsonl", "".join(json.dumps(record) + "\n" for record in records))
        self.start()
        await self.settle()
        return await self.stop(kill=kill)

    def records(self, name="out.jsonl"):
        return records_of(self.folder / name)

    def numbers(self):
        return [record.get("n") for record in self.records()]
