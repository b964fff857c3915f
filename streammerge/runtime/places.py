"""Which files a run reads and writes, so that it never reads its own output or overwrites an input."""

import os
import re
import stat
from pathlib import Path

from streammerge.errors import UsageError, shown
from streammerge.options.urls import is_url, plain_path, public

NUMBER_MARK = "{n}"


def numbered(pattern: str, number: int, width: int = 5) -> str:
    return pattern.replace(NUMBER_MARK, str(number).zfill(width))


def field_marks(path: str) -> list[str]:
    """The names in braces in an output's path. A folder may really have braces in its name."""

    def is_real(mark: re.Match[str]) -> bool:
        rest, slash, _ = name[mark.end() :].partition("/")
        return bool(slash) and os.path.isdir(name[: mark.end()] + rest)

    name = public(path)
    return list(dict.fromkeys(mark[1] for mark in re.finditer(r"\{([^{}/]*)\}", name) if not is_real(mark)))


class Places:
    """Outputs are reserved before inputs are opened. Whichever comes second, a clash is refused before any write."""

    def __init__(self) -> None:
        self._read: dict[object, str] = {}  # paths by identity
        self._written: dict[object, str] = {}
        self._patterns: list[re.Pattern[str]] = []  # of real paths that the run may yet create
        self._routed: dict[re.Pattern[str], str] = {}  # the same, but each is still to be reserved; with its output

    def reserve(self, path: str, *, routed: bool = False, n_is_field: bool = False) -> None:
        """The run will write this file, or with {n} in the path, such files.

        Those of a path with a {FIELD} are reserved as they turn up. If they are `routed` in advance, all are.
        """
        fields = [name for name in field_marks(path) if name != "n" or n_is_field] * routed
        if fields or (NUMBER_MARK in path and not n_is_field):
            pattern = re.escape(_real(path))
            for name in fields:
                pattern = pattern.replace(re.escape(f"{{{name}}}"), "[^/]*")
            pattern = pattern.replace(re.escape(NUMBER_MARK), "[0-9]+")
            if fields:
                self._routed[re.compile(pattern)] = path
            elif (compiled := re.compile(pattern)) in self._patterns or any(
                compiled.fullmatch(_real(each)) for each in self._written.values()
            ):
                raise _twice(path)
            elif input := next((each for each in self._read.values() if compiled.fullmatch(_real(each))), None):
                raise _both(path, input)
            else:
                self._patterns.append(compiled)
            return
        if any(pattern.fullmatch(_real(path)) for pattern in self._patterns):
            raise UsageError(
                f"{_named(path)} is a file that the job writes for another purpose.", "Choose another name."
            )
        for identity in _identities(path):
            if identity in self._read:
                raise _both(path, self._read[identity])
            if identity in self._written and not (path == "-" or Path(path).is_fifo()):
                raise _twice(path)
            self._written[identity] = path

    def reserve_state(self, folder: str) -> None:
        """Only its own entries, since it may be a folder that has the inputs too."""
        entries = r"(?:lock|checkpoint(?:\.new)?|(?:records|journals)/.*|(?:part|arrivals)-[0-9a-f]{16}(?:\.new)?)"
        self._patterns.append(re.compile(re.escape(os.path.join(_real(folder), "")) + entries, re.DOTALL))

    def output_at(self, path: str) -> str | None:
        """The output that this file is, under whatever name. A draft counts as its output."""
        real = _real(path)
        patterns = (*self._patterns, *self._routed)
        if _DRAFT.fullmatch(os.path.basename(real)) or any(each.fullmatch(real) for each in patterns):
            return path
        candidates = ((self._written.get(identity), identity) for identity in _identities(path, descriptor=0))
        # An output may have been removed since, and its inode given to another file.
        return next((output for output, identity in candidates if output and identity in _identities(output)), None)

    def routed_to(self, path: str) -> str | None:
        """The output with a {FIELD} that could make a file of this name."""
        real = _real(path)
        return next((output for pattern, output in self._routed.items() if pattern.fullmatch(real)), None)

    def follow(self, glob: str) -> None:
        """The run will read the files that match, now or later. Its outputs are left out, so they must not be all."""
        # A wildcard is given a character that no output spells out, so that only a {FIELD} can stand for it.
        name = _WILDCARD.sub(lambda found: found["escaped"] or "\1", glob.replace("**/", "\2"))
        outputs = [self.routed_to(name.replace("\2", folders)) for folders in ("", "\1/")]
        if all(outputs):
            raise UsageError(
                f"every file that matches the input {shown(glob, 400)} would be taken for a file of the output "
                f"{_named(outputs[0] or '')}, and left out.",
                "Write to another folder, or give the output's files a name that the input's do not have.",
            )

    def read(self, path: str, *, once: bool = False) -> None:
        """The run will read this file. One that can be read only `once`, such as a pipe, may not be given twice."""
        if output := self.output_at(path):
            raise _both(output, path)
        identities = [*_identities(path, descriptor=0), *(["-"] if path == "-" else [])]
        if once and not self._read.keys().isdisjoint(identities):
            raise UsageError(f"{shown(path)} is given twice, but can be read only once.", "Give it once.")
        self._read |= dict.fromkeys(identities, path)


_WILDCARD = re.compile(r"\[(?P<escaped>[^!])\]|\[!?+.[^\]]*\]|[*?]")
_DRAFT = re.compile(r"\..+\.(?:draft|[0-9a-f]{8}\.tmp)", re.DOTALL)


def _real(path: str) -> str:
    return public(path) if is_url(path) else os.path.realpath(plain_path(path))


def _identities(path: str, descriptor: int = 1) -> list[object]:
    """A file is known by its real path, and once it exists by its inode too. A device may be shared freely."""
    names: list[object] = [] if path == "-" else [_real(path)]
    try:
        status = os.fstat(descriptor) if path == "-" else os.stat(plain_path(path))
    except (OSError, ValueError):
        return names
    is_file = stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode)
    return [*names, (status.st_dev, status.st_ino)] if is_file else []


def _named(path: str) -> str:
    return "standard output" if path == "-" else shown(public(path), 400)


def _twice(path: str) -> UsageError:
    return UsageError(f"{_named(path)} is given as two outputs.", "Give each output its own file.")


def _both(output: str, input: str) -> UsageError:
    return UsageError(
        f"the output {_named(output)} is also the input {shown(public(input), 400)}.",
        "Write to another file, then rename it.",
    )
