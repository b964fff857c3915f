"""The kinds of change that a diff finds, and a limit on them, as options give those."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from streammerge.errors import DataError
from streammerge.messages import say
from streammerge.options import values
from streammerge.structs import dataclass

FLAGS = ("new", "deleted", "changed", "identical")


@dataclass(frozen=True)
class Quota:
    """A number of records, or a percentage of them."""

    amount: Decimal
    percent: bool

    def __str__(self) -> str:
        return f"{self.amount}{'%' * self.percent}"

    def check(self, deleted: int, total: int | None, name: str) -> None:
        """As a limit on deletions. The `total` is None while more may come."""
        if deleted > (self.amount * (total or 0) / 100 if self.percent else self.amount) and (
            total or not self.percent
        ):
            count = f"at least {deleted:,}" if total is None else f"{deleted:,} of {total:,}"
            raise DataError(
                say("{} records are deleted, which is more than {--max-deleted:{}}.", count, self),
                say("Check that the export is complete, or raise {--max-deleted}."),
                input=name,
            )


HALF = Quota(Decimal(50), percent=True)  # the usual limit for a table


def _quota(value: Any) -> Quota:
    if not (match := re.fullmatch(r"([0-9]+)|([0-9]+(?:\.[0-9]+)?) ?%", str(value))):
        raise ValueError
    return Quota(Decimal(match[1] or match[2]), match[1] is None)


def some_of(flags: Sequence[str]) -> values.Value:
    def read(value: Any) -> tuple[str, ...]:
        if not (names := values.NAMES.read(value)):
            raise ValueError
        return tuple(map(one.read, names))

    one = values.choice(*flags, aliases={flag.replace("_", "-"): flag for flag in flags})
    return values.Value("FLAGS", f"some of {', '.join(flags)}", read, values.NAMES.schema, repeated=True)


QUOTA = values.Value("N|N%", "a count or a percentage, such as 100 or 5%", _quota, {"type": ["string", "integer"]})
FLAG_NAMES = some_of(FLAGS)
