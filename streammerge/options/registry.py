"""Finding a descriptor by its name: one of ours, or one that another package offers through an entry point."""

from collections.abc import Iterator, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import TypeVar

from streammerge.errors import UsageError, shown, suggest
from streammerge.options import values
from streammerge.structs import cached_property

T = TypeVar("T")
_resolved = cache(resolve_name)  # a format is looked up for each body that is posted


class Registry(Mapping[str, T]):
    """Descriptors by name. Each is imported when it is first asked for.

    `own` gives ours as "module:attribute". Entry points in `group` are searched only for a name that is not
    among them, since that takes longer than a small job does, and so they cannot replace ours.
    """

    def __init__(self, group: str | None, own: Mapping[str, str]) -> None:
        self.own = dict(own)
        self._group = group

    @cached_property
    def _installed(self) -> dict[str, str]:
        if not self._group:
            return {}
        from importlib.metadata import entry_points

        return {point.name: point.value for point in entry_points(group=self._group)}

    def __getitem__(self, name: str) -> T:
        place = self.own.get(name) or self._installed[name]
        try:
            descriptor: T = _resolved(place)
        except (ImportError, AttributeError) as error:
            raise UsageError(f"cannot load {shown(name)} from {place}: {error}.", "Reinstall its package.") from error
        return descriptor

    def __contains__(self, name: object) -> bool:
        return name in self.own or name in self._installed

    def __iter__(self) -> Iterator[str]:
        return iter(self.own | self._installed)

    def __len__(self) -> int:
        return len(self.own | self._installed)

    def choice(self, aliases: Mapping[str, str] | None = None) -> values.Value:
        """The kind of option whose value is one of these names."""

        def read(value: object) -> str:
            name = values.TEXT.read(value).lower()
            if (name := (aliases or {}).get(name, name)) not in self:
                raise UsageError(f"{shown(value)} is not one of {', '.join(self)}.", suggest(name, self, "choices"))
            return str(name)

        return values.Value("NAME", "a name", read, {"type": "string", "examples": list(self.own)})
