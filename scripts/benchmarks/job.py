"""What a suite declares: jobs, their contenders, and the data that they read."""

import importlib.util
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

US = "streammerge"
STREAMMERGE = shlex.quote(str(Path(sys.executable).with_name("streammerge")))


@dataclass(frozen=True)
class Contender:
    """A bash command. It runs in an empty folder, and writes the job's output there."""

    name: str
    command: str
    needs: str | None = None  # a module or a program, without which it is skipped
    afterwards: str = ""  # a command that makes the job's output of what it wrote, and is not timed

    @property
    def available(self) -> bool:
        return not self.needs or bool(importlib.util.find_spec(self.needs) or shutil.which(self.needs))


def ours(arguments: str, name: str = US) -> Contender:
    return Contender(name, f"{STREAMMERGE} {arguments}")


def program(name: str, module: str, *arguments: object, needs: str | None = None) -> Contender:
    """A module of this package, as a contender."""
    return Contender(name, shlex.join([sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]), needs)


@dataclass(frozen=True)
class Dataset:
    """Files that `benchmarks.generate` makes when they are first needed."""

    cache: Path
    kind: str
    count: int

    @property
    def folder(self) -> Path:
        return self.cache / f"{self.kind}-{self.count}"

    def paths(self, *names: str) -> list[str]:
        return [str(self.folder / name) for name in names]

    def make(self) -> None:
        if not self.folder.exists():
            shutil.rmtree(draft := self.cache / "draft", ignore_errors=True)
            draft.mkdir()
            subprocess.run([sys.executable, "-m", "benchmarks.generate", self.kind, str(self.count), draft], check=True)
            draft.rename(self.folder)


@dataclass(frozen=True)
class Data:
    cache: Path
    scale: float

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 1)

    def set(self, kind: str, count: int) -> Dataset:
        return Dataset(self.cache, kind, self.scaled(count))


@dataclass(frozen=True)
class Job:
    name: str
    contenders: Sequence[Contender]  # ours is first
    datasets: Sequence[Dataset] = ()
    output: str = "out.csv"
    agreement: Literal["bytes", "records", "any order", "values", "lines of orders"] | None = "records"
    against: Sequence[str] = ()  # our time is divided by that of the fastest of these
    most_ratio: float | None = None
    most_seconds: float | None = None
    most_megabytes: int | None = None
    self_timed: bool = False  # each contender prints the seconds that count, and perhaps the megabytes
    large: bool = False  # it runs only on request
