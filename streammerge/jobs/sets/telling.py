"""The findings of all the tables of two sets."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from streammerge.jobs.sets.pairs import Pairs
from streammerge.operations.diff.telling import SHOWN_FLAGS
from streammerge.report.findings import Cell, Findings, Table, Tile, counted, in_a_row


def findings_of(pairs: Pairs, tables: Mapping[str, Findings], note: str) -> Findings:
    """`tables` are by name, and `note` is about them all."""
    old, new = (spec.name for spec in pairs.inputs)
    counts = {name: Counter({tile.flag: tile.records for tile in own.tiles}) for name, own in tables.items()}
    differing = {*pairs.lone, *(name for name, own in counts.items() if own.total() > own["identical"])}
    totals = [sum(own[flag] for own in counts.values()) for flag in SHOWN_FLAGS]
    rows: list[list[Cell]] = [
        [name, *(counts[name][flag] for flag in SHOWN_FLAGS)]
        for name in sorted(counts, key=lambda name: name not in differing)
    ]
    every = counted(len({*tables, *pairs.lone}), "table", "tables")
    verdict = (
        f"{len(differing):,} of {every} {'differs' if len(differing) == 1 else 'differ'}."
        if differing
        else f"No record differs in {every}."
    )
    lone = [f"Only {input} has {in_a_row(names)}." for input, names in _grouped(pairs.lone.items()).items()]
    notes = _grouped((name, each) for name, own in tables.items() for each in own.notes)
    left_out = [
        f"{why}, and took no part: {in_a_row(names)}."
        for why, names in (("These tables are hidden", pairs.hidden), ("These tables were not chosen", pairs.unchosen))
        if names
    ]
    return Findings(
        f"Differences between {old} and {new}",
        " ".join(filter(None, [verdict, *lone, note])),
        [Tile(flag, total, flag) for flag, total in zip(SHOWN_FLAGS, totals, strict=True)],
        [Table("Tables", ["Table", *map(str.capitalize, SHOWN_FLAGS)], rows, ["Total", *totals])],
        [],
        [*left_out, *(text if len(own) == len(tables) else f"{', '.join(own)}: {text}" for text, own in notes.items())],
        pairs.outputs,
        [replace(own, title=name) for name, own in tables.items()],
    )


def _grouped(said: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """By what is said of them, the names of tables."""
    names = defaultdict(list)
    for name, text in said:
        names[text].append(name)
    return names
