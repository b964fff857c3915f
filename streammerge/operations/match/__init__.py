"""The match operation."""

from streammerge.operations.match.options import MatchOptions
from streammerge.operations.match.proof import closing_lines
from streammerge.operations.operation import Operation

MATCH = Operation(
    "match",
    MatchOptions,
    "streammerge.operations.match.wiring:Match",
    "A B --amount FIELD [PASS] [--then PASS]...",
    """Reconcile two inputs: pair their records in passes, use each once, and prove the totals.

For example:
  streammerge match bank.csv books.csv --amount amount --time day --within 3d
  streammerge match orders.csv lines.csv --amount total -k order --sum b
  streammerge match bank.csv books.csv --amount amount --time day \\
      -k ref --then --within 3d --then -k ref --tolerance any --report open.html

A pass has any of -k, --within, --tolerance and --sum, and sees what the earlier ones left.
The nearest candidates pair first. Where two fit equally well, neither is chosen.""",
    roles=("A", "B"),
    needs_every_record=True,
    if_endless="Match files, or to pair live inputs use join with --time and --within.",
    exit_code=lambda options, summary: int(options.exit_code and sum(summary.flags.values()) > summary.flags.matched),
    closing=closing_lines,
)
