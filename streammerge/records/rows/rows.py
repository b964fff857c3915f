"""The interface that every form of records has. Nothing here loads numpy until a column is asked for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from streammerge.records.schema.shape import Shape, Slot
from streammerge.records.schema.types import Type

if TYPE_CHECKING:
    from streammerge.kernel.binding import Ints
    from streammerge.kernel.texts import Texts
    from streammerge.records.arrays.strings import Array
    from streammerge.records.schema.column import Column

Indices: TypeAlias = "Sequence[int] | Ints"


class Rows(ABC):
    """The records of a batch, kept in the form that they were read in.

    `ObjectRows`, `CsvRows`, `JsonRows`, `StoredRows` and `TableRows` hold records. `Shaped`, `Beside` and `Mixed` are
    views that rename, widen or interleave other rows without copying them. An operator need not know which it
    has: it picks records with `slice` and `take`, and reads a field with `column`, which parses that field
    alone. The output asks for `csv`, `json` or `objects`, and only then are the records copied.
    Rows never change.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """About how much memory these records take."""

    @property
    @abstractmethod
    def kin(self) -> Hashable:
        """A value that is equal for rows of the same form and fields, which `joined` can concatenate."""

    @abstractmethod
    def joined(self, parts: Sequence[Self], *, copy: bool = True) -> Rows:
        """The records of `parts`, which are all of this kin. A `copy` keeps no others alive."""

    @abstractmethod
    def slice(self, start: int, stop: int) -> Rows: ...

    @abstractmethod
    def take(self, indices: Indices) -> Rows: ...

    @abstractmethod
    def fields(self) -> Sequence[str]:
        """The names of the fields that any of these records has."""

    @abstractmethod
    def column(self, name: str) -> Column: ...

    def convert(self, name: str, view: Callable[[Column], Array]) -> Array:
        """`view` of a field's column, as an array or as texts. Rows from several inputs apply it to each input's."""
        return view(self.column(name))

    def read(self, name: str, type: Type | None) -> Column:
        """A field's column, to be ordered or compared. If its type is mixed, all the values are spelt one way."""
        if not (type and type.spelling.mixed):
            return self.column(name)
        from streammerge.records.schema.column import Column

        if type.family:
            return Column(self.convert(name, lambda column: column.levelled(type)), "text", type)
        if (column := self.column(name)).form == "stored":
            return column.with_values(column.typed(column.arrow))  # which has null for its markers
        return column.with_values(column.raw().nulled(self.convert(name, Column.unmarked_cells).nulls()))

    def text(self, name: str) -> Array:
        return self.convert(name, lambda column: column.text())

    def detect(self, name: str) -> Type | None:
        return self.column(name).detect()

    def prepare(self, names: Collection[str]) -> None:
        """The columns of these fields will be asked for, and may be quicker to find together."""
        return

    def columns_of(self, names: Collection[str]) -> Iterator[tuple[str, Column]]:
        """The values of each of these fields. They need not line up with the records, and may leave nulls out."""
        self.prepare(names)
        return ((name, self.column(name)) for name in names)

    def objects(self) -> list[Any]:
        """The records as Python objects."""
        names = self.fields()
        read = self._objects_by_part if len(self.leaves()) > 1 else lambda name: self.column(name).objects()
        values = zip(*map(read, names), strict=True)
        return [dict(zip(names, row, strict=True)) for row in values] if names else [{} for _ in range(len(self))]

    def _objects_by_part(self, name: str) -> list[Any]:
        """Each input's values by its own type, which one column of them all would not have."""
        from streammerge.records.arrays.arrow import pa

        def places(column: Column) -> Array:
            found.extend(column.objects())
            return pa.array(range(len(found) - len(column), len(found)), pa.int64())

        found: list[Any] = []
        return [found[place] for place in self.convert(name, places).to_pylist()]

    def csv(self, names: Sequence[str]) -> Texts:
        """These fields of each record as a tidy line of CSV, with its line feed."""
        from streammerge.records.arrays.lines import delimited

        return delimited([self.convert(name, lambda column: column.csv_cells()) for name in names])

    def csv_cells(self, names: Sequence[str]) -> Texts:
        """As `csv`, without the line feed."""
        return self.csv(names).cut(0, 1)

    def json(self) -> Texts:
        """Each record as a line of JSON, with its line feed."""
        from streammerge.records.arrays.lines import json_lines

        columns = {name: (self.convert(name, lambda column: column.json_cells()), 0) for name in self.fields()}
        return json_lines(columns, len(self))

    @abstractmethod
    def shaped(self, shape: Shape) -> Rows:
        """The same records under the names, types and defaults that `shape` gives."""

    # `Shaped` tries these three first. None means that this form has no quicker way than column by column.

    def shaped_csv(self, shape: Shape, slots: Sequence[Slot]) -> Texts | None:
        return None

    def shaped_json(self, shape: Shape) -> Texts | None:
        return None

    def shaped_objects(self, shape: Shape) -> list[Any] | None:
        return None

    def having(self, name: str) -> list[int]:
        """The indices of the records that have a field."""
        import numpy as np

        column = self.column(name)
        present = ~column.raw().is_null() if column.form == "json" else np.ones(len(self))
        indices: list[int] = np.flatnonzero(present).tolist()
        return indices

    @abstractmethod
    def constant(self, name: str, text: str) -> Rows:
        """As many records as these, each with only this field and value."""

    def sizes(self) -> Ints:
        """About how much memory each record takes."""
        import numpy as np

        return np.full(len(self), self.nbytes // max(len(self), 1))

    def defragmented(self) -> Rows:
        """The same records, in few enough parts to be worked on quickly."""
        return self

    @property
    def joins_freely(self) -> bool:
        """Whether rows of its kin can be put together without being copied."""
        return all(leaf is not self and leaf.joins_freely for leaf in self.leaves())

    def for_picking(self) -> Rows:
        """The same records, in the form that `take` is quickest on, if that costs no copy of them."""
        return self

    def held(self) -> Rows:
        """The same records, for an operator that keeps them all. What is taken from these is never copied."""
        return self

    @property
    def borrowed(self) -> int:
        """How much of `nbytes` is a caller's memory, which spilling would not free."""
        return sum(leaf.borrowed for leaf in self.leaves() if leaf is not self)

    def lean(self) -> Rows:
        """The same records without what was kept from parsing them."""
        return self

    def sparse(self) -> Rows:
        """The same records without the nulls that only fill in for the fields that they lack."""
        return self

    def unshaped(self) -> Rows:
        """The records as their input had them."""
        return self

    def leaves(self) -> Sequence[Rows]:
        """The rows under any views, which hold the values."""
        return [self]

    def spelt(self, index: int, part: int = 0) -> str:
        """One record as it was read, for the rejects file. After a join it has several parts."""
        return str(self.slice(index, index + 1).json().to_strings()[0][:-1])


def pick(items: Sequence[Any], indices: Indices) -> list[Any]:
    indices = indices if isinstance(indices, Sequence) else indices.tolist()
    return list(itemgetter(*indices)(items)) if len(indices) > 1 else [items[index] for index in indices]
