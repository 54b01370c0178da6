"""Which exports the executors can write."""

from duckflow.connectors.registry import attachment
from duckflow.core.graph import ExportNode
from duckflow.core.project import Target
from duckflow.core.quoting import name_parts
from duckflow.core.settings.exports import FileExportSettings, PythonExportSettings
from duckflow.engines.spark.exports.files import ClusterFileDestination
from duckflow.engines.spark.exports.jdbc import JdbcDestination
from duckflow.engines.spark.transfers import JDBC_TYPES
from duckflow.exports.destinations.connected import ConnectedDestination
from duckflow.exports.destinations.files.destination import FileDestination
from duckflow.exports.destinations.files.formats import FileFormat
from duckflow.exports.registry import Writer

# The class that takes each one's place.
ON_SPARK: dict[Writer, Writer] = {
    FileDestination: ClusterFileDestination,
    ConnectedDestination: JdbcDestination,
}


def refusal(node: ExportNode, target: Target) -> str:
    """What it is, if the executors cannot write it."""
    if isinstance(node.settings, PythonExportSettings):
        return "a `python` export"
    if node.table:
        kind = attachment(target, name_parts(node.table)[0]).type
        return f"an export to a database of type {kind}" * (kind not in JDBC_TYPES)
    format, mode = FileFormat.of(node.settings.of_kind(FileExportSettings)), node.settings.mode
    if format.name == "json":
        return "one JSON array; `format: jsonl` has an object on each line"
    reads_back = mode == "merge" or (mode == "append" and format.is_single_file)
    return f"a `mode: {mode}` of a {format.name} file" * (reads_back and format.name != "parquet")
