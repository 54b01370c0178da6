"""Which exports the executors can write."""

from duckflow.core.graph import ExportNode
from duckflow.core.project import Target
from duckflow.core.quoting import name_parts
from duckflow.engines.spark.exports.files import ClusterExport
from duckflow.engines.spark.exports.jdbc import JdbcExport
from duckflow.engines.spark.exports.objects import ClusterObjectExport
from duckflow.engines.spark.transfers import JDBC_TYPES
from duckflow.exports.databases import DatabaseExport
from duckflow.exports.files import FileExport
from duckflow.exports.formats import FileFormat
from duckflow.exports.objects import ObjectExport

# The class that takes each one's place.
ON_SPARK = {
    FileExport: ClusterExport,
    ObjectExport: ClusterObjectExport,
    DatabaseExport: JdbcExport,
}


def refusal(node: ExportNode, target: Target) -> str:
    """What it is, if the executors cannot write it."""
    config = node.config
    if "python" in config:
        return "a `python` export"
    if "table" in config:
        kind = (target.attachment(name_parts(str(config["table"]))[0]) or {}).get("type")
        return f"an export to a database of type {kind}" * (kind not in JDBC_TYPES)
    format, mode = FileFormat.parse(config), config.get("mode")
    if format.name == "json":
        return "one JSON array; `format: jsonl` has an object on each line"
    reads_back = mode == "merge" or (mode == "append" and format.is_single_file)
    return f"a `mode: {mode}` of a {format.name} file" * (reads_back and format.name != "parquet")
