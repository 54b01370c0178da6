"""Which nodes may have work to do, and which relation's build each test is part of."""

from collections import defaultdict
from dataclasses import dataclass, field

from duckflow.build.context import Context, view_result
from duckflow.build.reasons import reason_to_run
from duckflow.core.errors import DuckflowError
from duckflow.core.graph import ExportNode, Graph, Node, Relation, SourceNode, TestNode

_FETCHES_AT_ONCE = 8


@dataclass
class Job:
    node: Node
    waits_for: set[str]  # The keys of other jobs.
    # A relation is published only if these pass; an export waits until these have.
    tests: list[TestNode] = field(default_factory=list)


@dataclass
class Plan:
    jobs: dict[str, Job]  # Each after those that it waits for.
    unsettled: set[str]  # The nodes that will run, or may.
    reasons: dict[str, str]  # Why a node will run, where that is known before anything has.


def rejection_key(key: str) -> str:
    return f"rejected:{key}"


def make_plan(context: Context) -> Plan:
    """Also settles the result of every relation that surely stays as it is."""
    graph, selected = context.project.graph, context.request.selected
    _fetch_at_once(context)
    unsettled: set[str] = set()
    reasons: dict[str, str] = {}
    for key, node in graph.nodes.items():
        if not unsettled.isdisjoint(node.inputs):
            unsettled.add(key)
        elif key in selected and (reason := reason_to_run(context, node)):
            unsettled.add(key)
            reasons[key] = reason
        elif isinstance(node, Relation):
            context.results[key] = standing_result(context, node)

    position = {key: index for index, key in enumerate(graph.nodes)}
    hosted: defaultdict[str, list[TestNode]] = defaultdict(list)
    host_of = {}
    for key in sorted(unsettled & selected, key=position.__getitem__):
        if isinstance(test := graph.nodes[key], TestNode):
            changing = [each for each in test.inputs if each in unsettled] or test.inputs
            host_of[key] = max(changing, key=position.__getitem__, default=key)
            hosted[host_of[key]].append(test)

    jobs: dict[str, Job] = {}
    for key, node in graph.nodes.items():
        if isinstance(node, ExportNode) or (isinstance(node, TestNode) and key not in hosted):
            continue
        tests = hosted.get(key, [])
        waits_for = {each for n in (node, *tests) for each in n.inputs if each in jobs}
        was_rejected = key in selected and rejection_key(key) in context.traces
        if key in unsettled or tests or waits_for or was_rejected:
            jobs[key] = Job(node, waits_for, tests)
    for key, node in graph.nodes.items():
        if isinstance(node, ExportNode) and key in selected:
            tests = _gating_tests(graph, node)
            if node.config.get("external"):  # It is a model's own file, which `run` writes too.
                tests = [test for test in tests if test.key in selected]
            needed = {*node.inputs, *(host_of.get(test.key, "") for test in tests)}
            waits_for = {each for each in needed if each in jobs}
            if key in unsettled or waits_for:
                jobs[key] = Job(node, waits_for, tests)
    return Plan(jobs, unsettled, reasons)


def standing_result(context: Context, node: Relation) -> str:
    """The result of a relation that is not built this time."""
    trace = context.traces.get(node.key)
    if trace is None or not (trace.is_view and trace.kind == "model"):
        return trace.result if trace else ""
    try:  # A view shows its inputs as they are now.
        return view_result(trace.definition, context.inputs(node), context.version(node).untracked)
    except (DuckflowError, OSError):
        return ""


def _gating_tests(graph: Graph, export: ExportNode) -> list[TestNode]:
    keys = {key for each in graph.upstream(export.inputs) for key in graph.dependents[each]}
    return [test for key in sorted(keys) if isinstance(test := graph.nodes[key], TestNode)]


def _fetch_at_once(context: Context) -> None:
    """Sources on other machines take time to answer, so they are asked side by side."""
    remote = [
        node
        for key, node in context.project.graph.nodes.items()
        if isinstance(node, SourceNode)
        and key in context.request.selected
        and "://" in str(node.config.get("path"))
    ]
    if len(remote) > 1:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_FETCHES_AT_ONCE) as pool:
            list(pool.map(lambda node: reason_to_run(context, node), remote))
