"""The nodes of a plan, and the graph that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field, replace
from typing import Any, ClassVar, Self

from streammerge.plan.schema import Schema
from streammerge.plan.uses import Uses
from streammerge.structs import cached_property, dataclass


@dataclass(frozen=True)
class Port:
    """One output of a node, as another node reads it."""

    node: "Node"
    output: int = 0
    reader: tuple[str, ...] = field(default=(), compare=False)  # what the state knows this edge by


@dataclass(frozen=True)
class Bound:
    """What binding a node gives. A kind of node adds whatever it has worked out for its records."""

    outputs: Sequence[Schema]
    _: KW_ONLY
    warnings: Mapping[str, str] = field(default_factory=dict)  # by topic, each of which is spoken of once
    unseen: Sequence[str] = ()  # names that it uses, and that a live input has yet to show


@dataclass(frozen=True, eq=False, kw_only=True)
class Node:
    """An inert description of an input, or of work on other nodes' records.

    An input may have several *members*, such as the files of a glob. A node that reads it gets a schema for each.
    """

    per_member: ClassVar[bool] = False  # it treats each member apart, and so passes on as many as it gets
    is_step: ClassVar[bool] = False  # it is an operation, and not just on the way to one
    repeatable: ClassVar[bool] = True  # to run it twice changes nothing outside the run

    inputs: tuple[Port, ...] = ()
    outputs: int = 1
    place: tuple[str, ...] = ()  # in the state
    resumes: bool = True  # else it keeps no state, and starts afresh with each run
    title: str = ""  # that errors name it by, in a job of several steps
    limits: Mapping[str, Any] = field(default_factory=dict)  # the options of the run that are different for it

    def bind(self, inputs: Sequence[Schema]) -> Bound:
        """Work out the outputs' schemas, or refuse the inputs. This is pure, and is called again when they change."""
        raise NotImplementedError

    def uses(self, index: int, inputs: Sequence[Schema], wanted: Uses) -> Uses:
        """What is used of the input at `index`, by this node and by the readers that have `wanted` its records."""
        return wanted

    def reads_whole(self, wanted: Uses) -> bool:
        """Whether it needs the fields that `uses` does not name."""
        return True

    def streams(self, index: int) -> bool:
        """Whether it can give records before it has all of this input."""
        return True

    @property
    def needs_every_input(self) -> bool:
        """Whether it must hear from every input before it can use the records of any."""
        return True

    @property
    def idle_timeout(self) -> float | None:
        """The seconds after which it goes on without a quiet input all the same."""
        return None

    @property
    def buffer(self) -> int:
        """How many Python objects of an input may be read ahead of it."""
        return 1024

    @property
    def needs_every_record(self) -> bool:
        """Whether a rejected record changes its answer for others."""
        return False

    def copied(self, **changes: Any) -> Self:
        """With copies of all the nodes behind it, so that it shares none. `limits` are added under each one's own."""
        inputs = tuple(replace(port, node=port.node.copied(**changes)) for port in self.inputs)
        changes |= {"inputs": inputs, "limits": {**changes.get("limits", {}), **self.limits}}
        return replace(self, **changes)

    def leaves(self) -> list["Node"]:
        """The inputs of the plan that are behind it."""
        return [leaf for port in self.inputs for leaf in port.node.leaves()] if self.inputs else [self]


@dataclass(frozen=True)
class Plan:
    """The graph behind some outputs."""

    outputs: tuple[Port, ...]
    added: tuple[tuple[Node, Port], ...] = ()  # inputs that nodes were given while they ran

    def inputs_of(self, node: Node) -> tuple[Port, ...]:
        return *node.inputs, *(port for reader, port in self.added if reader is node)

    @cached_property
    def nodes(self) -> list[Node]:
        """Each after those that it reads, and inputs in the order in which they are named."""
        ordered: dict[Node, None] = {}
        pending = [(port.node, False) for port in reversed(self.outputs)]
        while pending:
            node, is_ready = pending.pop()
            if is_ready:
                ordered[node] = None
            elif node not in ordered:
                pending += [(node, True), *((port.node, False) for port in reversed(self.inputs_of(node)))]
        return list(ordered)

    @cached_property
    def readers(self) -> dict[Node, list[tuple[Node, int]]]:
        """For each node, those that read it, and as which of their inputs."""
        readers: dict[Node, list[tuple[Node, int]]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for index, port in enumerate(self.inputs_of(node)):
                readers[port.node].append((node, index))
        return readers

    @cached_property
    def keys(self) -> dict[Node, tuple[str, ...]]:
        """Each node's place, made unique. Of several nodes with one place, at most one resumes."""
        firsts = {node.place: node for node in sorted(self.nodes, key=lambda node: not node.resumes)[::-1]}
        return {
            node: node.place if firsts[node.place] is node else (*node.place, str(n))
            for n, node in enumerate(self.nodes)
        }

    def behind(self, node: Node) -> list[Node]:
        """A node, and all that its records come through."""
        return Plan((Port(node),), self.added).nodes

    def ahead(self, node: Node) -> list[Node]:
        """A node, and all that its records go through."""
        found = [node]
        for each in found:
            found += [reader for reader in dict(self.readers[each]) if reader not in found]
        return found
