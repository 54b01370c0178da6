"""The engine that a target's `type` asks for, in each of its roles."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from duckflow.core.graph import ExportNode, SourceNode
from duckflow.core.project import LoadedProject
from duckflow.core.protocols import Engine, Export, Source
from duckflow.exports import registry as exports
from duckflow.sources import registry as sources
from duckflow.sources.context import Surroundings

if TYPE_CHECKING:
    from duckflow.engines.duckdb.planning import StandIn
    from duckflow.engines.duckdb.read_only import Visitor
    from duckflow.engines.spark.read_only import SparkStandIn

Say = Callable[[str], None]


def open_engine(project: LoadedProject, say: Say) -> Engine:
    """For a build."""
    if project.target.is_spark:
        from duckflow.engines.spark.engine import SparkEngine

        return SparkEngine(project, say)
    from duckflow.engines.duckdb.engine import DuckDBEngine

    return DuckDBEngine(project, say)


def open_visitor(project: LoadedProject, say: Say) -> "Visitor":
    """For queries."""
    if project.target.is_spark:
        from duckflow.engines.spark.read_only import SparkVisitor

        return SparkVisitor(project.target, project.root)
    from duckflow.engines.duckdb.read_only import Visitor

    return Visitor(project.target, project.root, say)


def open_onlooker(project: LoadedProject, say: Say) -> "Visitor":
    """For a plan. Within `visit` it is an engine that only reads."""
    if project.target.is_spark:
        from duckflow.engines.spark.read_only import SparkOnlooker

        return SparkOnlooker(project.target, project.root)
    from duckflow.engines.duckdb.planning import Onlooker

    return Onlooker(project, say)


def open_stand_in(project: LoadedProject, say: Say) -> "StandIn | SparkStandIn":
    """For `check`."""
    if project.target.is_spark:
        from duckflow.engines.spark.read_only import SparkStandIn

        return SparkStandIn(project.target, project.root)
    from duckflow.engines.duckdb.planning import StandIn

    return StandIn(project.target, project.root, say)


def open_source(node: SourceNode, surroundings: Surroundings) -> Source | None:
    """None for a source that only declares a table which is in the database already."""
    if surroundings.project.target.is_spark:
        from duckflow.engines.spark.sources.kinds import open_on_spark

        return open_on_spark(node, surroundings)
    return sources.open_source(node, surroundings)


def open_export(node: ExportNode, project: LoadedProject) -> Export:
    kind = exports.kind_of(node.config, project.target)
    if project.target.is_spark:
        from duckflow.engines.spark.exports.kinds import ON_SPARK

        kind = ON_SPARK.get(kind, kind)
    export: Export = kind(node, project)
    return export
