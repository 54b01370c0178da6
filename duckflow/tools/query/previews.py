"""What `build --preview` and `--explain` print."""

from collections.abc import Iterator
from contextlib import closing

from duckflow.build.loading import Call, load_for_reading
from duckflow.core.errors import DataError
from duckflow.core.graph import ModelNode, Relation
from duckflow.core.outcome import Report
from duckflow.tools.query.console import Console


def previews(call: Call, report: Report, rows: int | None, explain: bool) -> Iterator[str]:
    """The first rows, and DuckDB's plan, of each relation that exists after the build."""
    graph = load_for_reading(call).graph
    with closing(Console(call)) as console:
        for outcome in report.nodes:
            node = graph.nodes.get(outcome.name)
            if (
                not isinstance(node, Relation)
                or outcome.kind == "test"
                or outcome.status in ("failed", "warned", "skipped")
            ):
                continue
            is_sql = isinstance(node, ModelNode) and node.python is None and not node.query.template
            statements = [f"from {node.ref.sql} limit {rows}"] if rows else []
            statements += (
                [f"explain {node.query.sql}"]
                if explain and is_sql and isinstance(node, ModelNode)
                else []
            )
            for sql in statements:
                yield f"\n{node.name}\n"
                try:
                    yield from console.text(sql, "table")
                except DataError as error:  # A source that is only declared, say.
                    yield f"{error}\n"
