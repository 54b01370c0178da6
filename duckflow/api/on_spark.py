"""What is different on a Spark target: the nodes that it refuses, and comparing with another."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from duckflow.api.projects import Call, inspecting
from duckflow.build.contracts import has_constraints
from duckflow.core.columns import cast_to
from duckflow.core.graph import ExportNode, ModelNode, Node, Ref, Relation, SourceNode
from duckflow.core.project import LoadedProject

if TYPE_CHECKING:
    from duckflow.engines.spark.visitor import SparkVisitor
    from duckflow.insight.comparing import Difference

Table = tuple[LoadedProject, Ref]


def refusal_on_spark(project: LoadedProject, node: Node) -> str:
    from duckflow.exports.on_spark import kinds as exports
    from duckflow.sources.on_spark import kinds as sources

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


def compare_across(
    call: Call, old: Table, new: Table, names: tuple[str, str], key: Sequence[str]
) -> "Difference":
    """Two Spark targets are compared by Spark. Against DuckDB, Spark's rows come here."""
    from duckflow.insight.comparing import compare

    here, there = (
        (old, new) if new[0].target.is_spark and not old[0].target.is_spark else (new, old)
    )
    with inspecting(here[0], call) as visitor, inspecting(there[0], call) as other:
        select = f"from {there[1].sql}"
        if here[0].target.is_spark:
            select = cast("SparkVisitor", visitor).borrow(cast("SparkVisitor", other), there[1])
        else:
            import pyarrow

            columns, batches = other.arrow_batches(select, 1 << 20)
            visitor.connection.register("_duckflow_other", pyarrow.Table.from_batches(batches))
            select = cast_to(columns, "_duckflow_other")
        selects = (
            (select, f"from {here[1].sql}") if there is old else (f"from {here[1].sql}", select)
        )
        return compare(visitor, (names[0], selects[0]), (names[1], selects[1]), key)
