"""What the shape of a plan says of how to read its inputs, and of how to treat their bad records."""

from collections.abc import Sequence

from streammerge.describing.input import Urgency
from streammerge.plan.nodes import Node, Plan
from streammerge.runtime.feed import BRIEFLY


def urgency_of(plan: Plan, input: Node, watched: Sequence[bool]) -> Urgency:
    """`watched` says of each output whether its records can be seen before the run ends."""
    streaming, held = [input], set[Node]()  # the nodes that the input's records reach as they come, and otherwise
    for each in streaming:
        for node, index in plan.readers[each]:
            if not node.streams(index):
                held.add(node)
            elif node not in streaming:
                streaming.append(node)
    reached = [is_seen for port, is_seen in zip(plan.outputs, watched, strict=True) if port.node in streaming]
    has_timeout = any(node.idle_timeout for node in streaming)
    return Urgency(bool(reached), any(reached) or (bool(reached) and has_timeout), bool(held) or not all(reached))


def first_reader(plan: Plan, input: Node) -> Node:
    """The step that an input's records come to first."""
    return next((node for node in plan.ahead(input)[1:] if node.is_step), input)


def patience_of(reader: Node) -> float | None:
    return reader.idle_timeout if reader.needs_every_input else BRIEFLY


def is_strict(plan: Plan, node: Node) -> bool:
    """Whether a node that needs every record is before or after it."""
    return any(each.needs_every_record for each in (*plan.ahead(node), *plan.behind(node)))
