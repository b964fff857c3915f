"""What is known of one input. Binding a plan needs nothing else."""

from enum import IntEnum

from streammerge.formats.options import InputOptions
from streammerge.records.origin import InputId
from streammerge.records.schema.layout import Layout
from streammerge.structs import dataclass


class Pace(IntEnum):
    """How an input's records come. A step has the highest pace of its inputs."""

    STORED = 0  # they are all there: a file, a table or a list
    PIPED = 1  # they come when their writer gives them, and then end
    OPEN = 2  # they come for as long as the job runs, unless their writer ends them
    ENDLESS = 3


@dataclass(frozen=True)
class Description:
    """An input that has not spoken has one too. It is `silent`, and has only what its declaration says."""

    id: InputId
    pace: Pace = Pace.STORED
    options: InputOptions | None = None  # None if nothing is parsed
    format: str | None = None  # None until it is known
    objects: bool = False  # its records are a caller's own Python objects
    is_log: bool = False  # by its name or by its content
    is_pattern: bool = False  # it is a followed glob, and stands for the files that have gone or are yet to come

    silent: bool = True
    awaited: bool = False  # no step goes on without it while it is silent
    layout: Layout | None = None  # as it is read, before any option; None if it has no header and no record
    sampled: int = 0  # how many records its sample had
    live: bool = False  # its records cannot all be looked at, so its types are those of its first values
    complete: bool = False  # no record can change the description

    @property
    def is_failed_export(self) -> bool:
        """It has no record, and no header or empty JSON array to show that whatever wrote it has run."""
        has_header = self.layout is not None and not (self.options and self.options.names)
        return bool(self.options) and self.complete and not (self.sampled or has_header)
