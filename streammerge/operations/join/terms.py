"""The type, keys and columns of a join: as the options give them, or else the step of a plan file."""

from collections.abc import Sequence
from dataclasses import replace

from streammerge.errors import UsageError
from streammerge.expressions.columns import ColumnSpec
from streammerge.operations.columns.specs import Function, Spec, parsed
from streammerge.operations.join.options import How, JoinOptions
from streammerge.operations.operation import Key
from streammerge.options import values
from streammerge.records.keys.keyspec import KeyPart
from streammerge.structs import dataclass


@dataclass(frozen=True)
class Terms:
    how: How
    keys: tuple[Key | None, Key | None]
    columns: Sequence[Spec] | None
    where: Sequence[str]

    @staticmethod
    def of(options: JoinOptions) -> "Terms":
        keys = options.key_a or options.key, options.key_b or options.key
        columns = None if options.columns is None else [parsed(column) for column in options.columns]
        if not options.step:
            return Terms(options.how or "inner", _alike(*keys), columns, options.where)
        from streammerge.expressions.step import read_step

        step = read_step(options.step)
        keys = keys if keys[0] else (values.KEY.read(step.key_a), values.KEY.read(step.key_b))
        return Terms(
            options.how or step.how, _alike(*keys), step.columns if columns is None else columns, options.where
        )

    @property
    def only_filters(self) -> bool:
        return self.how in ("semi", "anti")

    @property
    def calls_functions(self) -> bool:
        return any(isinstance(column, Function) for column in self.columns or ())

    @property
    def reads_fields(self) -> bool:
        """Whether the output is made from named fields, so that even Python objects must have some."""
        if self.where or self.columns is None:
            return bool(self.where) or not self.only_filters
        return any(isinstance(column, ColumnSpec) for column in self.columns)


def _alike(a: Key | None, b: Key | None) -> tuple[Key | None, Key | None]:
    """What one side's key says of type, direction or case holds for both."""
    if not (isinstance(a, tuple) and isinstance(b, tuple)):
        return a, b
    if len(a) != len(b):
        raise UsageError("the two keys have different numbers of fields.", "Give each side's in the same order.")
    orders = [x if x.descending or not x.nulls_first else y for x, y in zip(a, b, strict=True)]
    return tuple(map(_completed, a, b, orders)), tuple(map(_completed, b, a, orders))


def _completed(own: KeyPart, other: KeyPart, order: KeyPart) -> KeyPart:
    type = own.type or (other.type and other.type.spelt(format=None))  # a format is one side's spelling
    return replace(order, field=own.field, type=type, folding=own.folding | other.folding)
