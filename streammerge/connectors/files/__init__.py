"""Files, pipes, globs and objects at URLs."""

from streammerge.connectors.connector import Connector
from streammerge.connectors.files.settings import FileInput, FileOutput

FILE = Connector(
    "file",
    input=FileInput,
    inputs=f"{__name__}.opening:open_files",
    output=FileOutput,
    sink="streammerge.connectors.files.choice:file_sink",
)
