"""A table of figures for the terminal."""

from streammerge.report.findings import Table, spelt


def as_text(table: Table) -> str:
    rows = [list(map(spelt, row)) for row in (table.header, *table.rows, table.total) if row]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
