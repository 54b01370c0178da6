"""Is a node's trace still true, and if not, why?"""

from collections.abc import Mapping

from duckflow.build.context import Context
from duckflow.core.errors import DuckflowError
from duckflow.core.graph import ExportNode, ModelNode, Node, Relation, TestNode
from duckflow.core.trace import Trace

_NAMED = 3
UNCHANGED = "nothing changed"


def reason_to_run(context: Context, node: Node, staged: Trace | None = None) -> str:
    """ "" if nothing that the node depends on has changed. Its inputs must be settled."""
    request, trace = context.request, context.traces.get(node.key)
    try:
        version, inputs = context.version(node), context.inputs(node, staged)
    except (DuckflowError, OSError):
        return "its input cannot be read"
    if trace is None:
        return "first run" if isinstance(node, TestNode) else "first build"
    if trace.damage:
        return trace.damage
    if request.full_refresh and isinstance(node, Relation | TestNode):
        return "--full-refresh"
    if trace.definition != node.definition:
        return definition_change(node, trace)
    if trace.inputs != inputs:
        return _input_change(trace.inputs, inputs)
    if isinstance(node, TestNode) and (
        request.rerun_tests or (request.warnings_fail and trace.notes)
    ):
        return "asked for"
    if isinstance(node, ExportNode) and not version.untracked:
        engine = context.wiring.engine
        connect = engine.session if engine.touched else None
        return context.wiring.open_export(node).damage(trace, connect)
    return version.untracked or ("its files were touched" if version.restate else "")


def _differing(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [name for name in {**before, **now} if before.get(name) != now.get(name)]


def definition_change(node: Node, trace: Trace) -> str:
    aspects = _differing(trace.definition, node.definition)
    if "SQL" in aspects and isinstance(node, ModelNode | TestNode):
        origins = _differing(trace.origins, node.query.origins)
        if origins and "SQL" not in origins:
            aspects[aspects.index("SQL")] = _listed(origins)
    return f"{_listed(aspects)} changed" if aspects else ""


def _input_change(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    kinds: dict[str, list[str]] = {"changed": [], "is new": [], "is gone": []}
    for key in _differing(before, now):
        kind = "is gone" if key not in now else "changed" if key in before else "is new"
        kinds[kind].append(key.removeprefix("file:"))
    return "; ".join(
        f"{_listed(names)} {kind if len(names) == 1 else kind.replace('is ', 'are ')}"
        for kind, names in kinds.items()
        if names
    )


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
