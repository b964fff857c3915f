"""Binding: from the descriptions of a plan's inputs to the schema of every edge."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from streammerge.plan.blame import working_for
from streammerge.plan.description import Description
from streammerge.plan.inputs import check_input_options, schema_of
from streammerge.plan.nodes import Bound, Node, Plan, Port
from streammerge.plan.schema import Schema
from streammerge.plan.siblings import with_doubts
from streammerge.plan.uses import Uses
from streammerge.structs import dataclass

Descriptions = Mapping[Node, Sequence[Description]]  # of the members of each input


@dataclass(frozen=True)
class BoundNode:
    inputs: Sequence[Schema]
    bound: Bound
    outputs: Sequence[Schema]  # those of `bound`, each with its key


@dataclass(frozen=True)
class BoundPlan:
    plan: Plan
    nodes: Mapping[Node, Sequence[BoundNode]]  # one, or for an input and a node that is `per_member`, one for each

    def schemas(self, port: Port) -> list[Schema]:
        """Of each member."""
        return [each.outputs[port.output] for each in self.nodes[port.node]]

    def uses(self, wanted: Sequence[Uses]) -> dict[Node, Uses]:
        """What is used of each node's records, given what the plan's outputs have `wanted`."""
        plan, used = self.plan, dict.fromkeys(self.plan.nodes, Uses())
        for port, uses in zip(plan.outputs, wanted, strict=True):
            used[port.node] |= uses | Uses(whole=True)
        for node in reversed(plan.nodes):
            inputs = [schema for port in plan.inputs_of(node) for schema in self.schemas(port)]
            for index, port in enumerate(plan.inputs_of(node)):
                used[port.node] |= replace(node.uses(index, inputs, used[node]), whole=node.reads_whole(used[node]))
        return used


def bind(plan: Plan, descriptions: Descriptions, earlier: BoundPlan | None = None) -> BoundPlan:
    """A node whose inputs are as they were in an `earlier` binding is not bound again."""
    nodes: dict[Node, Sequence[BoundNode]] = {}
    result = BoundPlan(plan, nodes)
    for node in plan.nodes:
        key = plan.keys[node]
        before = earlier.nodes.get(node, ()) if earlier else ()
        with working_for(node.title):
            if node in descriptions:
                nodes[node] = _bind_members(descriptions[node], before)
                continue
            inputs = [schema for port in plan.inputs_of(node) for schema in result.schemas(port)]
            known = {tuple(map(id, each.inputs)): each for each in before}
            groups = [[schema] for schema in with_doubts(inputs)] if node.per_member else [inputs]
            nodes[node] = [known.get(tuple(map(id, group))) or _bind_node(node, group, key) for group in groups]
    check_input_options([each.outputs[0] for node in descriptions for each in nodes[node]])
    return result


def _bind_members(members: Sequence[Description], before: Sequence[BoundNode]) -> list[BoundNode]:
    def bound(member: Description) -> BoundNode:
        outputs = [schema_of(member)]
        return BoundNode((), Bound(outputs), outputs)

    known = {id(each.outputs[0].input): each for each in before}
    return [known.get(id(member)) or bound(member) for member in members]


def _bind_node(node: Node, inputs: Sequence[Schema], key: tuple[str, ...]) -> BoundNode:
    bound = node.bind(inputs)
    keys = [key] if len(bound.outputs) == 1 else [(*key, schema.name) for schema in bound.outputs]
    outputs = [each if each.key else replace(each, key=key) for each, key in zip(bound.outputs, keys, strict=True)]
    return BoundNode(inputs, bound, outputs)
