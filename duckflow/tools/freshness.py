"""source freshness: the age of each source's newest row."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from time import perf_counter

from duckflow.build.listing import list_nodes
from duckflow.build.loading import Call, inspecting, load, renderer
from duckflow.core.errors import DuckflowError, Problem
from duckflow.core.graph import SourceNode
from duckflow.core.outcome import Outcome, Report, Status
from duckflow.core.protocols import Scripts
from duckflow.core.quoting import subquery
from duckflow.core.templates import Run, Template
from duckflow.project.renderer import RuntimeRenderer


def source_freshness(call: Call, select: Sequence[str], exclude: Sequence[str]) -> Report:
    """Sources with no `freshness`, or with no load time to check, are left out."""
    start, project, outcomes = perf_counter(), load(call), []
    sources = [
        node
        for node in list_nodes(call, select, exclude)
        if isinstance(node, SourceNode) and _limits(node)
        if node.settings.loaded_at_field or node.settings.loaded_at_query
    ]
    with inspecting(project, call) as session:
        runtime = renderer(project, call)
        for source in sources:
            outcomes.append(
                _freshness(source, session, runtime, Run(call.listener.said, "freshness"))
            )
            call.listener.finished(outcomes[-1])
    return Report(tuple(outcomes), perf_counter() - start)


def _limits(source: SourceNode) -> dict[str, timedelta]:
    freshness = source.settings.freshness
    ages = {"error_after": freshness.error_after, "warn_after": freshness.warn_after}
    return {key: age.duration for key, age in ages.items() if age.duration is not None}


def _freshness(source: SourceNode, session: Scripts, runtime: RuntimeRenderer, run: Run) -> Outcome:
    settings = source.settings

    def outcome(status: Status, reason: str, *problems: Problem) -> Outcome:
        return Outcome(source.name, "source", status, reason, place=source.place, problems=problems)

    try:
        where = settings.freshness.filter or "true"
        select = f"select max({settings.loaded_at_field}) from {source.rows_sql} where {where}"
        if query := settings.loaded_at_query:
            template = Template(query, source.place, source.fqn[0], ("source", *source.fqn[-2:]))
            select = runtime.text(template, source, session, run)
        [(seconds,)] = session.rows(f"select epoch({subquery(select)}::timestamptz)")
    except DuckflowError as error:
        return outcome("failed", "it could not be read", *error.located(source.place))
    age = (
        timedelta.max
        if seconds is None
        else timedelta(seconds=round(datetime.now(UTC).timestamp() - seconds))
    )
    reason = "it has no rows" if seconds is None else f"its newest row is {age} old"
    for key, limit in _limits(source).items():
        if age > limit:
            problem = Problem(f"{source.name} is stale: `{key}` is {limit}", source.place)
            return outcome("failed" if key == "error_after" else "warned", reason, problem)
    return outcome("passed", reason)
