"""Following a path, or a glob: each file that matches one, now or later, is an input under whatever name it gets."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from streammerge.connectors.connector import InputSpec
from streammerge.connectors.files.file_bytes import is_glob, matches, path_status
from streammerge.connectors.files.settings import name_in
from streammerge.connectors.follow.followed import Followed
from streammerge.connectors.follow.track import Track
from streammerge.connectors.follow.tracker import Tracker
from streammerge.errors import shown
from streammerge.formats.names import from_name
from streammerge.runtime.counters import InputCounts
from streammerge.runtime.feed import Arrivals, Feed, Later, Requirements, Traits
from streammerge.runtime.run import Run

log = logging.getLogger("streammerge")


async def follow(run: Run, requirements: Requirements, spec: InputSpec, path: str) -> list[Feed]:
    scope = requirements.state.under("inputs", spec.name)
    if is_glob(path):
        run.places.follow(path)
        if not scope.saved("tracks"):
            _warn_of_clashes(run, path)
    else:
        if not scope.saved("tracks"):  # else the name may be vacant for a moment of a rotation
            path_status(path)
        run.places.read(path)
    tracker = scope.keep("tracks", Tracker(run, spec, path))
    await tracker.settle()
    if is_glob(path):
        feeds = Watcher(run, requirements, spec, path, tracker).start()
    else:
        feeds = [Followed(run, requirements, (spec.name,), spec.name, spec.options, path, tracker).start()]
    if not requirements.preview:
        run.spawn_beside(tracker.watch(), feeds[-1].channel)
    return feeds


def _warn_of_clashes(run: Run, pattern: str) -> None:
    """A file that is there before the job has written any may be an input that only has an output's name."""
    examples = {output: path for path in matches(pattern) if (output := run.places.routed_to(path))}
    for output, path in examples.items():
        log.warning("files that fit the output %s are not read, such as %s.", shown(output, 400), shown(path, 400))


class Watcher(Arrivals):
    """A followed name is a member from when it first matches until its last record has gone through the step."""

    def __init__(self, run: Run, requirements: Requirements, spec: InputSpec, pattern: str, tracker: Tracker) -> None:
        traits = Traits(endless=True, never_ends=True)
        super().__init__((spec.name,), run.channel(spec.name, live=True), traits, [Later[str | None]()])
        self.run, self.requirements, self.spec, self.options = run, requirements, spec, spec.options
        self.tracker = tracker
        self.members: dict[int, Member] = {}  # by number
        self._pattern = pattern
        self._retired: InputCounts | None = None
        if format := spec.options.format or from_name(pattern)[0]:
            self.formats[0].set(format)

    def start(self) -> list[Feed]:
        self.requirements.state.under("inputs", self.name).keep("glob", self)
        self._admit_newcomers()
        if not self.members:
            log.warning("no file matches %s yet; waiting for one.", shown(self._pattern, 400))
        return [*self.members.values(), self]

    async def next(self) -> Sequence[Feed]:
        await self.tracker.next_survey()
        return self._admit_newcomers()

    def free(self, member: "Member") -> None:
        """Forget a member, but for its counts."""
        del self.members[member.number]
        member.scope.forget()
        member.count_as_reader(False)
        self._count_retired(self.run.counters.inputs.pop(member.key).snapshot())

    def snapshot(self) -> dict[str, Any]:
        return {
            "members": [[member.number, member.name] for member in self.members.values()],
            "retired": self._retired and self._retired.snapshot(),
            "format": self.formats[0].now(),
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        if saved["format"]:
            self.formats[0].set(saved["format"])
        if saved["retired"]:
            self._count_retired(saved["retired"])
        for number, name in saved["members"]:
            self._admit(number, name)

    def _count_retired(self, counts: Mapping[str, int]) -> None:
        self._retired = self._retired or self.run.add_input(self.name, "line", self.requirements.options, key=self.key)
        self._retired.restore(counts)

    def _admit_newcomers(self) -> list[Feed]:
        firsts = [self.tracker.open_tracks(number)[0] for number in self.tracker.inputs() if number not in self.members]
        return [self._admit(track.input, name_in(self.spec.folder, track.location.name)) for track in firsts]

    def _admit(self, number: int, name: str) -> Feed:
        member = self.members[number] = Member(self, number, name)
        if self.formats[0].now() is None:
            self.run.spawn(self._learn_format(member.formats[0]))
        return member.start()

    async def _learn_format(self, of_member: Later[str | None]) -> None:
        if format := await of_member.get():
            self.formats[0].set(format)


class Member(Followed):
    """One file of a followed glob, and those that take its name in turn. It ends with the last of them."""

    def __init__(self, watcher: Watcher, number: int, name: str) -> None:
        spec, key = watcher.spec, (watcher.spec.name, str(number))
        path = os.path.join(spec.folder, name)
        super().__init__(watcher.run, watcher.requirements, key, name, spec.options_of(name), path, watcher.tracker)
        self.number, self._watcher = number, watcher

    def retire(self) -> None:
        self._watcher.free(self)

    def finish(self, track: Track) -> None:
        super().finish(track)
        self.exhausted = not self.tracker.open_tracks(self.number)
