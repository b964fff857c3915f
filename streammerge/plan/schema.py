"""The schema: all that is known of the records on one edge of a plan."""

from collections.abc import Sequence
from typing import Literal

from streammerge.formats.options import InputOptions
from streammerge.plan.description import Description, Pace
from streammerge.records.schema.layout import Layout
from streammerge.records.schema.shape import Shape
from streammerge.structs import cached_property, dataclass

# "by pair" is the order of a live join within a range of time, which gives each pair as soon as it has it.
Order = Literal["any", "by key", "by pair"]


@dataclass(frozen=True)
class Schema:
    """It depends only on what is upstream of its edge."""

    name: str  # in messages
    sources: tuple[Description, ...]  # the inputs that its records come from, in order
    layout: Layout | None = None  # None if no field is known
    order: Order = "any"
    objects: bool = False  # its records are a caller's own Python objects
    key: tuple[str, ...] = ()  # what the state knows it by
    shape: Shape | None = None  # on an input's edge, records are as they were read, and this gives them the layout
    input: Description | None = None  # on an input's edge, and after a selection from it
    identity: tuple[str, ...] = ()  # the fields that are known to tell its records apart, as a primary key does

    @staticmethod
    def after(inputs: Sequence["Schema"], name: str, layout: Layout | None, order: Order = "any") -> "Schema":
        """Of a step's output."""
        sources = tuple(source for each in inputs for source in each.sources)
        return Schema(name, sources, layout, order, all(each.objects for each in inputs))

    @cached_property
    def pace(self) -> Pace:
        return max((source.pace for source in self.sources), default=Pace.STORED)

    @property
    def endless(self) -> bool:
        """Whether there may be no end to wait for."""
        return self.pace >= Pace.OPEN

    @cached_property
    def from_senders(self) -> bool:
        """Whether some records come from the network. Whatever those hold, it must not stop the job."""
        return any(source.id.sender for source in self.sources)

    @cached_property
    def silent(self) -> list[Description]:
        """The inputs behind it that have not spoken, and so may add to the layout."""
        return [source for source in self.sources if source.silent]

    @property
    def zones(self) -> list[str]:
        """Of its inputs. A file without records does not count."""
        counted = [each for each in self.sources if each.sampled or not each.complete or each.pace > Pace.STORED]
        return sorted({source.options.timezone for source in counted or self.sources if source.options})

    @property
    def has_records(self) -> bool:
        """Whether some input behind it has shown any."""
        return any(source.sampled for source in self.sources)

    @property
    def state_name(self) -> str:
        """Of the input that it is a member of, or else of its edge."""
        return "/".join(self.key[:1] if self.input else self.key)

    @property
    def is_log(self) -> bool:
        return bool(self.input and self.input.is_log)

    @property
    def is_pattern(self) -> bool:
        """It has no records, and stands for the files of a followed glob that are not there now."""
        return bool(self.input and self.input.is_pattern)

    @property
    def options(self) -> InputOptions | None:
        return self.input.options if self.input else None

    @property
    def may_bring_any_field(self) -> bool:
        """So an option that names a field which it lacks is no mistake."""
        return bool(self.silent or (self.layout and self.layout.tentative))

    @property
    def may_have_other_fields(self) -> bool:
        """Whether some record may have a field that the layout lacks, or has only as a late one."""
        return self.endless or not self.layout or self.layout.open or any(field.late for field in self.layout)
