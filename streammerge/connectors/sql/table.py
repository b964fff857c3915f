"""A table's definition, as far as writing to it depends on that."""

from collections.abc import Callable, Sequence

from streammerge.connectors.sql.columns import TableColumn
from streammerge.records.schema.layout import loose
from streammerge.structs import cached_property, dataclass

_REFUSING = "NO ACTION", "RESTRICT"


@dataclass(frozen=True)
class Unique:
    name: str
    columns: Sequence[str]
    is_partial: bool = False  # it holds only for some rows
    is_deferrable: bool = False


@dataclass(frozen=True)
class Reference:
    """A foreign key, as its parent table sees it."""

    name: str
    child: str  # that table's `id`
    columns: Sequence[str]
    parent_columns: Sequence[str]
    on_delete: str  # as SQL spells it, in capitals
    on_update: str
    is_deferrable: bool = False
    hides_rows: bool = False  # the login may not see all of the child's

    @property
    def alters_child(self) -> bool:
        """Whether the deletion of a parent changes its children, where otherwise it would be refused."""
        return self.on_delete not in _REFUSING

    @property
    def moves_child(self) -> bool:
        """The same for a change of the parent's value."""
        return self.on_update not in _REFUSING

    def joining(self, parent: str, child: str, quote: Callable[[str], str]) -> str:
        """The JOIN clause from a parent's alias to its children, which get the other."""
        pairs = zip(self.parent_columns, self.columns, strict=True)
        condition = " AND ".join(f"{parent}.{quote(first)} = {child}.{quote(second)}" for first, second in pairs)
        return f"JOIN {self.child} AS {child} ON {condition}"


@dataclass(frozen=True)
class Table:
    id: str  # its name in SQL, spelt the same way wherever it turns up
    columns: Sequence[TableColumn]
    primary_key: Sequence[str] = ()
    uniques: Sequence[Unique] = ()  # with the primary key
    references: Sequence[Reference] = ()  # to it
    takes_copy: bool = True  # to load rows in bulk is the same as to insert them
    is_view: bool = False  # its rows may be those of other tables, as those of a table with heirs are too
    on_conflict: str = ""  # the words after INSERT and UPDATE

    @cached_property
    def by_name(self) -> dict[str, TableColumn]:
        return {column.name: column for column in self.columns}

    def column_named(self, name: str) -> TableColumn | None:
        """In any letter case."""
        return self.by_name.get(name) or next((each for each in self.columns if loose(each.name) == loose(name)), None)

    def key_without(self, period: Sequence[str]) -> tuple[str, ...]:
        """Its primary key, without the columns that only tell a history's versions apart."""
        return tuple(name for name in self.primary_key if loose(name) not in map(loose, period))

    def is_unique_by(self, columns: Sequence[str]) -> bool:
        return any(set(each.columns) <= set(columns) and not each.is_partial for each in self.uniques)
