"""The type, keys and columns of a join: as the options give them, or else the step of a plan file."""

from collections.abc import Sequence

from streammerge.expressions.columns import ColumnSpec
from streammerge.operations.columns.specs import Function, Spec, parsed
from streammerge.operations.join.options import How, JoinOptions
from streammerge.operations.operation import Key
from streammerge.operations.sides.fields import alike_keys
from streammerge.options import values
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
            return Terms(options.how or "inner", alike_keys(*keys), columns, options.where)
        from streammerge.expressions.step import read_step

        step = read_step(options.step)
        keys = keys if keys[0] else (values.KEY.read(step.key_a), values.KEY.read(step.key_b))
        return Terms(
            options.how or step.how, alike_keys(*keys), step.columns if columns is None else columns, options.where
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
