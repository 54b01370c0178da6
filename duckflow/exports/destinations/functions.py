"""A function of the user's, which gets the rows a batch at a time."""

import os
import threading
from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.errors import DataError
from duckflow.core.fingerprint import Fingerprint, digest
from duckflow.core.graph import OWN_SCHEMA, ExportNode, Ref
from duckflow.core.project import LoadedProject
from duckflow.core.protocols import Action, Catalog, ExportBatch, Receipt, Session
from duckflow.core.quoting import literal
from duckflow.core.reasons import Cause, Reason
from duckflow.core.settings.exports import PythonExportSettings
from duckflow.exports.destinations.base import Description, Destination
from duckflow.exports.ledger import migration
from duckflow.exports.ledger.journaled import START_AGAIN, JournaledLedger
from duckflow.exports.ledger.shared import Senders, exports_in
from duckflow.project.python.locating import Step, module_folders

_FETCHED_ROWS = 8192
_LEDGER = "ledger:python:"
_TURNS: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)  # One for each ledger.


class FunctionDestination(Destination):
    def __init__(self, node: ExportNode, project: LoadedProject) -> None:
        super().__init__(node, project)
        self._settings = node.settings.of_kind(PythonExportSettings)
        self._step = Step.parse(self._settings.python)
        self._ledger: JournaledLedger | None = None

    def drift(self, previous: Fingerprint, catalog: Catalog | None) -> Reason | None:
        for name, known in previous.state.get("code", {}).items():
            path = self.project.root / name
            if not path.is_file() or digest(path.read_bytes()) != known:
                return Reason(Cause.DEFINITION_CHANGED, name)
        return None

    def exists(self, session: Session) -> bool:
        """Only the function knows."""
        return False

    @contextmanager
    def open(
        self, session: Session, batch: ExportBatch, previous: Fingerprint | None
    ) -> Iterator[Description]:
        self._previous = previous
        with _TURNS[self._address(self.node)] if self.mode == "append" else nullcontext():
            yield Description(batch.select, is_atomic=False)

    def open_ledger(self, session: Session, by: Sequence[Column]) -> JournaledLedger:
        nodes, address = exports_in(self.project, PythonExportSettings), self._address(self.node)
        appending = [node for node in nodes if node.settings.mode == "append"]
        siblings = [node for node in appending if self._address(node) == address]
        senders = Senders(self.project, self.node, siblings)
        ledger = JournaledLedger(session, by, self._ledger_ref(address).name, senders)
        ledger.state["address"] = address
        ledger.catch_up()
        if self._settings.ledger is None:
            self._take_earlier_ledgers(ledger, address)
            if ledger.is_empty():
                self._refuse_moved_function(ledger, set(map(self._address, appending)))
        self._ledger, ledger.is_first = ledger, ledger.is_empty()
        ledger.refuse_other_columns(START_AGAIN)
        return ledger

    def _address(self, node: ExportNode) -> str:
        """The destination is the function, with the `params` that may say where it sends rows."""
        settings = node.settings.of_kind(PythonExportSettings)
        if settings.ledger is not None:
            return settings.ledger
        file, function = Step.parse(settings.python)
        root, params = self.project.root.resolve(), settings.params
        path = Path(os.path.relpath((root / file).resolve(), root)).as_posix()
        ending = f"#{digest(sorted(params.items(), key=str))[:8]}" if params else ""
        return f"{path}:{function}{ending}"

    def _ledger_ref(self, address: str) -> Ref:
        """The digest keeps apart what differs only in case, and the targets of one file."""
        return Ref(OWN_SCHEMA, f"{_LEDGER}{address}:{digest(self.project.target.name, address)}")

    def _take_earlier_ledgers(self, ledger: JournaledLedger, address: str) -> None:
        if ledger.is_empty():
            with ledger.session.transaction():
                migration.take_unmarked(ledger, self._settings.python, self._previous)
        last = self._previous.state.get("address", address) if self._previous else address
        if last != address and ledger.session.kind_of(ref := self._ledger_ref(last)):
            # The export has kept its name, and with that its record.
            ledger.absorb(f"from {ref.sql} where sender = {literal(ledger.sender)}")

    def _refuse_moved_function(self, ledger: JournaledLedger, in_use: Collection[str]) -> None:
        """A function under another name may be the same destination, or a new one."""
        for name in migration.own_tables(ledger.session):
            address = name.removeprefix(_LEDGER).rpartition(":")[0]
            ref = self._ledger_ref(address)
            sent = f"from {ref.sql} where sender = {literal(ledger.sender)} limit 1"
            if ref.name == name and address not in in_use and ledger.session.rows(sent):
                raise DataError(
                    f"its rows went to {address} until now, which may be the same destination",
                    hint=f'If it is, give the export `ledger: "{address}"`. {START_AGAIN}',
                )

    def publish(self, session: Session) -> Receipt:
        from duckflow.project.python.imports import local_modules

        root = self.project.root
        modules = local_modules(root / self._step.file, module_folders(root, self.project.target))
        code = {os.path.relpath(path, root): digest(modules[path].text) for path in modules}
        count = 0 if self.write.action is Action.NOTHING else self._send(session)
        return Receipt(count, state={"code": code})

    def _send(self, session: Session) -> int:
        from tempfile import TemporaryDirectory

        from duckflow.ingest.frames.records import records_of
        from duckflow.project.python.calling import Context, refuse_generator, running

        settings, count = self._settings, 0
        columns, batches = session.arrow_batches(self.write.select, _FETCHED_ROWS)
        with TemporaryDirectory(prefix="duckflow-") as scratch, closing(_ahead(batches)) as fetched:
            context = Context(**Context.fields(self.project, settings.params, Path(scratch)))
            with running(self.project, self._step) as call:
                for batch in _in_batches_of(settings.batch_size, fetched):
                    given = batch if settings.format == "arrow" else records_of(batch, columns)
                    refuse_generator(call(given, context=context))
                    count += len(batch)
                    if self._ledger:
                        self._ledger.note_progress(count)
        return count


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
