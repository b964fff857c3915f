"""The diff operation."""

from dataclasses import replace

from streammerge.operations.diff.options import DiffOptions, SyncOptions
from streammerge.operations.operation import Operation

DIFF = Operation(
    "diff",
    DiffOptions,
    "streammerge.operations.diff.wiring:Diff",
    "OLD NEW [-k KEY]",
    """Flag each key of two snapshots as new, deleted, changed or identical.

For example:
  streammerge diff old.csv new.csv -k id --to table
  streammerge diff old.csv new.csv -k id --only new,changed --ignore seen
  streammerge diff old.csv new.csv -k id --max-deleted 5% -o delta.csv
  streammerge diff shop.db export/ --report tables.html -o 'changes/{table}.csv'

Without -k it uses a table's primary key, or else compares whole records.
A folder, a workbook or a database is a set of tables, which pair by name.
The inputs are sorted first, on disk past --memory. With --sorted, memory is constant.""",
    roles=("OLD", "NEW"),
    rewrite="streammerge.jobs.sets.planning:with_sets",
    needs_every_record=True,
    if_endless="If the inputs are in key order, add --sorted.",
    exit_code=lambda options, summary: int(
        options.exit_code and bool(summary.get("only_in") or sum(summary.flags.values()) > summary.flags.identical)
    ),
)
SYNC = replace(
    DIFF,
    name="sync",
    options=SyncOptions,
    ahead="streammerge.connectors.sql.sync:FitsTable",
    usage="SOURCE TABLE [-k KEY]",
    help="""Make a table in a database equal to a source, in one transaction.

For example:
  streammerge sync today.csv shop.db#products -k id
  streammerge sync today.xlsx postgresql://host/shop#products -k id --dry-run
  streammerge sync today.csv shop.db#products --only new,changed
  streammerge sync today.csv shop.db#versions -k id --history
  streammerge sync export/ shop.db --table orders -k id

The key is the table's primary key, unless -k gives it.
Input options and -c are for SOURCE, and --where chooses the rows of both. Columns that SOURCE lacks are left alone.""",
    if_endless='To apply a live diff, give a job\'s output write = "apply".',
)
