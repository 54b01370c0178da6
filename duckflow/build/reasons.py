"""Is a node's trace still true, and if not, why?"""

from collections.abc import Mapping

from duckflow.build.context import Context, view_result
from duckflow.core.errors import DuckflowError
from duckflow.core.fingerprint import Trace, rejection_key
from duckflow.core.graph import ExportNode, ModelNode, Node, Relation, TestNode
from duckflow.core.outcome import Outcome

_NAMED = 3
UNCHANGED = "nothing changed"


def reason_to_run(context: Context, node: Node) -> str:
    """ "" if nothing that the node depends on has changed. Its inputs must be settled."""
    request, trace = context.request, context.traces.get(node.key)
    try:
        version, inputs = context.version(node), context.inputs(node)
    except (DuckflowError, OSError):
        return "its input cannot be read"
    if isinstance(node, TestNode) and rejection_key(node.key) in context.traces:
        return "it failed last time"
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
        return context.wiring.open_export(node).damage(trace, None)
    is_rebuilt = trace.ref and not trace.history and not context.project.graph.is_view(node.key)
    if is_rebuilt and context.needs_order(node) and not (trace.in_order or trace.order):
        return "a reader depends on the order of its rows"
    return version.untracked or ("its files were touched" if version.restate else "")


def standing_result(context: Context, node: Relation) -> str:
    """The result of a relation that is not built this time."""
    trace = context.traces.get(node.key)
    if trace is None or not (trace.is_view and trace.kind == "model"):
        return trace.result if trace else ""
    try:  # A view shows its inputs as they are now, but only the files that it is pinned to.
        inputs = context.inputs(node)
        if trace.state.get("pin"):
            inputs = {key: inputs.get(key, "") for key in node.inputs}
            inputs |= {key: seen for key, seen in trace.inputs.items() if key.startswith("file:")}
        untracked = trace.damage or context.version(node).untracked
        return view_result(trace, inputs, untracked)
    except (DuckflowError, OSError):
        return ""


def unchanged(context: Context, node: Node) -> Outcome:
    trace = context.traces[node.key]
    notes = tuple(trace.notes)
    return Outcome(
        node.name, node.kind, "unchanged", UNCHANGED, trace.rows, place=node.place, notes=notes
    )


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
