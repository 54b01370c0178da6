"""Nodes and runs, as dbt shows them to templates in `model`, `graph`, `flags` and `results`."""

import os
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from duckflow.core.graph import ModelNode, Node, Relation, TestNode
from duckflow.core.outcome import Outcome
from duckflow.core.project import LoadedProject
from duckflow.project.jinja.relations import RelationValue
from duckflow.project.jinja.runtime import Runtime

_FROM_CONFIG = (
    "group", "freshness", "loaded_at_field", "constraints", "type", "maturity", "owner", "url",
)  # fmt: skip
_STATUSES = {"failed": "error", "warned": "warn", "skipped": "skipped"}
_TEST_STATUSES = {"failed": "fail", "warned": "warn", "skipped": "skipped"}


def unique_id(node: Node) -> str:
    return ".".join(
        (node.kind, node.fqn[0], *(node.fqn[-2:] if _is_version(node) else [node.name]))
    )


def _is_version(node: Node) -> bool:
    return node.kind == "model" and node.name == "_".join(node.fqn[-2:])


def entry(node: Node, project: LoadedProject) -> dict[str, Any]:
    inputs = [project.graph.nodes[key] for key in node.inputs]
    config = {"enabled": True, "meta": {}, **node.config, "tags": list(node.tags)}
    found: dict[str, Any] = {
        "name": node.fqn[-1] if node.kind == "source" else node.name,
        "unique_id": unique_id(node), "resource_type": node.kind, "package_name": node.fqn[0],
        "fqn": list(node.fqn), "original_file_path": node.place.file,
        "path": node.place.file.partition("/")[2], "description": node.description,
        "tags": config["tags"], "meta": config["meta"], "config": config, "columns": {},
        "depends_on": {"nodes": [unique_id(p) for p in inputs if p.fqn[0]], "macros": []},
        "refs": [{"name": parent.name} for parent in inputs if parent.kind != "source"],
        "sources": [list(p.fqn[1:]) for p in inputs if p.kind == "source" and p.fqn[0]],
    }  # fmt: skip
    config["materialized"] = node.materialized if isinstance(node, ModelNode) else node.kind
    if node.kind == "source":
        unset = {key: {"count": None, "period": None} for key in ("warn_after", "error_after")}
        config["freshness"] = unset | (config.get("freshness") or {})
    found |= {key: config.get(key) for key in _FROM_CONFIG}
    if node.kind == "model":
        config = found["config"] = {"on_schema_change": "ignore", "access": "protected", **config}
        found["access"] = config["access"]
        found["contract"] = config["contract"] = {
            "enforced": False,
            **(config.get("contract") or {}),
        }
        if _is_version(node):
            found |= {"name": node.fqn[-2], "version": node.fqn[-1].removeprefix("v")}
        found["language"] = "python" if node.place.file.endswith(".py") else "sql"
    if node.place.file.endswith((".sql", ".py")):
        found["raw_code"] = (project.root / node.place.file).read_text("utf-8-sig").strip()
    if isinstance(node, Relation):
        relation = RelationValue(node.ref.database or project.target.database, *node.ref[:2])
        found |= {**relation.path, "alias": node.ref.name, "relation_name": str(relation)}
        found["source_name"] = node.fqn[-2]
        found["columns"] = {
            name: {"meta": {}, "tags": [], "data_type": None, "constraints": [], "name": name}
            | {**node.column_properties.get(name, {}), "description": description}
            for name, description in node.columns.items()
        }
    if isinstance(node, TestNode):
        found["column_name"] = node.column
        if node.generic:
            found["test_metadata"] = {"name": node.generic, "kwargs": {"column_name": node.column}}
        found["attached_node"] = node.owner and unique_id(project.graph.nodes[node.owner])
    return found


def graph_of(project: LoadedProject) -> dict[str, dict[str, Any]]:
    parts: dict[str, dict[str, Any]] = {
        name: {} for name in ("nodes", "sources", "exposures", "metrics", "groups")
    }
    for node in (*project.graph.nodes.values(), *project.graph.beside.values()):
        if node.kind != "export" and not node.is_undeclared and not getattr(node, "unit", None):
            part = parts.get(f"{node.kind}s", parts["nodes"])
            part[unique_id(node)] = entry(node, project)
    return parts


def of_the_run(runtime: Runtime | None) -> Mapping[str, Any]:
    """While loading, those of a run that has done nothing."""
    command, full_refresh = (
        (runtime.run.command, runtime.run.full_refresh) if runtime else ("build", False)
    )
    nodes = runtime.project.graph.nodes if runtime else {}
    selected = [nodes[key] for key in nodes if runtime and key in runtime.run.selected]
    places = {
        (node.ref.database or runtime.project.target.database, node.ref.schema): None
        for node in selected
        if runtime and isinstance(node, Relation) and node.kind != "source"
        if not node.is_ephemeral
    }
    return {
        "run_started_at": datetime.fromtimestamp(
            runtime.run.started if runtime else time.time(), UTC
        ),
        "invocation_id": runtime.invocation_id if runtime else "",
        "flags": SimpleNamespace(WHICH=command, FULL_REFRESH=full_refresh, STORE_FAILURES=False),
        "invocation_args_dict": {"which": command, "full_refresh": full_refresh},
        "selected_resources": [unique_id(node) for node in selected],
        "thread_id": f"Thread-{os.getpid()}",
        "schemas": list(dict.fromkeys(schema for _, schema in places)),
        "database_schemas": list(places),
        "results": [
            _result(nodes[key], outcome, runtime.project)
            for key, outcome in runtime.run.outcomes.items()
            if outcome.kind not in ("source", "export")
        ]
        if runtime
        else [],
    }


def _result(node: Node, outcome: Outcome, project: LoadedProject) -> dict[str, Any]:
    is_test = node.kind == "test"
    statuses, usual = (_TEST_STATUSES, "pass") if is_test else (_STATUSES, "success")
    result = {
        "node": entry(node, project),
        "status": statuses.get(outcome.status, usual),
        "message": "\n".join(map(str, outcome.problems)) or "OK",
        "execution_time": outcome.seconds,
        "failures": outcome.rows if is_test else None,
        "adapter_response": {"rows_affected": outcome.rows},
        "timing": [],
    }
    return {**result, "to_dict": lambda: result}
