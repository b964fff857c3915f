"""What a match tells the reader of its report or its workbook."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from streammerge.operations.match.options import AMBIGUOUS, DIFFERS, FLAGS, MATCHED, ONLY_A, ONLY_B, MatchOptions
from streammerge.operations.match.proof import figures_of
from streammerge.operations.operation import key_names
from streammerge.operations.sides.listing import Lister
from streammerge.report.findings import Cell, Findings, Table, Tile, counted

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
    listings = [
        lister.listing(
            kind,
            title,
            is_written=(kind if kind in FLAGS else MATCHED) in options.only,
            note=_IN_DOUBT if kind == AMBIGUOUS else "",
        ).without_empty_columns()
        for kind, title in titles.items()
        if lister and lister.counts[kind]
    ]
    passes = [
        f"Pass {number} pairs records with {each.in_words(names, has_amount=bool(options.amounts))}."
        for number, each in enumerate(options.each_pass, 1)
    ]
    return Findings(
        f"Reconciliation of {a} and {b}",
        _verdict(proof, sum(counts.values()) - counts[MATCHED]),
        [Tile(flag, counts[flag], labels[flag]) for flag in FLAGS],
        [_proof_table(proof, labels)],
        listings,
        [*_fields(options, names), *passes, *notes, *(lister.notes("listed") if lister else ())],
    )


def _verdict(proof: Mapping[str, Any], open: int) -> str:
    state = f"{counted(open, 'record is', 'records are')} open." if open else "Every record is matched."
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
    return [
        f"The {what} is {key_names(both[0])[0]} in {names[0]} and {key_names(both[1])[0]} in {names[1]}."
        for what, both in (("amount", options.amounts), ("time", options.times))
        if both
    ]
