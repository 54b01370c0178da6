"""Is a node's fingerprint still true, and if not, why?"""

from collections.abc import Mapping

from duckflow.build.context import Context, view_result
from duckflow.core.errors import DuckflowError
from duckflow.core.fingerprint import Fingerprint, rejection_key
from duckflow.core.graph import ExportNode, ModelNode, Node, Relation, TestNode
from duckflow.core.outcome import Outcome

_NAMED = 3
UNCHANGED = "nothing changed"


def reason_to_run(context: Context, node: Node) -> str:
    """ "" if nothing that the node depends on has changed. Its inputs must be settled."""
    request, fingerprint = context.request, context.fingerprints.get(node.key)
    try:
        version, inputs = context.version(node), context.inputs(node)
    except (DuckflowError, OSError):
        return "its input cannot be read"
    if isinstance(node, TestNode) and rejection_key(node.key) in context.fingerprints:
        return "it failed last time"
    if fingerprint is None:
        return "first run" if isinstance(node, TestNode) else "first build"
    if fingerprint.drift:
        return fingerprint.drift
    if request.full_refresh and isinstance(node, Relation | TestNode):
        return "--full-refresh"
    if fingerprint.definition != node.definition:
        return definition_change(node, fingerprint)
    if fingerprint.inputs != inputs:
        return _input_change(fingerprint.inputs, inputs)
    if isinstance(node, TestNode) and (
        request.rerun_tests or (request.warnings_fail and fingerprint.notes)
    ):
        return "asked for"
    if isinstance(node, ExportNode) and not version.volatile:
        return context.wiring.open_export(node).drift(fingerprint, None)
    is_rebuilt = (
        fingerprint.ref and not fingerprint.history and not context.project.graph.is_view(node.key)
    )
    if is_rebuilt and context.needs_order(node) and not (fingerprint.in_order or fingerprint.order):
        return "a reader depends on the order of its rows"
    return version.volatile or ("its files were touched" if version.restate else "")


def standing_result(context: Context, node: Relation) -> str:
    """The result of a relation that is not built this time."""
    fingerprint = context.fingerprints.get(node.key)
    if fingerprint is None or not (fingerprint.is_view and fingerprint.kind == "model"):
        return fingerprint.result if fingerprint else ""
    try:  # A view shows its inputs as they are now, but only the files that it is pinned to.
        inputs = context.inputs(node)
        if fingerprint.state.get("pin"):
            inputs = {key: inputs.get(key, "") for key in node.inputs}
            inputs |= {
                key: seen for key, seen in fingerprint.inputs.items() if key.startswith("file:")
            }
        volatile = fingerprint.drift or context.version(node).volatile
        return view_result(fingerprint, inputs, volatile)
    except (DuckflowError, OSError):
        return ""


def unchanged(context: Context, node: Node) -> Outcome:
    fingerprint = context.fingerprints[node.key]
    notes = tuple(fingerprint.notes)
    return Outcome(
        node.name,
        node.kind,
        "unchanged",
        UNCHANGED,
        fingerprint.rows,
        place=node.place,
        notes=notes,
    )


def _differing(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [name for name in {**before, **now} if before.get(name) != now.get(name)]


def definition_change(node: Node, fingerprint: Fingerprint) -> str:
    aspects = _differing(fingerprint.definition, node.definition)
    if "SQL" in aspects and isinstance(node, ModelNode | TestNode):
        origins = _differing(fingerprint.origins, node.query.origins)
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
