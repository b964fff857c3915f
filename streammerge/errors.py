"""The errors that users see. Each says where, what, and what to do.

A message mentions options through `say`, and has users' text only through `shown`. `options/wording.py` then words
it for a job file or the library, and adds `--for` where a run has several inputs.
"""

import difflib
import errno
from collections.abc import Iterable

from streammerge.messages import strung


class Error(Exception):
    """The base of every error that streammerge raises."""

    exit_code = 1
    as_written: tuple[str, str] | None = None  # the problem and the remedy, before they were worded for their reader
    part: str | None = None  # of a job of several steps, as "step priced"; empty if it is known to be none

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(problem, remedy)
        self.problem = problem
        self.remedy = remedy

    @property
    def where(self) -> str:
        return ""

    def add(self, problem: str, remedy: str) -> None:
        """Say more of what has happened, and of what to do."""
        self.problem, self.remedy = self.problem + " " + problem, strung(" ", filter(None, [self.remedy, remedy]))

    def word_as(self, problem: str, remedy: str) -> None:
        self.as_written = self.as_written or (self.problem, self.remedy)
        self.problem, self.remedy = problem, remedy

    def blame(self, part: str | None) -> None:
        """An error travels downstream, so only the first part that it fails is named."""
        self.part = part if self.part is None else self.part

    def __str__(self) -> str:
        first = ": ".join(filter(None, [self.part, self.where, self.problem]))
        return "\n".join(filter(None, [first, self.remedy]))


class UsageError(Error):
    """A bad option, job file or expression, an unknown field, or a missing input."""

    exit_code = 2


class DataError(Error):
    """Data that is malformed, out of order, mismatched or past a size limit.

    `line` counts physical lines from 1. Inputs without lines give `record`, which counts from 1.
    """

    exit_code = 3

    def __init__(
        self,
        problem: str,
        remedy: str = "",
        *,
        input: str | None = None,
        line: int | None = None,
        record: int | None = None,
    ) -> None:
        super().__init__(problem, remedy)
        self.input = input
        self.line = line
        self.record = record

    @property
    def where(self) -> str:
        parts = [self.input, self.line and f"line {self.line}", self.record and f"record {self.record}"]
        return ", ".join(part for part in parts if part)


class RecordTooLong(DataError):
    """A record is past `max_record_size`."""


class UnfitValue(DataError):
    """A value that an output's column cannot hold exactly. Its record is a bad one, and can be set aside."""

    at_fault = 0  # after a join, the part of its record that has the value

    @staticmethod
    def of(error: DataError, at_fault: int = 0) -> "UnfitValue":
        unfit = UnfitValue(error.problem, error.remedy, input=error.input, line=error.line, record=error.record)
        unfit.at_fault = at_fault
        return unfit


class ResourceError(Error):
    """The environment failed: a full disk, a quota, a permission, or a service out of reach."""

    exit_code = 4


class OutputClosed(ResourceError):
    """Whoever was reading the output has gone."""

    exit_code = 141


_SYSTEM_REMEDIES = {
    errno.ENOSPC: "Free some space, or use another disk.",
    errno.EDQUOT: "Free some space, or use another disk.",
    errno.EFBIG: "Raise the file size limit (ulimit -f), or use another disk.",
    errno.EACCES: "Check the permissions of the file and its folder.",
    errno.EROFS: "Choose a place that can be written to.",
    errno.EMFILE: "Raise the limit on open files (ulimit -n).",
}


def system_error(action: str, error: OSError, remedy: str = "") -> ResourceError:
    """Quote the system's reason for a failed `action`, such as "write out.csv"."""
    remedy = remedy or _SYSTEM_REMEDIES.get(error.errno or 0, "")
    return ResourceError(f"cannot {action}: {error.strerror or error}.", remedy)


def suggest(name: str, names: Iterable[str], what: str = "fields") -> str:
    """A sentence that offers the names closest to a misspelt one, or else lists some."""
    known = {candidate.casefold(): candidate for candidate in names}
    if close := difflib.get_close_matches(name.casefold(), known, n=3, cutoff=0.6):
        return f"Did you mean {' or '.join(shown(known[match]) for match in close)}?"
    return f"The {what} are: {listed(known.values())}." if known else ""


def listed(names: Iterable[str], most: int = 12) -> str:
    every = list(names)
    more = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(map(shown, every[:most])) + more


def shown(value: object, most: int = 80) -> str:
    """A user's value, fit for one line of a message."""
    if value is None:
        return "null"
    text = str(value)
    if len(text) > most:
        text = text[:most] + "..."
    is_plain = text and text.isprintable() and text == text.strip()
    return text if is_plain else repr(text)
