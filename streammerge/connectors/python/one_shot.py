"""Inputs that give each record only once, so that two readers, or two runs, would each get some of them."""

from collections.abc import Callable
from weakref import WeakSet

from streammerge.errors import UsageError
from streammerge.plan.nodes import Node
from streammerge.runtime.environment import Environment

_HAVE_RUN = WeakSet[Node]()


def claim(env: Environment, input: object, name: str) -> Callable[[], object]:
    """Be the input's only reader. Gives what to call at its end, so that a long run does not keep it alive."""
    claimed = env.shared(dict[int, object])
    if id(input) in claimed:
        raise _used_twice(name)
    claimed[id(input)] = input
    return lambda: claimed.pop(id(input))


def use_up(env: Environment, node: Node, input: object, name: str) -> Callable[[], object]:
    """As `claim`, for an input that a later run cannot go on with, as it can with a branch of a split."""
    if node in _HAVE_RUN:
        raise _used_twice(name)
    _HAVE_RUN.add(node)
    env.run.cleanup.callback(lambda: None if env.run.begun.is_set() else _HAVE_RUN.discard(node))
    return claim(env, input, name)


def _used_twice(name: str) -> UsageError:
    return UsageError(
        f"{name} is used twice, but can be read only once.",
        "Make a new one for each use, or use a list of its records, such as `await stream.collect()` gives.",
    )
