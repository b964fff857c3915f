"""What a table keeps of a row when a diff is applied to it, though the diff's record has something else."""

from collections.abc import Collection, Sequence

import numpy as np

from streammerge.kernel.binding import Mask
from streammerge.kernel.texts import Texts
from streammerge.operations.diff.comparing import Changes
from streammerge.records.arrays.strings import as_texts
from streammerge.records.keys.keyer import Keyer
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.structs import dataclass


@dataclass(frozen=True)
class Sparing:
    lacked: Collection[str]  # the fields that NEW has not got at all
    optional: Collection[str]  # in an upsert, the fields that a record may lack
    numbered: Collection[str]  # the fields in which a null is as good as none
    newest: Keyer | None  # in an upsert, what tells that a row is newer than its record

    def absent(self, new: Rows, name: str) -> Mask:
        if name in self.numbered:
            return as_texts(new.convert(name, Column.present_cells)).is_null()
        if name not in self.optional:
            return np.full(len(new), name in self.lacked)
        return as_texts(new.sparse().convert(name, _presence)).is_null()

    def older(self, old: Rows, new: Rows) -> Mask:
        """Of pairs."""
        if not (self.newest and len(old)):
            return np.zeros(len(old), np.bool_)
        ages = [self.newest.keys(rows)[0] for rows in (old, new)]
        ranks = np.argsort(np.asarray(ages[0].joined(ages).order()))  # of equals, the old one is first
        is_older: Mask = ranks[len(old) :] < ranks[: len(old)]
        return is_older

    def without(self, changes: Changes, old: Rows, new: Rows) -> Changes:
        """The changes of these pairs that are to be made."""
        older = self.older(old, new)
        made = {path: pairs[~(older | self.absent(new, path.field))[pairs]] for path, pairs in changes.items()}
        return {path: pairs for path, pairs in made.items() if len(pairs)}

    def matrix(self, new: Rows, names: Sequence[str]) -> Mask:
        """By record and field, whether the record lacks it."""
        return np.column_stack([self.absent(new, name) for name in names])


def _presence(column: Column) -> Texts:
    return column.raw() if column.form == "json" else Texts.repeat("", len(column))
