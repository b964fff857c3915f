"""What a selection needs of the records that it is given."""

from dataclasses import replace

from streammerge.expressions.columns import ColumnSpec
from streammerge.operations.columns.specs import is_star, parsed
from streammerge.options.selection import Selection
from streammerge.runtime.feed import Requirements


def computed_names(selection: Selection) -> frozenset[str]:
    """The fields that its expressions may use."""
    specs = map(parsed, selection.columns or ())
    expressions = [(each.name, each.expression) for each in specs if isinstance(each, ColumnSpec) and each.name]
    if not (expressions or selection.where):
        return frozenset()
    from streammerge.expressions.syntax import names_in

    return frozenset().union(*(names_in(*each) for each in (*expressions, *((None, each) for each in selection.where))))


def needs_of(selection: Selection, requirements: Requirements) -> Requirements:
    """`requirements` are those of the selection's own reader."""
    if not selection.selects:
        return requirements
    picks = selection.columns is not None and not any(is_star(parsed(each)) for each in selection.columns)
    computed = requirements.computed | computed_names(selection)
    direct = requirements.direct and selection.columns is None
    picks, passed_on = requirements.picks or picks, requirements.by_step
    return replace(requirements, computed=computed, picks=picks, direct=direct, passed_on=passed_on)
