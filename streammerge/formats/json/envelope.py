"""The objects around an array of records, as in `{"data": {"items": [...]}, "next": null}`."""

import re
from collections.abc import Sequence
from dataclasses import field

from streammerge.errors import shown, suggest
from streammerge.kernel import json
from streammerge.kernel.texts import Texts
from streammerge.records.rows.json_members import Members
from streammerge.structs import dataclass

_STRING = rb'"(?:[^"\\]|\\.)*+"'
_NAME = re.compile(rb"\s*,?\s*(" + _STRING + rb")\s*:\s*(?=\S)")
_SCALAR = re.compile(rb"(?:" + _STRING + rb"|[-+.\w]+)(?=\s*[,}])")
_OPENING, _CLOSING = re.compile(rb"\s*(\S)"), re.compile(rb"\s*}")
_UNFINISHED = re.compile(rb'\s*,?\s*(?:"(?:[^"\\]|\\.)*+(?:\\|"\s*:?\s*)?)?', re.DOTALL)


@dataclass
class Envelope:
    """Follows a path through one document after another, and passes over all that is beside it."""

    steps: Sequence[str]
    depth: int = 0  # how many of the objects on the path are open
    is_found: bool = False  # in this document
    names: list[str] = field(default_factory=list)  # those that the last object has had instead

    def advance(self, data: bytes) -> tuple[int, bool]:
        """How many bytes it has used, and whether they end with the array's bracket. It raises ValueError."""
        at = 0
        while (step := self._step(data, at)) is not None:
            at, is_at_array = step
            if is_at_array:
                return at, True
        return at, False

    def _step(self, data: bytes, at: int) -> tuple[int, bool] | None:
        if not self.depth:
            opening = _OPENING.match(data, at)
            return self._enter(opening[1], opening.end(), "the document") if opening else None
        if closing := _CLOSING.match(data, at):
            if not self.is_found:
                path = shown(".".join(self.steps[: self.depth]))
                raise ValueError(
                    f"the document has no member {path}.", suggest(self.steps[self.depth - 1], self.names, "members")
                )
            self.depth -= 1
            self.is_found = self.depth > 0
            return closing.end(), False
        if not (named := _NAME.match(data, at)):
            if _UNFINISHED.fullmatch(data, at):
                return None
            raise ValueError("the JSON around the records is malformed.", "Correct it, or export it again.")
        name, at = (json.texts(Texts.of([named[1]]))[0] or b"").decode(errors="replace"), named.end()
        if name == self.steps[self.depth - 1]:
            path = shown(".".join(self.steps[: self.depth]))
            if self.is_found:
                raise ValueError(f"the document has the member {path} twice.", "Correct it, or export it again.")
            return self._enter(data[at : at + 1], at + 1, path)
        self.names = [*self.names[-99:], name]
        if data[at] in b"{[":
            values = json.documents(data[at:], 0, 0, most=1)[0]
            return (at + int(values.sizes[0]), False) if len(values) else None
        return (scalar.end(), False) if (scalar := _SCALAR.match(data, at)) else None

    def _enter(self, opening: bytes, at: int, what: str) -> tuple[int, bool]:
        self.is_found, self.names = self.depth == len(self.steps), []
        if opening != (b"[" if self.is_found else b"{"):
            raise ValueError(
                f"{what} is not an {'array' if self.is_found else 'object'}.", "Check the path after the #."
            )
        self.depth += not self.is_found
        return at, self.is_found


def path_to_records(record: Texts) -> str | None:
    """To the longest array of objects in a record, if it has one."""
    level, found = {"": record}, dict[str, int]()
    for _ in range(4):
        owners, level = level, {}
        for path, value in owners.items():
            members = Members(value)
            level |= {f"{path}.{name}": members.column(name) for name in members.names[:100] if "." not in name}
        found |= {
            path: len(items)
            for path, own in level.items()
            if (items := json.elements(own)[1]).first_bytes()[:1].tobytes() == b"{"
        }
        level = dict(list(level.items())[:100])
    return max(found, key=found.__getitem__)[1:] if found else None
