"""An export to a function of the user's, which gets the rows a batch at a time."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.errors import DataError
from duckflow.core.fingerprint import Fingerprint, digest
from duckflow.core.graph import OWN_SCHEMA, ExportNode, Ref
from duckflow.core.keys import named_columns
from duckflow.core.project import LoadedProject
from duckflow.core.protocols import Catalog, ExportBatch, Receipt, Session
from duckflow.core.quoting import literal
from duckflow.core.reasons import Cause, Reason
from duckflow.core.settings.exports import PythonExportSettings
from duckflow.exports import old_ledgers, rows
from duckflow.exports.journal import START_AGAIN, Journal
from duckflow.exports.ledger import Ledger, exports_in, sender_of, senders
from duckflow.project.python.locating import Step, module_folders

_FETCHED_ROWS = 8192
_LEDGER = "ledger:python:"
_TURNS: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)  # One for each ledger.


class PythonExport:
    def __init__(self, node: ExportNode, project: LoadedProject) -> None:
        self._node, self._project = node, project
        self._settings = node.settings.of_kind(PythonExportSettings)
        self._step = Step.parse(self._settings.python)
        self._appends = node.settings.mode == "append"
        self._export_batch: ExportBatch | None = None
        self._previous: Fingerprint | None = None
        self._sent = 0

    def drift(self, previous: Fingerprint, catalog: Catalog | None) -> Reason | None:
        code = previous.state.get("code", {})
        return next(
            (
                Reason(Cause.DEFINITION_CHANGED, name)
                for name in code
                if self._digest(name) != code[name]
            ),
            None,
        )

    def _digest(self, name: str) -> str:
        path = self._project.root / name
        return digest(path.read_bytes()) if path.is_file() else ""

    def exists(self, session: Session) -> bool:
        """Only its function could tell."""
        return False

    def stage(
        self, session: Session, export_batch: ExportBatch, previous: Fingerprint | None
    ) -> None:
        self._export_batch, self._previous = export_batch, previous

    def publish(self, session: Session) -> Receipt:
        from duckflow.project.python.imports import local_modules

        assert self._export_batch
        root, select = self._project.root, self._export_batch.select
        files = local_modules(root / self._step.file, module_folders(root, self._project.target))
        state = {"code": {os.path.relpath(p, root): digest(m.text) for p, m in files.items()}}
        # Whatever the rows are by the next build, this one may have sent others.
        if self._previous:
            session.record([replace(self._previous, drift=Reason(Cause.UNFINISHED))])
        if not self._appends:
            self._send(session, select)
            return Receipt(self._sent, state=state)
        with _TURNS[self._address(self._node)]:
            ledger, journal = self._open_ledger(session, self._export_batch.columns)
            is_first = not ledger.bases()
            ledger.refuse_other_columns(START_AGAIN)
            if ledger.hold_unsent(select) or not (ledger.knows_sender and journal.exists()):
                with journal.sending(f"from {rows.OUTGOING}") as (_, note):
                    self._send(session, f"from {rows.OUTGOING}", note)
        status = rows.status(self._sent, is_first)
        record = {"ledger": ledger.ref.name, "address": self._address(self._node)}
        return Receipt(self._sent, status, state={**state, **record})

    def _address(self, node: ExportNode) -> str:
        """The destination is the function, with the `params` that may say where it sends rows."""
        settings = node.settings.of_kind(PythonExportSettings)
        if settings.ledger is not None:
            return settings.ledger
        file, function = Step.parse(settings.python)
        root, params = self._project.root.resolve(), settings.params
        path = Path(os.path.relpath((root / file).resolve(), root)).as_posix()
        ending = f"#{digest(sorted(params.items(), key=str))[:8]}" if params else ""
        return f"{path}:{function}{ending}"

    def _open_ledger(self, session: Session, columns: Sequence[Column]) -> tuple[Ledger, Journal]:
        node, project, address = self._node, self._project, self._address(self._node)
        appending = [
            n for n in exports_in(project, PythonExportSettings) if n.settings.mode == "append"
        ]
        siblings = [other for other in appending if self._address(other) == address]
        by = named_columns(node.settings.key, "key", columns) or columns
        ledger = Ledger(session, self._ledger_ref(address), senders(project, node, siblings), by)
        journal = Journal(ledger, project)
        journal.catch_up()
        if node.settings.ledger is not None:
            return ledger, journal
        if not ledger.bases():
            names = {sibling.name: sender_of(sibling) for sibling in siblings}
            with session.transaction():
                old_ledgers.take_unmarked(
                    ledger, project, self._settings.python, names, self._previous
                )
        last = self._previous.state.get("address", address) if self._previous else address
        if last != address and session.kind_of(ref := self._ledger_ref(last)):
            # The export has kept its name, and with that its record.
            ledger.absorb(f"from {ref.sql} where sender = {literal(ledger.senders.own)}")
        if not ledger.bases():
            self._refuse_moved_function(ledger, {self._address(other) for other in appending})
        return ledger, journal

    def _ledger_ref(self, address: str) -> Ref:
        """The digest keeps apart what differs only in case, and the targets of one file."""
        return Ref(OWN_SCHEMA, f"{_LEDGER}{address}:{digest(self._project.target.name, address)}")

    def _refuse_moved_function(self, ledger: Ledger, in_use: Collection[str]) -> None:
        """A function under another name may be the same destination, or a new one."""
        for name in old_ledgers.own_tables(ledger.session):
            address = name.removeprefix(_LEDGER).rpartition(":")[0]
            ref = self._ledger_ref(address)
            sent = f"from {ref.sql} where sender = {literal(ledger.senders.own)} limit 1"
            if ref.name == name and address not in in_use and ledger.session.rows(sent):
                raise DataError(
                    f"its rows went to {address} until now, which may be the same destination",
                    hint=f'If it is, give the export `ledger: "{address}"`. {START_AGAIN}',
                )

    def discard(self, session: Session) -> None:
        rows.release(session)

    def _send(
        self, session: Session, select: str, note: Callable[[int], object] = lambda count: None
    ) -> None:
        from tempfile import TemporaryDirectory

        from duckflow.ingest.frames.records import records_of
        from duckflow.project.python.calling import Context, refuse_generator, running

        settings = self._settings
        columns, batches = session.arrow_batches(select, _FETCHED_ROWS)
        with TemporaryDirectory(prefix="duckflow-") as scratch, closing(_ahead(batches)) as fetched:
            context = Context(**Context.fields(self._project, settings.params, Path(scratch)))
            with running(self._project, self._step) as call:
                for batch in _in_batches_of(settings.batch_size, fetched):
                    given = batch if settings.format == "arrow" else records_of(batch, columns)
                    refuse_generator(call(given, context=context))
                    self._sent += len(batch)
                    note(self._sent)


def _ahead(batches: Any) -> Generator[Any, None, None]:
    """Each batch is fetched while the function works on the one before."""
    from concurrent.futures import ThreadPoolExecutor

    with closing(batches), ThreadPoolExecutor(1) as pool:
        fetching = pool.submit(next, batches, None)
        while (batch := fetching.result()) is not None:
            fetching = pool.submit(next, batches, None)
            yield batch


def _in_batches_of(size: int, batches: Iterable[Any]) -> Iterator[Any]:
    """Arrow batches of exactly `size` rows, and then one with the rest."""
    import pyarrow as pa

    held: list[Any] = []
    count = 0
    for batch in batches:
        while count + len(batch) >= size:
            head, batch = batch.slice(0, size - count), batch.slice(size - count)
            yield pa.concat_batches([*held, head]) if count else head
            held, count = [], 0
        held.append(batch)
        count += len(batch)
    if count:
        yield pa.concat_batches(held)
