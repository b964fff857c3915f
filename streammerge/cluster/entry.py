"""The way into a cluster: a plan whose inputs are only described here, and whose step runs on the workers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from streammerge.cluster.scope import checked
from streammerge.connectors.connector import OutputSpec
from streammerge.connectors.sink import OutputContext, Sink
from streammerge.errors import UsageError
from streammerge.messages import say
from streammerge.plan.nodes import Plan, Port
from streammerge.runtime.environment import Environment
from streammerge.runtime.places import field_marks

if TYPE_CHECKING:
    from streammerge.cluster.coordinator import Coordinator


class Cluster:
    """The output decides what the workers write, so this makes the sink too."""

    def __init__(self, env: Environment, plan: Plan, outputs: Sequence[OutputSpec]) -> None:
        step = checked(plan, env)
        if not all(map(find_spec, ("distributed", "cryptography"))):
            raise UsageError(
                say("{--cluster} needs libraries that are not installed."),
                "In streammerge's source folder, run: pip install '.[cluster]'",
            )
        from streammerge.cluster.coordinator import Coordinator

        self.coordinator: Coordinator = Coordinator(env)
        self.plan = Plan((self._on_workers(plan.outputs[0]),))
        # Else the workers leave batches, which are selected and routed here.
        self.writes = bool(outputs) and plan.outputs[0].node is step and not _is_routed(outputs[0])
        self._outputs = outputs

    def _on_workers(self, port: Port) -> Port:
        from streammerge.cluster.nodes import on_workers

        node = replace(port.node, inputs=tuple(map(self._on_workers, port.node.inputs)))
        return replace(port, node=on_workers(node, self.coordinator))

    def sink(self, settings: Any, context: OutputContext) -> Sink:
        from streammerge.cluster.output import sink_for

        return sink_for(self.coordinator, self._outputs[0], context)


def _is_routed(output: OutputSpec) -> bool:
    return bool(set(field_marks(output.settings.path_in(output.folder) or "")) - {"n"})
