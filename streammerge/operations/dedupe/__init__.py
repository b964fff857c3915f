"""The dedupe operation."""

from streammerge.operations.dedupe.options import DedupeOptions
from streammerge.operations.operation import Operation

DEDUPE = Operation(
    "dedupe",
    DedupeOptions,
    "streammerge.operations.dedupe.wiring:Dedupe",
    "INPUT... [-k KEY]",
    """Pass on the first record of each key at once, and keep the order.

For example:
  streammerge dedupe orders.csv -k id
  streammerge dedupe 'export-*.csv' -o all.csv
  streammerge dedupe events.jsonl --follow -k id --time at --within 1h

Without -k, the whole record is the key. Past --memory, the keys spill to --temp-dir.""",
)
