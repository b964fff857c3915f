"""How large a field's values have been. Only a column of a binary output or of a table needs to know."""

from streammerge.structs import dataclass


@dataclass(frozen=True, slots=True)
class Measures:
    digits: int = 0  # before the point; 20 or more for an integer past 64 bits
    scale: int = 0  # after the point, also of seconds
    least_scale: int = 0  # of the numbers that have a point
    long: bool = False  # a float would round some number
    zoned: bool = False  # some time carries its zone
    as_date: str | None = None  # the format in which every one of its integers would be a date

    def __or__(self, other: "Measures") -> "Measures":
        """Of the values of both."""
        return Measures(
            max(self.digits, other.digits),
            max(self.scale, other.scale),
            min(filter(None, [self.least_scale, other.least_scale]), default=0),
            self.long or other.long,
            self.zoned or other.zoned,
            self.as_date if self.as_date == other.as_date else None,
        )
