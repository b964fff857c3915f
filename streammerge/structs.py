"""`dataclass` with less to compile, and `cached_property` without a lock.

The standard `dataclass` compiles each method of each class from source at every start, which was a quarter of a small
job's time. Here the methods that show, compare and hash are shared code. That a class is frozen is left to mypy to
enforce, unless it derives from one that the standard library has frozen. All else is the standard library's.

In Python 3.11, a `cached_property` has one lock for all the instances of its class, so threads would take turns.
"""

import dataclasses
import functools
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

__all__ = ["cached_property", "dataclass"]


def _dataclass(cls: Any = None, /, *, eq: bool = True, repr: bool = True, **options: bool) -> Any:
    if cls is None:
        return partial(_dataclass, eq=eq, repr=repr, **options)
    cls.__doc__ = cls.__doc__ or cls.__name__  # else one is made from its signature
    is_frozen = options.pop("frozen", False)
    must_be_frozen = is_frozen and cls.__setattr__ is not object.__setattr__
    cls = dataclasses.dataclass(cls, repr=False, eq=False, frozen=must_be_frozen, **options)
    if repr and "__repr__" not in vars(cls):
        cls.__repr__ = _shown
    if eq:
        compared = attrgetter("__class__", *(field.name for field in dataclasses.fields(cls) if field.compare))
        cls.__eq__ = lambda a, b: a is b or compared(a) == compared(b) if type(a) is type(b) else NotImplemented
        cls.__hash__ = vars(cls).get("__hash__") or ((lambda a: hash(compared(a))) if is_frozen else None)
    return cls


def _shown(self: Any) -> str:
    members = (f"{field.name}={getattr(self, field.name)!r}" for field in dataclasses.fields(self) if field.repr)
    return f"{type(self).__qualname__}({', '.join(members)})"


class _CachedProperty(functools.cached_property[Any]):
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


if TYPE_CHECKING:
    from dataclasses import dataclass
    from functools import cached_property
else:
    dataclass, cached_property = _dataclass, _CachedProperty
