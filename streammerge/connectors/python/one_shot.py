"""Inputs that give each record only once, so that two readers in a run would each get some of them."""

from collections.abc import Callable

from streammerge.errors import UsageError
from streammerge.runtime.environment import Environment


def claim(env: Environment, input: object, name: str) -> Callable[[], object]:
    """Be the input's only reader. Gives what to call at its end, so that a long run does not keep it alive."""
    claimed = env.shared(dict[int, object])
    if id(input) in claimed:
        raise UsageError(
            f"{name} is used twice, but can be read only once.",
            "Make a new one for each use, or use a list of its records, such as `await stream.collect()` gives.",
        )
    claimed[id(input)] = input
    return lambda: claimed.pop(id(input))
