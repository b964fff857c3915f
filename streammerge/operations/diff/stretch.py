"""Some records of OLD and of NEW that have the same keys, side by side and flagged."""

from streammerge.kernel.binding import Ints
from streammerge.operations.diff.comparing import Changes
from streammerge.options.changes import FLAGS
from streammerge.records.rows.rows import Rows
from streammerge.structs import dataclass

NEW, DELETED, CHANGED, IDENTICAL = range(len(FLAGS))


@dataclass(frozen=True)
class Stretch:
    """It has a *place* for each record of the result."""

    old: Rows
    new: Rows
    of_old: Ints  # for each place, the record that OLD has there, or -1
    of_new: Ints
    flags: Ints
    pairs: Ints  # the places that have both
    before: Rows  # OLD's record of each pair
    after: Rows
    changes: Changes
