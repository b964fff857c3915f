"""Finding Python objects that Arrow would alter if it gave them one type."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from math import isnan
from numbers import Number
from typing import Any

import numpy as np

from streammerge.records.schema.scalars import PANDAS_NULLS

_LISTS, _MOMENTS = (list, tuple, set, np.ndarray), (datetime, np.datetime64)
_KINDS = (bool, np.bool_), Number, str, bytes, _MOMENTS, date, time, timedelta, _LISTS, dict


def are_mixed(values: Sequence[Any]) -> bool:
    """The elements of all the lists get one type too, and so does each member of the dicts."""
    classes = set(map(type, values))
    kinds = {next((kind for kind in _KINDS if issubclass(each, kind)), None) for each in classes}
    if kinds == {_LISTS}:
        return are_mixed([item for each in values for item in each if not _is_null(item)])
    if kinds == {_MOMENTS}:
        return len({getattr(each, "tzinfo", None) is None for each in values}) > 1
    members = defaultdict[object, list[Any]](list)
    for each in values if kinds == {dict} else ():
        for name, value in each.items():
            members[name] += [] if _is_null(value) else [value]
    return len(kinds) > 1 or any(map(are_mixed, members.values()))


def _is_null(value: object) -> bool:
    return value is None or type(value).__name__ in PANDAS_NULLS or (isinstance(value, float) and isnan(value))
