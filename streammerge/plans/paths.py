"""Choosing the connector for an input that is given as a path."""

from streammerge.connectors.files import PathPlan
from streammerge.options.common import InputOptions
from streammerge.options.urls import is_url, plain_path
from streammerge.runtime.feed import Plan


def path_plan(
    path: str, options: InputOptions, name: str | None = None, folder: str = "", *, follow: bool = False
) -> Plan:
    if is_url(path := plain_path(path)):
        from streammerge.connectors.objects_in import ObjectPlan

        return ObjectPlan(path, options, name)
    if follow:
        from streammerge.connectors.follow_glob import FollowPlan

        return FollowPlan(path, options, name, folder)
    return PathPlan(path, options, name, folder)
