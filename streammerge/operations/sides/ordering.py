"""Bringing one side of a diff or a join into the order that its operator matches by."""

from streammerge.operations.inputs.input import StepInput
from streammerge.operations.merge.duplicates import Distinct
from streammerge.operations.merge.sorted import OrderFilter
from streammerge.operations.sides.ties import Ties
from streammerge.operations.sort.sorter import Sorter, sort
from streammerge.runtime.channel import Channel
from streammerge.runtime.rejects import Rejects


def in_key_order(input: StepInput, rejects: Rejects, distinct: Distinct | None, *, promised: bool) -> Channel:
    """Start the stage that sorts a side, or that settles the ties of one that is `promised` to be sorted."""
    run = input.run
    output = run.channel_after(input.channel)
    if promised:
        run.starvation.watch(output)
        run.spawn(input.scope.keep("ties", Ties(input, output, run, rejects, distinct)).settle(), output)
    else:
        checks = OrderFilter(distinct.keyer, rejects, distinct) if distinct else None
        run.spawn(sort([input.channel], output, Sorter(run, run.budget.sort_memory), checks), output)
    return output
