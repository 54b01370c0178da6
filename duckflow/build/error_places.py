"""Say where in the user's files a node's error comes from."""

from duckflow.core.errors import DuckflowError, EngineError, Place, Problem
from duckflow.core.graph import ModelNode, Node, TestNode
from duckflow.core.positions import place_in
from duckflow.core.project import LoadedProject


def problems_of(
    project: LoadedProject, node: Node, error: DuckflowError | OSError
) -> tuple[Problem, ...]:
    """The error, placed in the user's files as closely as it can be."""
    if isinstance(error, OSError):
        return (Problem(error.strerror or str(error), Place(error.filename or node.place.file)),)
    place = node.place
    if isinstance(error, EngineError) and isinstance(node, ModelNode | TestNode):
        for sql in filter(None, (getattr(node, "incremental_sql", None), node.query.sql)):
            offset = (error.offset or 0) - error.sql.find(sql)
            is_inside = sql in error.sql and error.offset and 0 <= offset <= len(sql)
            if is_inside and place.file.endswith(".sql"):
                written = (project.root / place.file).read_text("utf-8-sig")
                place = place_in(place.file, written, sql, offset)
    return error.located(place)
