"""The keeper of a job's checkpoints: which one the job starts from, and storing the next.

job        its signature          parts      each part's name and snapshot
options    a digest of the rest   outputs    each sink's state
files      its files' marks       rejects    the state of the rejects file
begun      a record has moved     first      `outputs` and `rejects` before any record
finished   the summary of a job that has published its whole output
home       where the state folder was, since the signature's paths start there
publishing the summary, the drafts and the signature of a job that is about to commit its tables
failed     the last run ended on bad data or a bad option
running    the job went on after this checkpoint, so its outputs may be longer
"""

import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from streammerge.connectors.connector import InputSpec, OutputSpec, output_spec
from streammerge.connectors.files.growing_file import through_a_full_disk
from streammerge.connectors.files.sinks import Drafts
from streammerge.daemon import publishing, replaced
from streammerge.daemon.folder import FORMAT, StateFolder
from streammerge.daemon.record_files import RecordFiles
from streammerge.daemon.rejects import DurableRejects
from streammerge.daemon.signature import (
    after_a_move,
    fingerprints,
    keeps_senders,
    options_digest,
    refuse_changed,
    refuse_replaced,
    signature,
)
from streammerge.errors import ResourceError, listed
from streammerge.jobs.job import Job
from streammerge.jobs.store import Save
from streammerge.options.urls import is_url
from streammerge.runtime.counts import Summary, as_summary
from streammerge.runtime.environment import Environment
from streammerge.runtime.places import NUMBER_MARK
from streammerge.runtime.spool import Ticket
from streammerge.runtime.state import Committing, State, saved_records
from streammerge.runtime.threads import in_thread


class Keeper:
    def __init__(self, job: Job, env: Environment, folder: StateFolder) -> None:
        self.state = State()
        self.last: dict[str, Any] = {}
        self.count = 0
        self.taken_at: float | None = None
        self.rejects: DurableRejects | None = None
        self._job, self._env, self._folder = job, env, folder
        self._writing, self._has_failed = threading.Lock(), False
        self._replaced: list[tuple[OutputSpec, Any]] = []  # file outputs that it no longer has, and their states
        self._files = RecordFiles(folder.folder / "records", env.disk, env.run.spool)

    def load(self) -> None:
        """Choose the checkpoint to start from, or refuse the job. This blocks, and writes nothing."""
        job = self._job
        now: dict[str, Any] = {
            "job": signature(job),
            "options": options_digest(job),
            "files": fingerprints(job, self._env.places),
            "home": os.path.abspath(self._folder.folder),
        }
        start: dict[str, Any] = {
            "begun": False,
            "finished": None,
            "failed": False,
            "parts": {},
            "outputs": [],
            "rejects": None,
        }
        self.last = now | start | {"first": None}
        if saved := self._read():
            saved["job"] = after_a_move(saved["job"], saved.get("home", now["home"]), now["job"], now["home"])
            self.last = self._continued(saved, now, start) | now | {"failed": False}
            if saved["job"]["outputs"] == now["job"]["outputs"] and (saved["outputs"] or saved["begun"]):
                self._env.resume()
        self.state.start_from(self.last["parts"])
        if pending := self.last.get("publishing"):
            self._env.shared(Drafts).update(publishing.drafts_in(pending["drafts"], self._folder.folder))

    def create(self) -> None:
        """A new folder gets its checkpoint before anything else. This blocks."""
        if not self._folder.exists:
            self._folder.write(self.last | {"parts": []})

    def _read(self) -> dict[str, Any] | None:
        if not (found := self._folder.read()):
            return None
        format, saved = found
        try:
            if format < FORMAT:
                from streammerge.daemon.migrating import migrated

                saved = migrated(saved, format, self._job, self._files)
            return saved | {"parts": {tuple(name): self._files.load(part) for name, part in saved["parts"]}}
        except (OSError, ValueError) as error:
            if self._folder.read() != found:  # `check` has no lock, and the job is running
                return self._read()
            raise self._folder.damaged(str(error)) from None

    def _continued(self, saved: dict[str, Any], now: dict[str, Any], start: dict[str, Any]) -> dict[str, Any]:
        job, old, new = self._job, saved["job"], now["job"]
        is_other = old != new or saved["files"] != now["files"]
        is_corrected = is_other or saved["options"] not in (None, now["options"])
        kept = [old["outputs"].get(index) == output for index, output in new["outputs"].items()]

        def of_kept_outputs(states: Sequence[Any]) -> list[Any]:
            return [state if same else None for state, same in zip(states, kept, strict=False)]

        def of_other_outputs(states: Sequence[Any]) -> list[tuple[OutputSpec, Any]]:
            return [
                (self._as_output(each), state)
                for (index, each), state in zip(old["outputs"].items(), states, strict=False)
                if state and "path" in each and each != new["outputs"].get(index)
            ]

        # A job that has taken no record loses nothing by starting over. Nor does a job of files that has failed.
        if saved["failed"] and not job.is_endless:
            may_start_over = is_other or all(each.settings.can_start_over(each.folder) for each in job.outputs)
        else:
            may_start_over = not (saved["begun"] or saved["finished"]) and keeps_senders(old, new)
        if is_corrected and may_start_over:
            first = saved["first"] or saved
            if saved["failed"] or saved.get("running"):  # else what is in those files now is not the job's
                self._replaced = of_other_outputs(first["outputs"])
            return (
                saved
                | start
                | {"outputs": of_kept_outputs(first["outputs"]), "rejects": first["rejects"], "first": None}
            )
        # A job in trouble may need more than a tunable option: a longer key, or an output that has room for a field.
        if (saved["failed"] or (saved["rejects"] and saved["rejects"]["sizes"])) and len(kept) == len(old["outputs"]):
            for index, output in new["outputs"].items():  # one file cannot go on in another format
                if (before := old["outputs"][index]).get("path") == output.get("path") and "path" in output:
                    refuse_changed(_form(before), _form(output), str(self._folder.folder))
            self._replaced = of_other_outputs(saved["outputs"])
            keys = {name: key for name, key in new["operation"].items() if name.startswith("key") and saved["failed"]}
            old = old | {"outputs": new["outputs"], "operation": old["operation"] | keys}
            saved = saved | {"outputs": of_kept_outputs(saved["outputs"])}
        refuse_changed(old, new, str(self._folder.folder))
        if saved["finished"] or job.resumes:
            refuse_replaced(saved["files"], now["files"])
        return saved

    async def close_replaced(self) -> None:
        """Unless the last run stopped cleanly, those outputs may have more than the checkpoint, or an open part."""
        states = zip_longest(self._job.outputs, self.last["outputs"])
        new = [output for output, state in states if output and not state and self.last.get("running")]
        for output, state in self._replaced:
            await replaced.close(self._env, output, state, new)

    def _as_output(self, signed: Mapping[str, Any]) -> OutputSpec:
        roll = {"roll": "1G"} if NUMBER_MARK in signed["path"] else {}  # any size, since it gets no more records
        return output_spec(
            {key: value for key, value in signed.items() if key.isidentifier()} | roll, str(self._folder.folder)
        )

    async def _store(self, **changes: Any) -> None:
        def write() -> None:
            parts = self._files.dump([[name, part] for name, part in checkpoint["parts"].items()])
            with self._writing:
                self._folder.write(checkpoint | {"parts": parts, "failed": self._has_failed})
            self._files.tidy()

        checkpoint = self.last | changes
        await through_a_full_disk(partial(in_thread, write), self._env.obstacles)
        self.last, self.count, self.taken_at = checkpoint, self.count + 1, time.monotonic()

    async def intend(self, summary: Summary) -> None:
        outputs = self._job.outputs
        files = [each for each in outputs if each.connector.name != "sql"]
        paths = [each.settings.path_in(each.folder) or "" for each in files]
        if len(files) < len(outputs) and not any(is_url(path) or NUMBER_MARK in path for path in paths):
            if self.rejects:
                await self.rejects.sync()
            drafts = await in_thread(partial(publishing.noted, self._env.shared(Drafts), self._folder.folder))
            signed = {name: self.last[name] for name in ("job", "options", "files")}
            await self._store(publishing={"summary": summary, "drafts": drafts, "signed": signed})

    async def settle(self, committed: Sequence[OutputSpec]) -> Summary | None:
        """Finish a run that ended after it had `committed` all its tables, and give its summary.

        Else the job runs again, unless what it has committed is lost to its other outputs or came of other files.
        """
        if not (pending := self.last.get("publishing")):
            return None
        job, now, signed, folder = self._job, self.last, pending["signed"], self._folder.folder
        is_whole = bool(committed) and len(committed) == sum(each.connector.name == "sql" for each in job.outputs)
        is_read = any(_table_of(each) == _table_of(input) for each in committed for input in job.inputs)
        if is_whole or is_read:
            is_whole &= await in_thread(partial(publishing.publish, pending["drafts"], folder, self._env.disk))
        if is_whole:
            await self._store(finished=pending["summary"], publishing=None, **signed)
        if committed:
            refuse_changed(signed["job"], now["job"], str(folder))
            refuse_replaced(signed["files"], now["files"])
        if is_whole:
            return Summary(as_summary(pending["summary"]))
        if is_read:
            raise ResourceError(
                f"a run has changed {listed(each.name for each in committed)} and ended before all its other outputs "
                "had appeared. The job reads what it has changed, so it cannot make those again.",
                f"The files that were left have been published. See to the other outputs, and remove {folder}.",
            )
        drafts = self._env.shared(Drafts)
        self.last["publishing"] = None
        while drafts:
            Path(drafts.popitem()[0]).unlink(missing_ok=True)
        return None

    async def note_failure(self) -> None:
        """The last checkpoint stands as it is on disk, but for saying so. So does one that is still being written."""

        def write() -> None:
            with self._writing:
                self._has_failed = True
                if found := self._folder.read():
                    self._folder.write(found[1] | {"failed": True}, found[0])

        with suppress(ResourceError):  # the failure itself is the error to report
            await in_thread(write)

    @property
    def stale(self) -> bool:
        return bool(self.state.snapshot() != self.last["parts"])

    @contextmanager
    def cut(self, *, has_moved: bool, is_last: bool) -> Iterator[Save]:
        async def save(outputs: list[Any], finished: Summary | None) -> None:
            if self.rejects:
                await self.rejects.sync()
            files = {"outputs": outputs, "rejects": rejects}
            first = self.last["first"] or files
            self.last["publishing"] = None
            await self._store(parts=parts, begun=begun, finished=finished, first=first, running=not is_last, **files)

        run, parts = self._env.run, self.state.snapshot()
        rejects = self.rejects and self.rejects.snapshot(is_last=is_last)
        begun = self.last["begun"] or has_moved or any(counts.rejected for counts in self._env.inputs)
        tickets = [each for each in saved_records(list(parts.values())) if isinstance(each, Ticket)]
        for ticket in tickets:
            run.spool.retain(ticket)
        try:
            yield save
        finally:
            for ticket in tickets:
                run.spool.release(ticket)

    async def release(self) -> None:
        for name, part in list(self.state.parts.items()) if self.last["begun"] else ():
            if isinstance(part, Committing) and name in self.last["parts"]:
                await part.committed(self.last["parts"][name])


def _table_of(spec: InputSpec | OutputSpec) -> list[Any]:
    return [getattr(spec.settings, name, None) for name in ("url", "table")]


def _form(output: Mapping[str, Any]) -> dict[str, Any]:
    return {output["path"]: {name: output.get(name) for name in ("format", "delimiter")}}
