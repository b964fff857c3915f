"""What the caller's own functions may give, as a condition, a record, a column or a key."""

from types import CoroutineType
from typing import Any

from streammerge.errors import UsageError

_LOOKED_AT = 100  # an async function shows in the first, and a key's is called for every record


def refuse_async(results: list[Any], what: str) -> list[Any]:
    """Gives the results. Only they show that a lambda calls an async function."""
    if CoroutineType in map(type, results[:_LOOKED_AT]):
        for result in results:
            if isinstance(result, CoroutineType):
                result.close()
        raise UsageError(f"{what} needs a function that is not async.", "Use sm.map to await it first.")
    return results
