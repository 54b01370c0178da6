"""Each table and view has one owner, a node of one target. Only it replaces, trusts or drops it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from duckflow.core.errors import DataError
from duckflow.core.fingerprint import Fingerprint
from duckflow.core.graph import ModelNode, Ref, Relation, SourceNode, TestNode
from duckflow.core.project import LoadedProject, Target
from duckflow.core.protocols import Inspector, Session, StoredState
from duckflow.state.checksums import measure


def place_of(target: Target, ref: Ref) -> Ref:
    """The same for all spellings of one table. It has a `database` only if that is attached."""
    alias = (ref.database or "").lower()
    return Ref(ref.schema.lower(), ref.name.lower(), alias if target.attachment(alias) else None)


def places_in(project: LoadedProject) -> set[Ref]:
    """The tables that the project's nodes name."""
    nodes = project.graph.nodes.values()
    refs = [node.ref for node in nodes if isinstance(node, Relation)]
    refs += [node.failures for node in nodes if isinstance(node, TestNode) and node.failures]
    return {place_of(project.target, ref) for ref in refs}


@dataclass
class Ownership:
    """Who had each table when the build began."""

    target: Target
    own: dict[Ref, list[Fingerprint]] = field(default_factory=dict)
    others: dict[Ref, Fingerprint] = field(default_factory=dict)

    def is_shared(self, ref: Ref) -> bool:
        return place_of(self.target, ref) in self.others

    def claim(self, session: Session, ref: Ref) -> None:
        """Raise if another target has the table. Call it in the transaction that replaces it."""
        if not (other := self.others.get(place_of(self.target, ref))):
            return
        if other.owner and not _is_renamed(other, self.target) and session.kind_of(ref):
            whose = f'the target "{other.owner.target}"'
            if not other.owner.is_same_project(self.target.owner):
                whose += f' of the project "{other.owner.project or other.owner.root}"'
            hint = f'Give "{self.target.name}" a `schema` or a `path` of its own in profiles.yml.'
            raise DataError(f"{ref.label} belongs to {whose}", hint=hint)
        session.forget_stored(other.stored_key)

    def protect(self, session: Session, node: Relation) -> None:
        """Raise where building the node would drop rows that no build could make again."""
        place = place_of(self.target, node.ref)
        fingerprints = [*self.own.get(place, ()), *filter(None, [self.others.get(place)])]
        if (isinstance(node, ModelNode) and node.keeps_history) or not session.kind_of(node.ref):
            return
        hint = f"If that is meant, run: duckflow build --select {node.name} --full-refresh"
        if any(
            t.history and not (isinstance(node, SourceNode) and t.key == node.key)
            for t in fingerprints
        ):
            message = f"holds history, which building {node.name} as it is now would drop"
            raise DataError(f"{node.ref.label} {message}", hint=hint)
        # An attached database outlives the state.
        is_unknown = not (fingerprints or place.database or node.kind == "source")
        if (
            is_unknown
            and not node.may_replace_unknown_table
            and session.kind_of(node.ref) == "table"
        ):
            message = f"is a table that duckflow did not make, and {node.name} would replace it"
            raise DataError(f"{node.ref.label} {message}", hint=hint)


def read_own_fingerprints(
    project: LoadedProject, engine: StoredState
) -> tuple[dict[str, Fingerprint], Ownership]:
    """The target's fingerprints by key, with those of its earlier names and versions."""
    target, stored = project.target, list(engine.stored_fingerprints().values())
    own = {t.key: t for t in stored if t.stored_key == target.owner.stored_key(t.key)}
    rest = [fingerprint for fingerprint in stored if own.get(fingerprint.key) is not fingerprint]
    inherited = {t.key: t for t in _inherited(project, rest) if t.key not in own}
    if inherited:
        session = engine.session()
        taken = {
            key: _upgraded(session, target, fingerprint) for key, fingerprint in inherited.items()
        }
        with session.transaction():
            session.record(taken.values())
            for fingerprint in inherited.values():
                if not _is_for_all_targets(project, fingerprint):
                    session.forget_stored(fingerprint.stored_key)
        own |= taken
    ownership = Ownership(target)
    for fingerprint in stored:
        for place in (place_of(target, ref) for ref in fingerprint.refs):
            is_taken = fingerprint is inherited.get(fingerprint.key) and not _is_for_all_targets(
                project, fingerprint
            )
            if is_taken or fingerprint is own.get(fingerprint.key):
                ownership.own.setdefault(place, []).append(fingerprint)
            else:
                ownership.others[place] = fingerprint
    return own, ownership


def _is_renamed(fingerprint: Fingerprint, target: Target) -> bool:
    """Whether its target is one of this project's that the profile no longer has."""
    owner = fingerprint.owner
    is_gone = owner is not None and owner.target not in target.other_targets
    return owner is not None and is_gone and owner.is_same_project(target.owner)


def _is_for_all_targets(project: LoadedProject, fingerprint: Fingerprint) -> bool:
    """In state version 1, targets in one file shared a source. Each goes on from its history."""
    node = project.graph.nodes.get(fingerprint.key)
    is_moved = isinstance(node, SourceNode) and node.ref != fingerprint.ref
    return is_moved and not fingerprint.owner and project.target.shares_database


def _inherited(project: LoadedProject, fingerprints: Collection[Fingerprint]) -> list[Fingerprint]:
    target, nodes = project.target, project.graph.nodes

    def has_same_table(fingerprint: Fingerprint) -> bool:
        node = nodes.get(fingerprint.key)
        return isinstance(node, Relation) and node.ref == fingerprint.ref

    doubtful = [
        fingerprint
        for fingerprint in fingerprints
        if not fingerprint.owner or _is_renamed(fingerprint, target)
    ]
    predecessors = {fingerprint.owner for fingerprint in doubtful if has_same_table(fingerprint)}
    found = []
    for fingerprint in doubtful:
        is_ours = (
            fingerprint.owner.is_same(target.owner)
            if fingerprint.owner
            else not target.shares_database
        )
        is_tableless = not fingerprint.ref and fingerprint.owner in predecessors
        if (
            is_ours
            or is_tableless
            or has_same_table(fingerprint)
            or _is_for_all_targets(project, fingerprint)
        ):
            found.append(fingerprint)
    return found


def _upgraded(session: Inspector, target: Target, fingerprint: Fingerprint) -> Fingerprint:
    """The sums of state version 1 could miss a change. So what can be built again is, once."""
    if fingerprint.owner or not fingerprint.tables or target.is_spark:
        return fingerprint
    tables = [
        (
            ref,
            measure(session, ref, fingerprint.is_ordered).total
            if session.kind_of(ref) == "table"
            else 0,
        )
        for ref, _ in fingerprint.tables
    ]
    aspect: Mapping[str, str] = (
        {} if fingerprint.history else {"the format of duckflow's state": "1"}
    )
    return replace(fingerprint, tables=tables, definition={**fingerprint.definition, **aspect})
