"""The files that tell of a run, and are written at its end: its summary, and the report of each diff or match."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from streammerge.connectors.connector import OutputSpec
from streammerge.connectors.files.encoded import EncodedSink
from streammerge.connectors.reports import report_sink
from streammerge.plan.nodes import Node
from streammerge.report.findings import Findings
from streammerge.runtime.counts import Summary
from streammerge.runtime.environment import Environment
from streammerge.wiring.wiring import Wiring

Document = tuple[EncodedSink, Callable[[Summary], bytes]]


def summary_file(env: Environment) -> list[Document]:
    path = env.options.summary
    return [(report_sink(env, path, is_reserved=True), _as_json)] if path else []


def _as_json(summary: Summary) -> bytes:
    return json.dumps(summary, indent=2).encode() + b"\n"


def findings_behind(wiring: Wiring, node: Node) -> list[Findings]:
    return [found for each in wiring.plan.behind(node) for own in wiring.running(each) if (found := own.findings())]


def reports(wiring: Wiring, outputs: Sequence[OutputSpec]) -> list[Document]:
    """Of the nodes, which have been started."""

    def page(node: Node, summary: Summary) -> bytes:
        from streammerge.report.page import page_of

        (findings,) = filter(None, (each.findings() for each in wiring.running(node)))
        names = [
            output.name
            for port, output in zip(wiring.plan.outputs, outputs, strict=False)
            if output.keeps_records and _gives_all(wiring, port.node, node)
        ]
        return page_of(replace(findings, outputs=names) if findings.outputs is None else findings)

    return [
        (report_sink(wiring.env, path, "html"), partial(page, node))
        for node in wiring.plan.nodes
        if (path := getattr(getattr(node, "options", None), "report", None))
    ]


def _gives_all(wiring: Wiring, last: Node, step: Node) -> bool:
    """Whether a step's records come through nothing but its own selection."""
    return last is step or (last.place[:3] == ("selections", *step.place) and last.inputs[0].node is step)
