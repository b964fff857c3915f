"""The diff command."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from streammerge.cli.data_command import data_command
from streammerge.cli.flags import Given
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.options.pairing import DiffOptions

if TYPE_CHECKING:
    from streammerge.runtime.counters import Summary


@dataclass(frozen=True)
class Verdict:
    exit_code: bool = option(False, values.SWITCH, "Exit with 1 if any record is new, deleted or changed.")


def _exit_code(given: Given, summary: Summary) -> int:
    differs = any(count for flag, count in summary.flags.items() if flag != "identical")
    return int(differs and given.options(Verdict).exit_code)


COMMAND = data_command(
    "diff",
    """Flag each key of two snapshots as new, deleted, changed or identical.

For example:
  streammerge diff old.csv new.csv -k id --to table
  streammerge diff old.csv new.csv -k id --only new,changed --ignore seen
  streammerge diff old.csv new.csv -k id --max-deleted 5% -o delta.csv

The inputs are sorted first, on disk past --memory. With --sorted, memory is constant.""",
    "OLD NEW -k KEY",
    DiffOptions,
    Verdict,
    exit_code=_exit_code,
)
