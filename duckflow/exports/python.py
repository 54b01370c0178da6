"""An export to a function of the user's, which gets the rows a batch at a time."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.errors import DataError, ProjectError
from duckflow.core.fingerprint import Fingerprint, digest
from duckflow.core.graph import OWN_SCHEMA, ExportNode, Ref
from duckflow.core.keys import named_columns
from duckflow.core.project import LoadedProject, Target
from duckflow.core.protocols import Catalog, ExportBatch, Receipt, Session
from duckflow.core.quoting import literal
from duckflow.core.reasons import Cause, Reason
from duckflow.exports import old_ledgers, rows
from duckflow.exports.journal import START_AGAIN, Journal
from duckflow.exports.ledger import Ledger, exports_in, sender_of, senders
from duckflow.exports.registry import COMMON_KEYS
from duckflow.project.python.locating import Step, module_folders

BATCH_SIZE = 1000
_FETCHED_ROWS = 8192
_KEYS = (*COMMON_KEYS, "python", "format", "batch_size", "params")
_LEDGER = "ledger:python:"
_TURNS: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)  # One for each ledger.


class PythonExport:
    def __init__(self, node: ExportNode, project: LoadedProject) -> None:
        self._node, self._project = node, project
        self._step = Step.parse(node.config["python"])
        self._appends = node.config.get("mode") == "append"
        self._export_batch: ExportBatch | None = None
        self._previous: Fingerprint | None = None
        self._sent = 0

    @staticmethod
    def check_settings(settings: Mapping[str, Any], target: Target) -> None:
        Step.parse(settings["python"])
        for key in (key for key in settings if key not in _KEYS):
            raise ProjectError(f"`{key}` is not for exports to Python")
        size = settings.get("batch_size", BATCH_SIZE)
        if type(size) is not int or size < 1:
            raise ProjectError(f'`batch_size` cannot be "{size}": it is a number of rows')
        if settings.get("format", "dicts") not in ("dicts", "arrow"):
            raise ProjectError("`format` of an export to Python is dicts or arrow")
        if settings.get("mode", "overwrite") not in ("overwrite", "append"):
            raise ProjectError("`mode` of an export to Python is overwrite or append")
        if not isinstance(settings.get("params", {}), Mapping):
            raise ProjectError("`params` holds keys and values")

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
        if "ledger" in node.config:
            return str(node.config["ledger"])
        file, function = Step.parse(node.config["python"])
        root, params = self._project.root.resolve(), node.config.get("params")
        path = Path(os.path.relpath((root / file).resolve(), root)).as_posix()
        ending = f"#{digest(sorted(params.items(), key=str))[:8]}" if params else ""
        return f"{path}:{function}{ending}"

    def _open_ledger(self, session: Session, columns: Sequence[Column]) -> tuple[Ledger, Journal]:
        node, project, address = self._node, self._project, self._address(self._node)
        appending = [n for n in exports_in(project, "python") if n.config.get("mode") == "append"]
        siblings = [other for other in appending if self._address(other) == address]
        by = named_columns(node.config.get("key", ()), "key", columns) or columns
        ledger = Ledger(session, self._ledger_ref(address), senders(project, node, siblings), by)
        journal = Journal(ledger, project)
        journal.catch_up()
        if "ledger" in node.config:
            return ledger, journal
        if not ledger.bases():
            names = {sibling.name: sender_of(sibling) for sibling in siblings}
            with session.transaction():
                old_ledgers.take_unmarked(
                    ledger, project, str(node.config["python"]), names, self._previous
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

        config = self._node.config
        columns, batches = session.arrow_batches(select, _FETCHED_ROWS)
        with TemporaryDirectory(prefix="duckflow-") as scratch, closing(_ahead(batches)) as fetched:
            context = Context(**Context.fields(self._project, config.get("params"), Path(scratch)))
            with running(self._project, self._step) as call:
                for batch in _in_batches_of(config.get("batch_size", BATCH_SIZE), fetched):
                    given = batch if config.get("format") == "arrow" else records_of(batch, columns)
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
