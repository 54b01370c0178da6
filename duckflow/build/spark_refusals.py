"""The nodes that a Spark target cannot build."""

from duckflow.build.materializations.contracts import has_constraints
from duckflow.core.graph import ExportNode, ModelNode, Node, Relation, SourceNode
from duckflow.core.project import LoadedProject


def refusal_on_spark(project: LoadedProject, node: Node) -> str:
    from duckflow.engines.spark.exports import kinds as exports
    from duckflow.engines.spark.sources import kinds as sources

    what = ""
    if isinstance(node, SourceNode):
        what = sources.refusal(node, project.target)
    elif isinstance(node, ExportNode):
        what = exports.refusal(node, project.target)
    elif isinstance(node, ModelNode) and node.python is not None:
        what = "a Python model"
    elif isinstance(node, Relation) and node.ref.database not in (None, project.target.database):
        what = f'a model in the attached database "{node.ref.database}"'
    elif isinstance(node, ModelNode) and not node.is_view and has_constraints(node):
        what = "a table with `constraints`; data tests can say the same"
    return what and f"cannot be built by Spark's executors: it is {what}"
