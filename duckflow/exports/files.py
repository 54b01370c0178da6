"""An export to one file, or to a folder of files that may be partitioned."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from duckflow.core.columns import Column, has_rowid
from duckflow.core.errors import DataError, DuckflowError, ProjectError, counted
from duckflow.core.graph import ExportNode, ModelNode, Node
from duckflow.core.keys import named_columns, refuse_repeated_keys, same_key
from duckflow.core.project import LoadedProject, Target
from duckflow.core.protocols import Receipt, Session, Shipment
from duckflow.core.quoting import file_list, identifiers, literal, subquery, union_all
from duckflow.core.trace import Trace, digest
from duckflow.core.values import as_list
from duckflow.disk.atomic import flush_to_disk
from duckflow.exports import partitions, rows
from duckflow.exports.formats import FileFormat
from duckflow.exports.owner import Owner
from duckflow.exports.site import THE_FILE, Generation, Site
from duckflow.reading.inputs import would_find
from duckflow.reading.options import ReadOptions

_NO_PARTITION = "empty"  # That of the file which gives an empty export its columns.


class FileExport:
    def __init__(self, node: ExportNode, project: LoadedProject) -> None:
        self._node, self._project, self._settings = node, project, node.config
        self._mode = node.config.get("mode", "overwrite")
        self._format = FileFormat.parse(node.config)
        given = os.path.expanduser(node.config["path"])
        label = os.path.normpath(os.path.join(project.target.external_root, given))
        path = Path(os.path.realpath(project.root / label))
        self._site = Site(path, label, Owner.of(project, path.parent))
        self._site.takes_over = bool(node.config.get("external"))
        self._live: Generation | None = None
        self._new = Generation(os.urandom(6).hex())
        self._keys: list[Column] = []
        self._written = 0
        self._notes: list[str] = []

    @staticmethod
    def check_settings(settings: Mapping[str, Any], target: Target) -> None:
        if not isinstance(settings["path"], str) or "://" in settings["path"]:
            raise ProjectError("an export's `path` is a file or a folder on this machine")
        if "\\" in settings["path"].replace(os.sep, "/"):  # DuckDB would take it for a slash.
            raise ProjectError("an export's `path` has / between its folders, not \\")
        if settings.get("ambiguous_keys", "allow") not in ("allow", "refuse"):
            raise ProjectError("`ambiguous_keys` is allow or refuse")
        FileFormat.parse(settings)

    def damage(self, previous: Trace, connect: Callable[[], Session] | None) -> str:
        if "generation" not in previous.state:  # It left what it found alone.
            return "" if self._site.listing() else "its files were removed"
        try:
            live = self._site.live()
        except DuckflowError:
            return "its files were replaced"
        if live is None:
            return "its files were removed"
        is_ours = live.id == previous.state["generation"]
        # What an appending export has sent is its reader's to take away.
        is_whole = self._mode == "append" or not self._altered(live)
        return "" if is_ours and is_whole else "its files were altered"

    def exists(self, session: Session) -> bool:
        return bool(self._site.listing())

    def stage(self, session: Session, shipment: Shipment, previous: Trace | None) -> None:
        columns, self._live = shipment.columns, self._site.live()
        self._keys = named_columns(self._settings, "partition_by", columns)
        if len(self._keys) == len(columns) or any(key.fields for key in self._keys):
            raise DataError("`partition_by` takes plain columns, and must leave one for the files")
        partitions.check_names(self._keys)
        self._new.columns = [column.definition for column in columns]
        self._new.shape = digest(vars(self._format), self._new.columns, self._keys)
        self._site.begin()
        if self._live and self._mode in ("append", "merge"):
            remedy = f"Move {self._site.label} away to start again, or export to another `path`."
            rows.refuse_other_columns(self._live.columns, columns, remedy)
            if self._live.shape.partition(":")[0] != self._new.shape:
                raise DataError(
                    "its format or partitions are not those it has written", hint=remedy
                )
        if self._mode == "append":
            self._append(session, shipment)
        elif self._mode == "merge":
            self._merge(session, shipment)
        else:
            self._new.shape += f":{shipment.order}"
            follows = previous and self._live and previous.state.get("generation") == self._live.id
            self._replace(session, shipment if follows else replace(shipment, added=None))

    def publish(self, session: Session) -> Receipt:
        live, new = self._live, self._new
        if live and not self._site.staged.exists() and new.files.keys() == live.files.keys():
            return Receipt(0, "unchanged", self._notes, {"generation": live.id})
        self._refuse_loop()
        if not self._format.is_single_file:
            self._site.staged.mkdir(exist_ok=True)
        self._site.publish(new, live)
        status = "appended" if live and self._mode == "append" else "built"
        return Receipt(self._written, status, self._notes, {"generation": new.id})  # type: ignore[arg-type]

    def discard(self, session: Session) -> None:
        self._site.clear()
        rows.release(session)

    def _refuse_loop(self) -> None:
        """Rows that came back in would multiply with every build, or be one build behind."""
        written = [self._site.path / name for name in self._new.files][:1]
        for node, pattern in self._patterns_read():
            format = ReadOptions.parse(node.config).format if node.kind == "source" else None
            if any(would_find(self._project.root, pattern, format, path) for path in written):
                raise DataError(
                    f'the next build would read {self._site.label} as part of "{pattern}"',
                    node.place,
                    "Read the model instead, narrow that path, or export to another folder.",
                )

    def _patterns_read(self) -> Iterator[tuple[Node, str]]:
        """Not those in the SQL of the models that it comes from: they may mean the last export."""
        graph = self._project.graph
        upstream = graph.upstream(self._node.inputs)
        for key, node in graph.nodes.items():
            if node.kind == "source" and graph.dependents[key]:
                yield from ((node, pattern) for pattern in as_list(node.config.get("path")))
            elif isinstance(node, ModelNode) and key not in upstream:
                yield from ((node, pattern) for pattern in node.query.files)

    def _altered(self, live: Generation) -> set[str]:
        """The partitions whose files are not as they were written."""
        present = self._site.listing()
        return {entry[0] for name, entry in live.files.items() if present.get(name) != entry[1:]}

    def _published_rows(self, columns: Sequence[Column]) -> str | None:
        files, present = self._live.files if self._live else {}, self._site.listing()
        names = [n for n, entry in files.items() if entry[0] != _NO_PARTITION and n in present]
        return self._read_back(names, columns) if names else None

    def _read_back(self, names: Sequence[str], columns: Sequence[Column]) -> str:
        return self._format.read_back(self._site.fetched(names), columns, self._keys)

    def _read_ledger(self, generation: Generation) -> str:
        return f"select id from read_parquet({file_list([self._site.ledger(generation)])})"

    def _write_ledger(self, session: Session, ids: str, path: Path) -> None:
        session.execute(f"copy ({ids}) to {literal(path)} (format parquet)")

    def _merge(self, session: Session, shipment: Shipment) -> None:
        select, columns = shipment.select, shipment.columns
        key = named_columns(self._settings, "key", columns)
        refuse_repeated_keys(session, select, key)
        if old := self._published_rows(columns):
            kept = f"select * from ({old}) as old anti join {subquery(select)} as new"
            select = union_all([f"{kept} on {same_key(key, 'old', 'new')}", select])
        rows.hold(session, select)
        self._replace(session, Shipment(f"select * from {rows.OUTGOING}", columns))

    def _append(self, session: Session, shipment: Shipment) -> None:
        columns, live = shipment.columns, self._live
        by = named_columns(self._settings, "key", columns) or columns
        if live and live.ledger_by == [column.name for column in by]:
            ledger: str | None = self._read_ledger(live)
        else:  # What it wrote in another mode was sent too.
            ledger = (old := self._published_rows(columns)) and rows.ledger_of(old, by)
        unsent = rows.unsent(shipment.select, by, ledger)
        count = rows.hold(session, unsent)
        outgoing, present = f"select * from {rows.OUTGOING}", self._site.listing()
        if live and not count:
            self._new.files = live.files
            return
        sent = union_all(filter(None, [ledger, rows.ledger_of(outgoing, by)]))
        self._write_ledger(session, sent, self._site.ledger(self._new))
        flush_to_disk(self._site.ledger(self._new))
        self._new.ledger_by = [column.name for column in by]
        if self._format.is_single_file:
            both = union_all(filter(None, [self._published_rows(columns), outgoing]))
            self._write(session, both, columns, empty=False)
        else:
            self._check_keys(partitions.sums(session, outgoing, self._keys or columns, self._keys))
            kept = live.files if live else {}
            self._new.files = {
                n: e for n, e in kept.items() if e[0] != _NO_PARTITION and n in present
            }
            self._write(session, outgoing, columns, empty=not count)
        self._written = count

    def _replace(self, session: Session, shipment: Shipment) -> None:
        """Write the partitions whose rows have changed, and keep the files of the others."""
        select, columns, added = shipment.select, shipment.columns, shipment.added
        live = self._live if self._live and self._live.shape == self._new.shape else None
        before = {name: (n, total) for name, (n, total) in live.sums.items()} if live else {}
        if not self._keys:  # The trace has already shown that its one file is out of date.
            [(self._written,)] = session.rows(f"select count(*) from {subquery(select)}")
            self._write(session, select, columns, empty=not self._written)
            return
        if added and before:
            now = partitions.added(before, partitions.sums(session, added, columns, self._keys))
        else:
            now = partitions.sums(session, select, columns, self._keys)
        self._check_keys(now)
        altered = self._altered(live) if live else set()
        changed = {name for name in now if now[name] != before.get(name) or name in altered}
        self._new.sums, self._written = now, sum(now[name][0] for name in changed)
        if live:
            kept = now.keys() - changed
            self._new.files = {
                name: entry for name, entry in live.files.items() if entry[0] in kept
            }
            self._notes.append(f"wrote {len(changed):,} of {counted(len(now), 'partition')}")
        table = shipment.table if has_rowid(columns) and len(changed) > 1 else None
        if table and partitions.lie_together(session, table, self._keys, now):
            self._write_each(session, select, columns, changed)
            return
        if changed and len(changed) < len(now):
            select = (
                f"select * from {subquery(select)} where {partitions.within(changed, self._keys)}"
            )
        if changed or not now:
            self._write(session, select, columns, empty=not now)

    def _check_keys(self, found: partitions.Sums) -> None:
        allowed = self._settings.get("ambiguous_keys") == "allow"
        self._notes += partitions.check_keys(found, self._keys, allowed)

    def _write_each(
        self, session: Session, select: str, columns: Sequence[Column], changed: set[str]
    ) -> None:
        stored, statements = [column for column in columns if column not in self._keys], []
        for partition in sorted(changed):
            own = (
                f"select {identifiers(column.name for column in stored)} from {subquery(select)} "
                f"where {partitions.within([partition], self._keys)}"
            )
            name = (partitions.folder_of(partition, self._keys) / self._first_part).as_posix()
            statements.append(self._one_file(own, stored, name, partition))
        session.execute_side_by_side(statements)

    def _write(self, session: Session, select: str, columns: Sequence[Column], empty: bool) -> None:
        format, staged = self._format, self._site.staged
        if empty or not self._keys:
            name = THE_FILE if format.is_single_file else self._first_part
            partition = _NO_PARTITION if empty else partitions.partition_id([])
            session.execute(self._one_file(select, columns, name, partition))
            return
        options = (
            f"partition_by ({identifiers(key.name for key in self._keys)})",
            f"filename_pattern 'part-{self._new.id}-{{i}}'",
            f"file_extension {literal(format.extension)}",
            "return_files",
        )
        [(_, paths)] = session.rows(format.copy(select, columns, staged, *options))
        for file in (partitions.named_plainly(staged, path) for path in paths):
            self._new.files[file.as_posix()] = [partitions.of_folders(file.parts[:-1])]

    @property
    def _first_part(self) -> str:
        return f"part-{self._new.id}-0.{self._format.extension}"

    def _one_file(self, select: str, columns: Sequence[Column], name: str, partition: str) -> str:
        """Make a place for a file of the new generation. The statement that writes it."""
        path = self._site.staged / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self._new.files[name] = [partition]
        return self._format.copy(select, columns, path)
