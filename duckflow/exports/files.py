"""An export to one file, or to a folder of files that may be partitioned."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from duckflow.core.columns import Column, has_rowid
from duckflow.core.disk.atomic import flush_to_disk
from duckflow.core.errors import DataError, DuckflowError, counted
from duckflow.core.fingerprint import Fingerprint, digest
from duckflow.core.graph import ExportNode, ModelNode, Node, SourceNode
from duckflow.core.keys import named_columns, refuse_repeated_keys, same_key
from duckflow.core.project import LoadedProject
from duckflow.core.protocols import Catalog, ExportBatch, Receipt, Session
from duckflow.core.quoting import file_list, identifiers, literal, subquery, union_all
from duckflow.core.reasons import Cause, Reason
from duckflow.core.settings.exports import FileExportSettings
from duckflow.exports import partitions, rows
from duckflow.exports.destination import THE_FILE, FileDestination, Generation
from duckflow.exports.formats import FileFormat
from duckflow.exports.owner import Owner
from duckflow.ingest.inputs import would_find

_NO_PARTITION = "empty"  # That of the file which gives an empty export its columns.
_OTHER_LAYOUT = "other"


class FileExport:
    def __init__(self, node: ExportNode, project: LoadedProject) -> None:
        self._node, self._project = node, project
        self._settings = settings = node.settings.of_kind(FileExportSettings)
        self._mode = settings.mode or "overwrite"
        self._format = FileFormat.of(settings)
        given = os.path.expanduser(settings.path)
        label = os.path.normpath(os.path.join(project.target.external_root, given))
        path = Path(os.path.realpath(project.root / label))
        self._destination = FileDestination(path, label, Owner.of(project, path.parent))
        self._destination.takes_over = settings.external
        self._live: Generation | None = None
        self._new = Generation()
        self._is_ordered = False
        self._amends = False  # Only the marker and the ledger change.
        self._keys: list[Column] = []
        self._written = 0
        self._notes: list[str] = []

    def drift(self, previous: Fingerprint, catalog: Catalog | None) -> Reason | None:
        if "generation" not in previous.state:  # It left what it found alone.
            return None if self._destination.listing() else Reason(Cause.FILES_REMOVED)
        try:
            live = self._destination.live({})
        except DuckflowError:
            return Reason(Cause.FILES_REPLACED)
        if live is None:
            return Reason(Cause.FILES_REMOVED)
        if live.id != previous.state["generation"] or self._destination.unlisted(live):
            return Reason(Cause.FILES_ALTERED)
        # What an appending export has sent is its reader's to take away.
        is_altered = self._may_be_restored(live) if self._mode == "append" else self._altered(live)
        return Reason(Cause.FILES_ALTERED) if is_altered else None

    def exists(self, session: Session) -> bool:
        return bool(self._destination.listing())

    def stage(
        self, session: Session, export_batch: ExportBatch, previous: Fingerprint | None
    ) -> None:
        columns, self._is_ordered = export_batch.columns, bool(export_batch.order)
        self._live = self._destination.live(previous.state if previous else {})
        self._new = Generation.after(self._live)
        self._keys = named_columns(self._settings.partition_by, "partition_by", columns)
        if len(self._keys) == len(columns) or any(key.fields for key in self._keys):
            raise DataError("`partition_by` takes plain columns, and must leave one for the files")
        partitions.check_names(self._keys)
        self._new.columns = [column.definition for column in columns]
        self._new.shape = digest(vars(self._format), self._new.columns, self._keys)
        self._destination.begin()
        if self._live and self._mode in ("append", "merge"):
            remedy = (
                f"Move {self._destination.label} away to start again, or export to another `path`."
            )
            rows.refuse_other_columns(self._live.columns, columns, remedy)
            if self._live.id and not self._live.shape:  # An earlier version's marker was lost.
                self._live.shape = self._new.shape
            if self._live.shape.partition(":")[0] != self._new.shape:
                raise DataError(
                    "its format or partitions are not those it has written", hint=remedy
                )
        is_suspect = self._live is not None and self._may_be_restored(self._live)
        is_suspect |= self._list_unlisted()
        if self._format.stores_as_text(columns):  # Files from before it did are not kept.
            self._new.shape += ":text"
        if self._mode == "append":
            self._append(session, export_batch, is_suspect)
        elif self._mode == "merge":
            self._merge(session, export_batch)
        else:
            self._new.shape += f":{export_batch.order}"
            follows = previous and self._live and previous.state.get("generation") == self._live.id
            follows = follows and not self._is_ordered
            self._replace(session, export_batch if follows else replace(export_batch, added=None))

    def publish(self, session: Session) -> Receipt:
        live, new = self._live, self._new
        if self._amends:
            self._destination.amend(new)
            return Receipt(0, "unchanged", self._notes, new.summary())
        if live and not self._destination.staged.exists() and new.files.keys() == live.files.keys():
            return Receipt(0, "unchanged", self._notes, live.summary())
        self._refuse_loop()
        if not self._format.is_single_file:
            self._destination.staged.mkdir(exist_ok=True)
        self._destination.publish(new, live)
        status = rows.status(self._written, is_first=not live or self._mode != "append")
        return Receipt(self._written, status, self._notes, new.summary())

    def discard(self, session: Session) -> None:
        self._destination.end()
        rows.release(session)

    def _refuse_loop(self) -> None:
        """Rows that came back in would multiply with every build, or be one build behind."""
        written = [self._destination.path / name for name in self._new.files][:1]
        for node, pattern in self._patterns_read():
            format = node.settings.read.format if isinstance(node, SourceNode) else None
            if any(would_find(self._project.root, pattern, format, path) for path in written):
                raise DataError(
                    f'the next build would read {self._destination.label} as part of "{pattern}"',
                    node.place,
                    "Read the model instead, narrow that path, or export to another folder.",
                )

    def _patterns_read(self) -> Iterator[tuple[Node, str]]:
        """Not those in the SQL of the models that it comes from: they may mean the last export."""
        graph = self._project.graph
        upstream = graph.upstream(self._node.inputs)
        for key, node in graph.nodes.items():
            if isinstance(node, SourceNode) and node.kind == "source" and graph.dependents[key]:
                yield from ((node, pattern) for pattern in node.paths)
            elif isinstance(node, ModelNode) and key not in upstream:
                yield from ((node, pattern) for pattern in node.query.files)

    def _altered(self, live: Generation) -> set[str]:
        """The partitions whose files are not as they were written."""
        present = self._destination.listing()
        renames = self._mode in ("overwrite", "merge")  # What an earlier version had escaped.
        return {
            entry[0]
            for name, entry in live.files.items()
            if present.get(name) != entry[1:]
            or (renames and partitions.with_plain_letters(name) != name)
        }

    def _may_be_restored(self, live: Generation) -> bool:
        """A reader that takes files away leaves the others untouched; a restore writes them."""
        present = self._destination.listing()
        if THE_FILE in live.files:
            return THE_FILE in present and present[THE_FILE][:2] != live.files[THE_FILE][1:3]
        left = [name for name in live.files if name in present]
        is_rewritten = all(present[name] != live.files[name][1:] for name in left)
        return 0 < len(left) < len(live.files) and is_rewritten

    def _list_unlisted(self) -> bool:
        """Add its files that the marker lacks to the live generation. Whether there were any."""
        if not (live := self._live) or not (names := self._destination.unlisted(live)):
            return False
        present = self._destination.listing()
        whole = {entry[0] for name, entry in live.files.items() if name in present}
        is_complete = bool(live.files) and live.files.keys() <= present.keys()
        for name in names:
            folders = name.split("/")[:-1]
            partition = partitions.of_folders(folders)
            fits = len(folders) == len(self._keys) and name.endswith(self._format.extension)
            if self._mode != "append":
                is_superseded = is_complete or partition in whole
                live.files[name] = [partition if fits and not is_superseded else _NO_PARTITION]
            else:  # Rows in another layout may still be ones that its readers need.
                live.files[name] = [partition if fits else _OTHER_LAYOUT]
        return True

    def _published_rows(self, columns: Sequence[Column]) -> str | None:
        files, present = self._live.files if self._live else {}, self._destination.listing()
        unread = (_NO_PARTITION, _OTHER_LAYOUT)
        names = [
            name for name, entry in files.items() if entry[0] not in unread and name in present
        ]
        return self._read_back(names, columns) if names else None

    def _read_back(self, names: Sequence[str], columns: Sequence[Column]) -> str:
        return self._format.read_back(self._destination.fetched(names), columns, self._keys)

    def _read_ledger(self, generation: Generation) -> str:
        serial = "serial" if generation.deliveries else "0::bigint as serial"
        path = file_list([self._destination.ledger(generation)])
        return f"select id, {serial} from read_parquet({path}, hive_partitioning=false)"

    def _write_ledger(self, session: Session, ids: str, path: Path) -> None:
        session.execute(f"copy ({ids}) to {literal(path)} (format parquet)")

    def _merge(self, session: Session, export_batch: ExportBatch) -> None:
        select, columns = export_batch.select, export_batch.columns
        key = named_columns(self._settings.key, "key", columns)
        refuse_repeated_keys(session, select, key)
        self._refuse_added_columns(session, columns)
        self._is_ordered = False
        if old := self._published_rows(columns):
            kept = f"select * from ({old}) as old anti join {subquery(select)} as new"
            select = union_all([f"{kept} on {same_key(key, 'old', 'new')}", select])
        rows.hold(session, select)
        self._replace(session, ExportBatch(f"select * from {rows.OUTGOING}", columns))

    def _refuse_added_columns(self, session: Session, columns: Sequence[Column]) -> None:
        """Files that are written again would lose what another program has added to them."""
        live, present = self._live, self._destination.listing()
        if not live or self._project.target.is_spark:
            return
        names = [n for n, e in live.files.items() if n in present and present[n][:2] != e[1:3]]
        if names and (query := self._format.column_names(self._destination.fetched(names))):
            own = {column.name for column in columns}
            if added := [name for (name,) in session.rows(query) if name not in own]:
                raise DataError(
                    f'{self._destination.label} has gained the column "{added[0]}", '
                    "which the model lacks and this export would erase",
                    hint="Remove the column there, or export to another `path`.",
                )

    def _sent_rows(
        self, session: Session, columns: Sequence[Column], by: Sequence[Column], is_suspect: bool
    ) -> str | None:
        """The ledger, as the files show it to be. It has the `id` and `serial` of each row."""
        if not (live := self._live):
            return None
        has_ledger = live.ledger_by == [c.name for c in by] and self._destination.has_ledger(live)
        if has_ledger and not is_suspect:
            return self._read_ledger(live)
        self._amends, held = True, self._published_rows(columns)
        if not has_ledger:  # It is lost, or the rows were written in another mode.
            count = session.rows(f"select count(*) from {subquery(held)}")[0][0] if held else 0
            if count < live.sent:
                raise DataError(
                    f"{self._destination.label} holds {count:,} of the {live.sent:,} rows that "
                    "were sent to it, and their record is lost or is by another `key`",
                    hint="Restore the marker's folder or the `key`. To send every row again, move "
                    "the export and the marker's folder away.",
                )
            return held and _numbered(held, by, live.deliveries)
        ledger = self._read_ledger(live)
        if not held:
            return ledger
        serial = rows.presence(session, ledger, rows.ledger_of(held, by)).restored_to
        if serial is not None:
            ledger = f"select * from ({ledger}) where serial <= {serial}"
            self._notes.append(rows.RESTORED)
        return union_all([ledger, _numbered(rows.unsent(held, by, ledger), by, live.deliveries)])

    def _append(self, session: Session, export_batch: ExportBatch, is_suspect: bool) -> None:
        columns, live, new = export_batch.columns, self._live, self._new
        by = named_columns(self._settings.key, "key", columns) or columns
        ledger = self._sent_rows(session, columns, by, is_suspect)
        unsent = rows.unsent(export_batch.select, by, ledger)
        if ledger and self._is_ordered:
            unsent = rows.unsent_in_order(export_batch.select, by, ledger)
        count = rows.hold(session, unsent)
        outgoing, present = f"select * from {rows.OUTGOING}", self._destination.listing()
        self._amends &= not count
        if live and not count:
            new.files = {name: entry for name, entry in live.files.items() if name in present}
            if not self._amends:
                new.files = live.files
                return
        new.deliveries, new.ledger_by = (live.deliveries if live else 0) + 1, [c.name for c in by]
        sent = union_all(filter(None, [ledger, _numbered(outgoing, by, new.deliveries)]))
        [(new.sent,)] = session.rows(f"select count(*) from {subquery(sent)}")
        self._write_ledger(session, sent, self._destination.ledger(new))
        flush_to_disk(self._destination.ledger(new))
        if self._amends:
            return
        if self._format.is_single_file:
            self._refuse_added_columns(session, columns)
            both = union_all(filter(None, [self._published_rows(columns), outgoing]))
            self._write(session, both, columns, empty=False)
        else:
            found = partitions.sums(session, outgoing, self._keys or columns, self._keys)
            kept = live.files if live else {}
            self._check_keys(found, {entry[0] for entry in kept.values()})
            self._new.files = {
                n: e for n, e in kept.items() if e[0] != _NO_PARTITION and n in present
            }
            self._write_partitions(session, outgoing, columns, set(found))
        self._written = count

    def _replace(self, session: Session, export_batch: ExportBatch) -> None:
        """Write the partitions whose rows have changed, and keep the files of the others."""
        select, columns, added = export_batch.select, export_batch.columns, export_batch.added
        live = self._live if self._live and self._live.shape == self._new.shape else None
        before = {name: (n, total) for name, (n, total) in live.sums.items()} if live else {}
        if not self._keys:  # The fingerprint has already shown that its one file is out of date.
            [(self._written,)] = session.rows(f"select count(*) from {subquery(select)}")
            self._write(session, select, columns, empty=not self._written)
            return
        if added and before:
            now = partitions.added(before, partitions.sums(session, added, columns, self._keys))
        else:
            now = partitions.sums(session, select, columns, self._keys, self._is_ordered)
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
        table = export_batch.table if has_rowid(columns) and len(changed) > 1 else None
        if table and partitions.lie_together(session, table, self._keys, now):
            session.execute_side_by_side(self._copies(select, columns, changed))
            return
        if changed and len(changed) < len(now):
            select = (
                f"select * from {subquery(select)} where {partitions.within(changed, self._keys)}"
            )
        if changed or not now:
            self._write_partitions(session, select, columns, changed)

    def _write_partitions(
        self, session: Session, select: str, columns: Sequence[Column], names: set[str]
    ) -> None:
        """A partitioned COPY does not keep the order of rows, so each is then written by itself."""
        if not (self._is_ordered and self._keys and names) or self._project.target.is_spark:
            self._write(session, select, columns, empty=not names)
            return
        # Sorted so, a partition's scan skips the blocks of the others.
        rows.hold(session, partitions.grouped_in_order(select, self._keys))
        for statement in self._copies(f"from {rows.OUTGOING}", columns, names):
            session.execute(statement)

    def _check_keys(self, found: partitions.Sums, kept: Iterable[str] = ()) -> None:
        allowed = self._settings.ambiguous_keys == "allow"
        names = {*found, *kept} - {_NO_PARTITION, _OTHER_LAYOUT} if found else ()
        self._notes += partitions.check_keys(names, self._keys, allowed)

    def _copies(self, select: str, columns: Sequence[Column], changed: set[str]) -> list[str]:
        """A statement for each partition."""
        stored, statements = [column for column in columns if column not in self._keys], []
        for partition in sorted(changed):
            own = (
                f"select {identifiers(column.name for column in stored)} from {subquery(select)} "
                f"where {partitions.within([partition], self._keys)}"
            )
            name = (partitions.folder_of(partition, self._keys) / self._first_part).as_posix()
            statements.append(self._one_file(own, stored, name, partition))
        return statements

    def _write(self, session: Session, select: str, columns: Sequence[Column], empty: bool) -> None:
        format, staged = self._format, self._destination.staged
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
        path = self._destination.staged / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self._new.files[name] = [partition]
        return self._format.copy(select, columns, path)


def _numbered(select: str, by: Sequence[Column], serial: int) -> str:
    return f"select id, {serial}::bigint as serial from ({rows.ledger_of(select, by)})"
