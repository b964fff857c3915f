"""Choosing the connector for an input that is given as a path."""

from streammerge.connectors.files import PathPlan
from streammerge.options.common import InputOptions
from streammerge.runtime.feed import Plan


def path_plan(path: str, options: InputOptions, name: str | None = None) -> Plan:
    return PathPlan(path, options, name)
