"""A diff's findings in words: what it compared, and what came of that."""

from collections import Counter
from collections.abc import Iterator, Sequence

from streammerge.operations.diff.binding import BoundDiff
from streammerge.operations.diff.members import Path
from streammerge.operations.diff.report import Report
from streammerge.operations.operation import key_names
from streammerge.operations.sides.listing import Lister
from streammerge.plan.schema import Schema
from streammerge.records.schema.layout import Field, Layout, locate, match
from streammerge.report.findings import Findings, Table, Tile, counted, in_a_row
from streammerge.structs import dataclass

SHOWN_FLAGS = "changed", "new", "deleted", "identical"


@dataclass(frozen=True)
class Telling:
    bound: BoundDiff
    inputs: Sequence[Schema]
    rejected: Sequence[int]  # of each input
    lister: Lister

    def findings(
        self,
        flags: Counter[str],
        changes: Counter[str],
        unfiltered: Counter[str],
        report: Report | None,
        notes: Sequence[str],
    ) -> Findings:
        """`notes` are about the inputs."""
        options, (old, new) = self.bound.options, (input.name for input in self.inputs)
        labels = {flag: flag for flag in SHOWN_FLAGS}
        titles = {
            "changed": ("Changed records", ""),
            "new": ("New records", f"They are only in {new}."),
            "deleted": ("Deleted records", f"They are only in {old}."),
        }
        for flag, input, count in zip(("new", "deleted"), (old, new), self.rejected, strict=True):
            if count:
                labels[flag] = f"{flag} or unreadable"
                unread = f"{counted(count, 'record', 'records')} of {input} could not be read"
                doubt = f"{unread}, so as many of these may not be {flag} at all."
                titles[flag] = f"Records that are {flag}, or unreadable in {input}", doubt
        filtered = self.lister.notes("counted and listed")
        if options.where:
            filtered.append(f"Of all the records, {in_a_row([f'{unfiltered[flag]:,} are {flag}' for flag in labels])}.")
        if report and report.is_partial:
            filtered.append("The records that were compared before the job had a report are counted, but not listed.")
        sides = f"The old values are those of {old}, and the new ones those of {new}."
        return Findings(
            f"Differences between {old} and {new}",
            f"{verdict(flags)} {sides} {options.note}".strip(),
            [Tile(flag, flags[flag], label) for flag, label in labels.items()],
            self._by_field(changes),
            report.listings(titles, options.only) if report else [],
            [*self._rules(), *notes, *filtered],
            totals=report.totals() if report else (),
        )

    def _by_field(self, changes: Counter[str]) -> list[Table]:
        layout, counts = self.bound.outputs[0].layout or Layout(), Counter[str]()
        for name, count in changes.items():
            field, steps = locate(name, layout)
            counts[name if self.lister.shows(Path(field.name, steps) if field else Path(name)) else "(not shown)"] += (
                count
            )
        return [Table("Changes by field", ["Field", "Changes"], counts.most_common())] if counts else []

    def _rules(self) -> Iterator[str]:
        options = self.bound.options
        if keys := key_names(options.key):
            yield f"Records are paired by {in_a_row(keys)}."
        elif not options.key:
            yield "There is no key, so whole records are compared. One that has changed counts as deleted and as new."
        if options.compare is not None:
            yield f"Only {_as_subject(options.compare)} compared, so identical records may differ otherwise."
        if options.ignore:
            fields = "The fields" if options.ignore[1:] else "The field"
            yield f"{fields} {_as_subject(options.ignore)} ignored, so identical records may differ there."
        for name, amount in options.tolerance.items():
            yield f"Values of {name} that differ by up to {amount:f} count as the same."
        if options.newest or options.duplicates in ("first", "last"):
            which = (
                f"one with the greatest {in_a_row(key_names(options.newest))}" if options.newest else options.duplicates
            )
            yield f"Of the records that share a key, only the {which} takes part."
        if options.layout == "common":
            shared = Layout(tuple(map(Field, self.bound.fields.fields)))
            for input in self.inputs:
                if own := (input.layout or Layout()).without(match(input.layout or Layout(), shared).values()).names:
                    yield f"Only {input.name} has {in_a_row(own)}, which took no part."


def _as_subject(names: Sequence[str]) -> str:
    return f"{in_a_row(names)} {'are' if names[1:] else 'is'}"


def verdict(flags: Counter[str]) -> str:
    differing, total = flags.total() - flags["identical"], flags.total()
    return (
        f"{differing:,} of {counted(total, 'record', 'records')} {'differs' if differing == 1 else 'differ'}."
        if differing
        else "No record differs."
    )
