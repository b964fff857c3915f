"""Tables and queries in SQLite, PostgreSQL, MySQL and MariaDB."""

from streammerge.connectors.connector import Connector
from streammerge.connectors.sql.settings import SqlInput, SqlOutput

SQL = Connector(
    "sql",
    input=SqlInput,
    reader="streammerge.connectors.sql.reader:SqlReader",
    output=SqlOutput,
    sink="streammerge.connectors.sql.sinks:sink_for",
)
