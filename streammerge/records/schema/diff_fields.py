"""What a diff's records stand for, for an output that shows or applies the changes.

Beside its records, a diff's batch has `changes`: rows with the columns that are named here.
"""

from streammerge.structs import dataclass

FLAG = "flag"  # new, deleted, changed or identical
MARKS = "marks"  # a character for each of the diff's `fields`
CHANGED, SAME, NOT_COMPARED = "!=?"
LEFT_ALONE = "~"  # it differs, but is not to be written. What is not to be written otherwise counts as the same


def old_key(name: str) -> str:
    """The column that has a key as OLD spells it, where a record has a partner."""
    return f"old {name}"


@dataclass(frozen=True)
class DiffFields:
    fields: tuple[str, ...]  # those of OLD and NEW, without the ones that the diff adds
    keys: tuple[str, ...]  # none if the key is not made of whole fields
    flag: str | None  # the field that has the flag, if the records have one
    is_limited: bool = False  # the diff has a limit on its deletions
    is_keyless: bool = False  # it compares whole records, so a changed one is deleted and new

    def changed(self, marks: str) -> set[str]:
        return {name for name, mark in zip(self.fields, marks, strict=True) if mark in (CHANGED, LEFT_ALONE)}
