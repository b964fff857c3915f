"""What a match tells the reader of its report or its workbook."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from streammerge.expressions.exact import WITHOUT_ROUNDING
from streammerge.operations.match.options import AMBIGUOUS, DIFFERS, FLAGS, MATCHED, ONLY_A, ONLY_B, MatchOptions
from streammerge.operations.match.proof import figures_of
from streammerge.operations.operation import key_names
from streammerge.operations.sides.listing import Lister
from streammerge.records.schema.scalars import NUMBER
from streammerge.report.findings import Cell, Findings, Listing, Table, Tile, counted

WITHIN_TOLERANCE = "tolerated"  # a kind of match that is listed beside the flags
_IN_DOUBT = (
    "Each of these fits more than one record equally well, or is left over from several that are alike, so no guess "
    "was made. Those that share a number under match belong to one tie."
)


def findings_of(
    options: MatchOptions, proof: Mapping[str, Any], notes: Sequence[str], lister: Lister | None
) -> Findings:
    """`proof` is as the summary has it, and `notes` are about the inputs."""
    a, b = names = proof["a"], proof["b"]
    labels = dict(
        zip(FLAGS, ("matched", "with unequal amounts", "in doubt", f"only in {a}", f"only in {b}"), strict=True)
    )
    counts = {flag: sum(e["records_a"] + e["records_b"] for e in proof["lines"] if e["flag"] == flag) for flag in FLAGS}
    titles = {
        DIFFERS: "Pairs with unequal amounts",
        AMBIGUOUS: "Records in doubt",
        ONLY_A: f"Only in {a}",
        ONLY_B: f"Only in {b}",
        WITHIN_TOLERANCE: "Matches with a difference that was tolerated",
    }
    listings = []
    for kind, title in titles.items():
        if lister and lister.counts[kind]:
            is_written = (kind if kind in FLAGS else MATCHED) in options.only
            own = lister.listing(kind, title, is_written=is_written, note=_IN_DOUBT if kind == AMBIGUOUS else "")
            listings.append(_tidied(own, proof))
    passes = [
        f"Pass {number} pairs records with {each.in_words(names, has_amount=bool(options.amounts))}."
        for number, each in enumerate(options.each_pass, 1)
    ]
    return Findings(
        f"Reconciliation of {a} and {b}",
        _verdict(proof),
        [Tile(flag, counts[flag], labels[flag]) for flag in FLAGS if counts[flag] or flag != DIFFERS],
        [_proof_table(proof, labels)],
        listings,
        [*_fields(options, names), *passes, *notes, *(lister.notes("listed") if lister else ())],
    )


def _tidied(listing: Listing, proof: Mapping[str, Any]) -> Listing:
    """Without its empty columns, and with those first that tell why its records are open."""

    def heading(name: str) -> str:
        own = name.removesuffix("_b")
        return name if own not in listing.header or own == name else f"{own} in {proof['b']}" if own in columns else own

    columns = dict(zip(listing.header, zip(*listing.rows, strict=True), strict=True))
    columns = {name: values for name, values in columns.items() if any(values)}
    if "difference" in columns and "difference" in proof:
        unit = Decimal(proof["difference"]) * 0
        columns["difference"] = tuple(each and _with_decimals(each, unit) for each in columns["difference"])
    first = [] if listing.kind in (ONLY_A, ONLY_B) else ["match", "difference", "pass"]
    names = list(dict.fromkeys([*filter(columns.get, first), *columns]))
    return replace(
        listing,
        header=list(map(heading, names)),
        rows=list(zip(*(columns[name] for name in names), strict=True)),
        numbers=list(map(heading, listing.numbers)),
    )


def _with_decimals(text: str, zero: Decimal) -> str:
    """As many as this zero has. A column of the user's own that has taken the name is left as it is."""
    return f"{WITHOUT_ROUNDING.add(Decimal(text), zero):f}" if NUMBER.fullmatch(text) else text


def _verdict(proof: Mapping[str, Any]) -> str:
    counts = {side: sum(e[f"records_{side}"] for e in proof["lines"] if e["flag"] != MATCHED) for side in "ab"}
    open = [f"{counted(count, 'record', 'records')} of {proof[side]}" for side, count in counts.items() if count]
    state = f"Still open: {' and '.join(open)}." if open else "Every record is matched."
    if "difference" not in proof:
        return state
    a, b, difference = (Decimal(proof[name]) for name in ("amount_a", "amount_b", "difference"))
    if not difference:
        return f"Both sides total {a:,f}. {state}"
    return f"{proof['a']} totals {a:,f} and {proof['b']} {b:,f}, a difference of {difference:,f}. {state}"


def _proof_table(proof: Mapping[str, Any], labels: Mapping[str, str]) -> Table:
    def label(line: Mapping[str, Any]) -> Cell:
        text = labels[line["flag"]]
        return f"{text[0].upper()}{text[1:]}" + (f", pass {line['pass']}" if line["pass"] else "")

    a, b = (f"Records in {proof[side]}" for side in "ab")
    header = [a, "Amount", b, "Amount", "Difference"] if "difference" in proof else [a, b]
    rows = [[label(line), *figures_of(line)] for line in proof["lines"]]
    note = "Each record is on exactly one line, and the lines add up to the totals that were read."
    return Table("Proof of the totals", ["Result", *header], rows, ["Total", *figures_of(proof)], note)


def _fields(options: MatchOptions, names: Sequence[str]) -> list[str]:
    notes = []
    for what, both in (("Amounts", options.amounts), ("Times", options.times)):
        if both:
            a, b = (key_names(each)[0] for each in both)
            notes.append(
                f"{what} are in the field {a}" + ("." if a == b else f" of {names[0]}, and in {b} of {names[1]}.")
            )
    return notes
