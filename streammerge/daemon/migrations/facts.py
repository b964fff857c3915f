"""What a migration is told."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Name = tuple[str, ...]  # of a part of the state


@dataclass(frozen=True)
class InputFacts:
    format: str | None  # as the job gives it
    names: Sequence[str]
    rename: Mapping[str, str]
    live: bool
    follow: bool
    folder: str  # that relative paths start from
    path: str | None  # of a file or a glob, as the job gives it
    located: str | None  # the same, from the working folder


@dataclass(frozen=True)
class Facts:
    """The parts of the job that its stored signature lacks."""

    signature: Mapping[str, Any]
    inputs: Mapping[str, InputFacts]  # in order
    duplicates: str | None  # of the first step
    format_of: Callable[[str], str | None]  # by a file's name
    field_of: Callable[[str], str]  # a part of a key
    read: Callable[[int, int, int, int], bytes]  # a batch in the folder `records`, from its place
