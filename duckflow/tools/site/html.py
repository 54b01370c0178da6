"""The documentation site: one HTML file with its data, script and style inside it."""

import base64
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.fingerprint import Fingerprint
from duckflow.core.graph import Graph, ModelNode, Node, Relation, TestNode
from duckflow.core.project import LoadedProject
from duckflow.core.secrets import redacted
from duckflow.tools.lineage.tracing import ColumnTracer

_SCRIPTS = ("dom.js", "graph.js", "details.js", "console.js", "main.js")


def site_data(
    project: LoadedProject,
    columns: Mapping[str, Sequence[Column]],
    fingerprints: Mapping[str, Fingerprint],
    last_build: Mapping[str, Any],
    first_rows: Callable[[Relation], Any],
) -> Any:
    graph = project.graph
    tracer, places = ColumnTracer(project, columns), _layout(graph)
    outcomes = {(node["kind"], node["name"]): node for node in last_build.get("nodes", ())}

    def status(node: Node) -> dict[str, Any]:
        fingerprint, outcome = fingerprints.get(node.key), outcomes.get((node.kind, node.name), {})
        if outcome.get("status") in ("failed", "skipped"):
            return {"status": outcome["status"], "rows": outcome["rows"]}
        if fingerprint is None:
            return {"status": "not run" if node.kind == "test" else "not built", "rows": None}
        tested = "warned" if fingerprint.notes else "passed"
        return {"status": tested if node.kind == "test" else "built", "rows": fingerprint.rows}

    def entry(node: Node) -> dict[str, Any]:
        fingerprint, readers = (
            fingerprints.get(node.key),
            map(graph.nodes.__getitem__, graph.dependents[node.key]),
        )
        schema = node.schema if isinstance(node, Relation) else None
        return {
            "key": node.key, "name": node.name, "kind": node.kind, "file": node.place.file,
            "description": node.description or (schema.description if schema else ""),
            "tags": node.tags, "inputs": node.inputs, "place": places[node.key], **status(node),
            "materialized": node.materialized if isinstance(node, ModelNode) else None,
            "sql": node.query.sql.strip() if isinstance(node, ModelNode) else "",
            "quarantined": fingerprint and fingerprint.state.get("bad_rows"),
            "columns": _columns(node, columns.get(node.key, ()), tracer),
            "tests": [{"name": t.name, **status(t)} for t in readers if isinstance(t, TestNode)],
            "sample": first_rows(node) if isinstance(node, Relation) and fingerprint else None,
        }  # fmt: skip

    nodes = [entry(node) for key, node in graph.nodes.items() if key in places]
    tracer.remember(keep_unused=False)
    return redacted(
        {
            "project": project.name or project.root.name,
            "target": project.target.name,
            "nodes": nodes,
            "lastBuild": last_build,
        }
    )


def _columns(node: Node, columns: Sequence[Column], tracer: ColumnTracer) -> list[dict[str, Any]]:
    if not isinstance(node, Relation):
        return []
    described = (
        {column.name: column.description for column in node.schema.columns} if node.schema else {}
    )
    texts = {
        name.lower(): text for name, text in [*described.items(), *node.columns.items()] if text
    }
    sources = tracer.sources(node.key)
    return [
        {
            "name": c.name,
            "type": c.sql_type,
            "description": texts.get(c.name.lower(), ""),
            "from": sources[c.name],
        }
        for c in columns
    ]


def _layout(graph: Graph) -> dict[str, tuple[int, int]]:
    """Each node's layer, and its rank there in an order that crosses few edges."""
    from fast_sugiyama import from_edges

    keys = [key for key, node in graph.nodes.items() if node.kind != "test"]
    numbers = {key: number for number, key in enumerate(keys)}
    edges = [(numbers[parent], numbers[key]) for key in keys for parent in graph.nodes[key].inputs]
    layers: defaultdict[int, list[int]] = defaultdict(list)
    for positions, *_ in from_edges(edges, dummy_vertices=False) if edges else ():
        heights = sorted({y for _, (_, y) in positions}, reverse=True)
        depths = {y: depth for depth, y in enumerate(heights)}
        for number, (_, y) in sorted(positions, key=lambda position: position[1]):
            layers[depths[y]].append(int(number))
    layers[0] += sorted(set(numbers.values()).difference(*edges))
    return {
        keys[n]: (layer, rank)
        for layer, members in layers.items()
        for rank, n in enumerate(members)
    }


def page(data: Mapping[str, object], live: bool = False) -> str:
    folder = files("duckflow.tools.site") / "page"
    script = "\n".join((folder / name).read_text("utf-8") for name in _SCRIPTS)
    parts = {
        "style": (folder / "style.css").read_text("utf-8"),
        "script": script,
        # The page may run this script and no other, whatever gets into it.
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "data": json.dumps({**data, "live": live}, separators=(",", ":")).replace("<", "\\u003c"),
    }
    return (folder / "index.html").read_text("utf-8").format(**parts)
