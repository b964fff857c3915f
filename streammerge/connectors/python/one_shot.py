"""Inputs that give each record only once, so that two readers in a run would each get some of them."""

from collections.abc import Callable

from streammerge.errors import UsageError
from streammerge.runtime.run import Run


def claim(run: Run, input: object, name: str) -> Callable[[], object]:
    """Be the input's only reader. Gives what to call at its end, so that a long run does not keep it alive."""
    key = "one-shot input", id(input)
    if key in run.shared:
        raise UsageError(
            f"{name} is used twice, but can be read only once.",
            "Make a new one for each use, or use a list of its records, such as `await stream.collect()` gives.",
        )
    run.shared[key] = input
    return lambda: run.shared.pop(key)
