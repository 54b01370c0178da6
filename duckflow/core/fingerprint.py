"""What a node was made from, and what came of it. Stored with the data, in the same commit."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.graph import Ref
from duckflow.core.owner import Owner
from duckflow.core.quoting import identifier

_HASHED_AS_IS = {"BOOLEAN", "DATE", "TIME", "TIMESTAMP", TIMESTAMPTZ}
# DuckDB hashes text eight bytes at a time, and a change to the last byte of each reaches only 8
# bits. So text is hashed a second time, moved by four bytes.
_SHIFT = "...."


@dataclass(frozen=True)
class Fingerprint:
    key: str
    kind: str
    definition: Mapping[str, str] = field(default_factory=dict)
    # The result of each input node, and the digest of each file (under "file:" and its name).
    inputs: Mapping[str, str] = field(default_factory=dict)
    result: str = ""
    rows: int | None = None
    ref: Ref | None = None
    is_view: bool = False
    # Each table that holds its rows, with the sum of their hashes.
    tables: Sequence[tuple[Ref, int]] = ()
    order: str = ""  # Not empty where an ORDER BY makes the order of rows part of the result.
    history: bool = False  # Its table holds rows that no build could make again.
    drift: str = ""  # What was found to have happened to it since.
    sql: str = ""
    origins: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()  # Repeated for as long as it stays unchanged.
    state: Mapping[str, Any] = field(default_factory=dict)  # Its source's or export's own.
    owner: Owner | None = None  # None in state version 1.
    in_order: bool = False  # Its rows lie as a first build would lay them, and that is checked.
    # Of an export: the result of each relation that went into its last delivery.
    upstream: Mapping[str, str] = field(default_factory=dict)

    @property
    def stored_key(self) -> str:
        return self.owner.stored_key(self.key) if self.owner else self.key

    @property
    def is_ordered(self) -> bool:
        """Whether the sums in `tables` take in each row's position."""
        return bool(self.order) or (self.in_order and self.kind == "model")

    @property
    def refs(self) -> list[Ref]:
        """All the tables and views that it stands for."""
        return list(dict.fromkeys(filter(None, (self.ref, *dict(self.tables)))))

    def to_json(self) -> str:
        return json.dumps(
            {name: value for name, value in vars(self).items() if value or value == 0}
        )

    @classmethod
    def from_json(cls, text: str) -> "Fingerprint":
        stored = json.loads(text)
        if "ref" in stored:
            stored["ref"] = Ref(*stored["ref"])
        if "damage" in stored:  # Its name in state version 1.
            stored["drift"] = stored.pop("damage")
        if "owner" in stored:
            stored["owner"] = Owner(*stored["owner"])
        stored["tables"] = [(Ref(*ref), total) for ref, total in stored.get("tables", ())]
        return cls(**stored)


def owned_by(owner: Owner, fingerprints: Iterable[Fingerprint]) -> dict[str, Fingerprint]:
    """By key. Those that were stored without an owner count for anyone who has none of its own."""
    usable = [
        fingerprint
        for fingerprint in fingerprints
        if not fingerprint.owner or fingerprint.owner.is_same(owner)
    ]
    return {
        fingerprint.key: fingerprint
        for fingerprint in sorted(usable, key=lambda fingerprint: bool(fingerprint.owner))
    }


def rejection_key(key: str) -> str:
    """The key of the record that a relation was held back, or that a test has failed."""
    return f"rejected:{key}"


def digest(*parts: object) -> str:
    """Of anything JSON can spell; other values count by their text."""
    text = json.dumps(parts, default=str)
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def row_hash(columns: Sequence[Column], *more: str) -> str:
    """SQL for a hash that tells rows apart, which DuckDB's own does not for every type."""
    values = list(more)
    for column in columns:
        name = identifier(column.name)
        if column.digits and sum(column.digits) > 18 and "BIGINT" not in column.type:
            values += [name, f"{name}::double"]  # As 128 bits, 0 and -1 hash alike.
        elif column.type in ("FLOAT", "DOUBLE"):
            values += [name, f"signbit({name})"]  # So do 0.0 and -0.0, which are written apart.
        elif column.digits or column.type in _HASHED_AS_IS:
            values.append(name)
        elif column.type == "BLOB":
            values += [name, f"'{_SHIFT}'::blob || {name}"]
        else:  # Text keeps [] from NULL and a day from a month; a collation would ignore case.
            values += [f"{name}::varchar collate c", f"('{_SHIFT}' || {name}::varchar) collate c"]
            if column.type.startswith(("UNION(", "VARIANT")) and not column.type.endswith("]"):
                values.append(
                    f"{'variant_typeof' if column.type == 'VARIANT' else 'union_tag'}({name})"
                )
    return f"hash(hash({', '.join(values)}))"
