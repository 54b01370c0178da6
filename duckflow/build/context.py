"""What the steps of one build share."""

import glob
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from duckflow.core.errors import DuckflowError
from duckflow.core.graph import (
    LATE,
    ExportNode,
    ModelNode,
    Node,
    Query,
    Relation,
    SourceNode,
    TestNode,
)
from duckflow.core.outcome import Listener, Status
from duckflow.core.project import LoadedProject
from duckflow.core.protocols import (
    Engine,
    Export,
    Finding,
    Probe,
    Queries,
    Renderer,
    Session,
    Source,
    Version,
)
from duckflow.core.trace import Trace, digest
from duckflow.disk.digests import Digests


@dataclass(frozen=True)
class Request:
    selected: frozenset[str]
    threads: int
    full_refresh: bool = False
    rerun_tests: bool = False
    prune: bool = False
    fail_fast: bool = False
    command: str = "build"
    warnings_fail: bool = False
    started: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Wiring:
    """The other packages' part in a build."""

    engine: Engine
    open_source: Callable[[SourceNode], Source | None]
    open_export: Callable[[ExportNode], Export]
    run_checks: Callable[[Queries, Sequence[Probe]], list[Finding]]
    digests: Digests
    listener: Listener
    renderer: Callable[[], Renderer]
    # Given whether the run is incremental and a scratch folder: the query for the model's rows.
    run_python: Callable[[ModelNode, Session, bool, Path], AbstractContextManager[str]]


class Growth(NamedTuple):
    """A relation has only gained rows since it had the result `before`."""

    before: str
    added: str  # The query for them.


@dataclass(frozen=True)
class Staged:
    """A relation's new version, inside the transaction that has yet to publish it."""

    trace: Trace
    status: Status = "built"
    rows: int | None = None
    growth: Growth | None = None
    notes: Sequence[str] = ()


@dataclass
class Context:
    project: LoadedProject
    request: Request
    wiring: Wiring
    traces: dict[str, Trace]
    results: dict[str, str] = field(default_factory=dict)  # Of the nodes that are settled.
    growth: dict[str, Growth] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    _versions: dict[str, Version | DuckflowError | OSError] = field(default_factory=dict)

    @cached_property
    def histories(self) -> dict[str, str]:
        """The key that built each table which holds history, by the table's folded name."""
        traces = (trace for trace in list(self.traces.values()) if trace.history)
        return {t.ref.sql.lower(): t.key for t in traces if t.ref and "removed" not in t.damage}

    @cached_property
    def unselected_tables(self) -> dict[str, str]:
        """The key that last built each table, of those that this build leaves alone."""
        traces = (t for t in list(self.traces.values()) if t.kind in ("model", "seed"))
        others = self.project.graph.nodes.keys() - self.request.selected
        return {t.ref.sql.lower(): t.key for t in traces if t.ref and t.key in others}

    def version(self, node: Node) -> Version:
        """What the node reads besides other nodes. It is looked at once in a build."""
        if node.key not in self._versions:
            try:
                self._versions[node.key] = self._look_as_last_time(node)
            except (DuckflowError, OSError) as error:
                self._versions[node.key] = error
        if isinstance(found := self._versions[node.key], Exception):
            raise found
        return found

    def _look_as_last_time(self, node: Node) -> Version:
        """What a late template or a hook reads is only known from when it last ran."""
        state = trace.state if (trace := self.traces.get(node.key)) else {}
        if isinstance(node, ModelNode | TestNode) and node.query.template:
            node = replace(node, query=Query("", tuple(state.get("files", ()))))
        version = self._look(node)
        reruns = not version.untracked and state.get("reruns")
        return replace(version, untracked=reruns) if reruns else version

    def look_again(self, node: Node) -> None:
        """Its SQL has now been rendered."""
        self._versions[node.key] = self._look(node)

    def _look(self, node: Node) -> Version:
        if isinstance(node, ModelNode | TestNode | ExportNode):
            root, query = self.project.root, node.query
            paths = sorted({path for pattern in query.files for path in _matches(root, pattern)})
            seen = zip(paths, self.wiring.digests.of(paths), strict=True)
            inputs = {f"file:{os.path.relpath(path, root)}": each[1] for path, each in seen}
            return Version(inputs, query.untracked)
        assert isinstance(node, SourceNode)
        source = self.wiring.open_source(node)
        if source is None:
            # Its readers follow the node that makes it, or its files, themselves.
            is_followed = node.inputs or node.config.get("external_location")
            return Version(untracked="" if is_followed else "it is a foreign table")
        self.sources[node.key] = source
        return source.version(self.traces.get(node.key))

    def inputs(self, node: Node, staged: Trace | None = None) -> dict[str, str]:
        """The node's inputs as they are now, for its trace."""
        is_unit_test = isinstance(node, TestNode) and node.unit
        keys = self.project.graph.nodes[node.inputs[0]].inputs if is_unit_test else node.inputs
        results = {key: self.results.get(key, "") for key in keys}
        if isinstance(node, ModelNode):  # A table that another tool has built may have changed.
            results = {key: result or str(self.request.started) for key, result in results.items()}
        if staged and staged.key in results:
            results[staged.key] = staged.result
        return results | dict(self.version(node).inputs)

    def gains(
        self, node: Node, previous: Trace, staged: Staged | None = None
    ) -> dict[str, str] | None:
        """The query for each input's new rows, if gaining rows is all that has happened."""
        now = self.inputs(node, staged.trace if staged else None)
        if (
            previous.damage
            or LATE in node.definition
            or (isinstance(node, Relation) and node.hooks)
            or previous.definition != node.definition
            or now.keys() != previous.inputs.keys()
        ):
            return None
        found = {}
        for key in (key for key in now if now[key] != previous.inputs[key]):
            growth = staged.growth if staged and staged.trace.key == key else self.growth.get(key)
            if growth is None or growth.before != previous.inputs[key]:
                return None
            found[key] = growth.added
        return None if self.version(node).untracked or self.request.full_refresh else found

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        from tempfile import TemporaryDirectory

        self.scratch_root.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.scratch_root) as folder:
            yield Path(folder)

    @property
    def scratch_root(self) -> Path:
        """One for each database, so that its build lock covers clearing what a kill has left."""
        target = self.project.target
        return self.project.target_dir / "scratch" / digest(target.path, target.name)


def view_result(definition: Mapping[str, str], inputs: Mapping[str, str], untracked: str) -> str:
    """A view is not run, so its result is told by what it is made from."""
    return os.urandom(12).hex() if untracked else digest(definition, sorted(inputs.items()))


def _matches(root: Path, pattern: str) -> list[str]:
    """As DuckDB would: a folder stands for the files in it, and hidden files count."""
    pattern = os.path.expanduser(pattern)
    if (root / pattern).is_file() and not glob.has_magic(pattern):
        return [str(root / pattern)]
    if (root / pattern).is_dir():
        pattern = os.path.join(glob.escape(pattern), "**")
    found = glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True) or [pattern]
    return [path for name in found if os.path.isfile(path := os.path.join(root, name))]
