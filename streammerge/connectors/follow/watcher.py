"""Following a path, or a glob: each file that matches one, now or later, is an input under whatever name it gets."""

import logging
import os
from collections.abc import Mapping
from typing import Any

from streammerge.connectors.connector import InputSpec
from streammerge.connectors.files.file_bytes import is_glob, matches, path_status
from streammerge.connectors.files.settings import name_in
from streammerge.connectors.follow.followed import Followed
from streammerge.connectors.follow.track import Track
from streammerge.connectors.follow.tracker import Tracker
from streammerge.describing.input import Input, ReadContext
from streammerge.errors import shown
from streammerge.formats.names import from_name
from streammerge.plan.description import Description, Pace
from streammerge.records.origin import InputId
from streammerge.runtime.counts import InputCounts
from streammerge.runtime.environment import Environment

log = logging.getLogger("streammerge")


async def follow(context: ReadContext, spec: InputSpec, path: str) -> list[Input]:
    tracker = await tracker_for(context, spec, path)
    context.run.spawn(tracker.watch())
    if is_glob(path):
        return Watcher(context, spec, path, tracker).start()
    return [Followed(context, (spec.name,), spec.name, spec.options, path, tracker).start()]


async def tracker_for(context: ReadContext, spec: InputSpec, path: str) -> Tracker:
    """It has found the files that the state knows, and has refused any loss."""
    env, scope = context.env, context.state.under("inputs", spec.name)
    if is_glob(path):
        env.places.follow(path)
        if not scope.saved("tracks"):
            _warn_of_clashes(env, path)
    else:
        if not scope.saved("tracks"):  # else the name may be vacant for a moment of a rotation
            path_status(path)
        env.places.read(path)
    tracker = scope.keep("tracks", Tracker(env, spec, path))
    await tracker.settle()
    return tracker


def _warn_of_clashes(env: Environment, pattern: str) -> None:
    """A file that is there before the job has written any may be an input that only has an output's name."""
    examples = {output: path for path in matches(pattern) if (output := env.places.routed_to(path))}
    for output, path in examples.items():
        log.warning("files that fit the output %s are not read, such as %s.", shown(output, 400), shown(path, 400))


class Watcher(Input):
    """A followed name is a member from when it first matches until its last record has gone through the step."""

    is_examined = False

    def __init__(self, context: ReadContext, spec: InputSpec, pattern: str, tracker: Tracker) -> None:
        format, id = spec.options.format or from_name(pattern)[0], InputId(-1, spec.name, key=(spec.name,))
        declared = Description(id, Pace.ENDLESS, spec.options, format, is_pattern=True, silent=False, live=True)
        super().__init__(declared, context.run.channel(spec.name, live=True))
        self.context, self.spec, self.tracker = context, spec, tracker
        self.members: dict[int, Member] = {}  # by number
        self._pattern = pattern
        self._retired: InputCounts | None = None

    def start(self) -> list[Input]:
        self.context.state.under("inputs", self.name).keep("glob", self)
        self._newcomers()
        if not self.members:
            log.warning("no file matches %s yet; waiting for one.", shown(self._pattern, 400))
        self.context.run.spawn(self._admit_newcomers())
        return [self, *self.members.values()]

    def free(self, member: "Member") -> None:
        """Forget a member, but for its counts."""
        del self.members[member.number]
        member.count_as_reader(False)
        self._count_retired(self.context.env.inputs.remove(member.id).snapshot())

    def snapshot(self) -> dict[str, Any]:
        members = [[member.number, member.name] for member in self.members.values()]
        return {"members": members, "retired": self._retired and self._retired.snapshot()}

    def restore(self, saved: Mapping[str, Any]) -> None:
        if saved["retired"]:
            self._count_retired(saved["retired"])
        for number, name in saved["members"]:
            self._add(number, name)

    def _count_retired(self, counts: Mapping[str, int]) -> None:
        self._retired = self._retired or self.context.env.inputs.add(
            self.name, "line", self.context.options, self.id.key
        )
        self._retired.restore(counts)

    async def _admit_newcomers(self) -> None:
        await self.context.run.begun.wait()
        while True:
            await self.tracker.next_survey()
            for member in self._newcomers():
                self.context.admit(member)

    def _newcomers(self) -> list[Input]:
        firsts = [self.tracker.open_tracks(number)[0] for number in self.tracker.inputs() if number not in self.members]
        return [self._add(track.input, name_in(self.spec.folder, track.location.name)) for track in firsts]

    def _add(self, number: int, name: str) -> Input:
        member = self.members[number] = Member(self, number, name)
        return member.start()


class Member(Followed):
    """One file of a followed glob, and those that take its name in turn. It ends with the last of them."""

    def __init__(self, watcher: Watcher, number: int, name: str) -> None:
        spec, key = watcher.spec, (watcher.spec.name, str(number))
        super().__init__(
            watcher.context, key, name, spec.options_of(name), os.path.join(spec.folder, name), watcher.tracker
        )
        self.number, self._watcher = number, watcher

    def retire(self) -> None:
        self._watcher.free(self)

    def finish(self, track: Track) -> None:
        super().finish(track)
        self.exhausted = not self.tracker.open_tracks(self.number)
