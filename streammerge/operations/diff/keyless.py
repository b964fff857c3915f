"""The diff that has no key. A whole record is one, so it pairs with itself as often as both sides have it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streammerge.errors import shown
from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts, joined
from streammerge.operations.diff.comparing import Comparer
from streammerge.operations.diff.key_search import KeySearch
from streammerge.operations.diff.members import Chosen, Path, with_objects
from streammerge.operations.inputs.whole import Parts, WholeKeys, under_shared_names, whole_keys
from streammerge.operations.sides.near_misses import NearMisses, alike_pairs
from streammerge.records.arrays.json_values import dumps, loads
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.identities import Identities
from streammerge.records.keys.keyer import Misfit
from streammerge.records.keys.keys import Keys
from streammerge.records.rows.object_rows import as_record
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.folding import Folding
from streammerge.records.values import with_columns
from streammerge.structs import dataclass

_MOST_STRAYS, _MOST_FIELDS = 2000, 100
_KINDS = Texts.of(["", "\x01", "\x02"])  # of any other value, of empty text, and of a string in JSON


class Records:
    """Tells whole records apart, by the fields that are compared, and by the rules of that. Both sides share it."""

    def __init__(self, folding: Folding, compared: Callable[[], tuple[Comparer, Sequence[Parts]]]) -> None:
        """`compared` gives the latest binding."""
        self._compared, self._identities = compared, Identities()
        self._whole = WholeKeys(folding, lambda name: compared()[0].compares(name))

    def keys(self, rows: Rows, side: int, search: KeySearch | None = None) -> ArrayKeys:
        """This blocks."""
        comparer, parts = self._compared()
        in_part = {path.field for path in (*comparer.chosen.compared, *comparer.chosen.ignored) if path.steps}
        if comparer.objects:
            records = [_chosen_record(each, comparer.chosen) for each in rows.objects()] if in_part else rows.objects()
            return self._identities.keys(self._whole.of_objects(records).values)
        rows = under_shared_names(rows, parts[side])
        if names := in_part.intersection(rows.fields()):
            rows = with_columns(rows, {name: _chosen_column(rows, Path(name), comparer.chosen) for name in names})
        identities = self._whole.identities(rows, parts[side])
        if search:
            search.see(side, identities)
        forms = {side.form for side in comparer.sides}
        if forms <= {"json", "stored"}:
            identities = {name: _with_kinds(own, rows, name, forms == {"json"}) for name, own in identities.items()}
        return whole_keys(identities.values(), len(rows))

    def hashes(self, side: int, rows: Rows) -> Ints:
        return self.keys(rows, side).hashes().view(np.int64)


def _chosen_record(record: Any, chosen: Chosen) -> dict[str, Any]:
    return {name: chosen.part_of(Path(name), value) for name, value in as_record(record).items()}


def _chosen_column(rows: Rows, path: Path, chosen: Chosen) -> Column:
    values = path.values(rows, with_objects).to_list()
    return Column(Texts.of(each and dumps(chosen.part_of(path, loads(each))) for each in values), "json")


def _with_kinds(identities: Texts, rows: Rows, name: str, are_json: bool) -> Texts:
    """Sides that store their values tell empty text from null, and two that are JSON tell "1" from 1."""
    cells = rows.convert(name, Column.cells)
    kinds = ((cells.sizes == 0) & ~cells.is_null()).astype(np.int64)
    if are_json:
        kinds[~identities.is_null() & (rows.convert(name, Column.json_cells).first_bytes() == ord('"'))] = 2
    return joined(identities.fill_null(""), _KINDS.take(kinds)) if kinds.any() else identities


@dataclass
class WholeKeyer:
    """For one side's intake."""

    records: Records
    side: int
    search: KeySearch

    def keys(self, rows: Rows) -> tuple[Keys, list[Misfit]]:
        return self.records.keys(rows, self.side, self.search), []


class Strays:
    """Each side's first records that have no partner. Two of them may differ only in what an option would overlook."""

    def __init__(self) -> None:
        self._rows: tuple[list[Rows], list[Rows]] = [], []

    def see(self, side: int, batch: Batch, unpaired: Ints) -> None:
        if len(some := unpaired[: _MOST_STRAYS - sum(map(len, self._rows[side]))]):
            self._rows[side].append(batch.take(some).compact().rows)

    def tell(self, comparer: Comparer, near_misses: NearMisses) -> None:
        """This blocks."""

        def cells(side: int, name: str) -> Texts:
            aligned = (comparer.under_shared_names(rows, side) for rows in self._rows[side])
            return Texts.concat([rows.convert(name, Column.cells).fill_null("") for rows in aligned])

        if comparer.objects or not (all(self._rows) and (names := comparer.names[:_MOST_FIELDS])):
            return
        pairs = alike_pairs(*([cells(side, name) for name in names] for side in (0, 1)))
        for name, (a, b) in zip(names, pairs, strict=True):
            if note := comparer.rule(name).sides.near_miss(a.filter(unequal := a.differ(b)), b.filter(unequal)):
                near_misses.note(name, f"records miss each other in {shown(name)}: " + note)
