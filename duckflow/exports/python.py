"""An export to a function of the user's, which gets the rows a batch at a time."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from duckflow.core.errors import ProjectError
from duckflow.core.graph import ExportNode
from duckflow.core.keys import named_columns
from duckflow.core.project import LoadedProject, Target
from duckflow.core.protocols import Receipt, Session, Shipment
from duckflow.core.trace import Trace, digest
from duckflow.exports import rows
from duckflow.exports.registry import COMMON_KEYS
from duckflow.usercode.locating import Step, module_folders

BATCH_SIZE = 1000
_FETCHED_ROWS = 8192
_KEYS = (*COMMON_KEYS, "python", "format", "batch_size", "params")


class PythonExport:
    def __init__(self, node: ExportNode, project: LoadedProject) -> None:
        self._node, self._project = node, project
        self._step = Step.parse(node.config["python"])
        self._appends = node.config.get("mode") == "append"
        self._shipment: Shipment | None = None
        self._previous: Trace | None = None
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

    def damage(self, previous: Trace, connect: Callable[[], Session] | None) -> str:
        code = previous.state.get("code", {})
        return next((f"{name} changed" for name in code if self._digest(name) != code[name]), "")

    def _digest(self, name: str) -> str:
        path = self._project.root / name
        return digest(path.read_bytes()) if path.is_file() else ""

    def exists(self, session: Session) -> bool:
        """Only its function could tell."""
        return False

    def stage(self, session: Session, shipment: Shipment, previous: Trace | None) -> None:
        self._shipment, self._previous = shipment, previous

    def publish(self, session: Session) -> Receipt:
        from duckflow.exports.ledger import BatchLedger
        from duckflow.usercode.imports import local_modules

        assert self._shipment
        root = self._project.root
        files = local_modules(root / self._step.file, module_folders(root, self._project.target))
        state = {"code": {os.path.relpath(p, root): digest(m.text) for p, m in files.items()}}
        # Whatever the rows are by the next build, this one may have sent others.
        if self._previous:
            session.record([replace(self._previous, damage="its last run did not finish")])
        select, columns = self._shipment.select, self._shipment.columns
        by = named_columns(self._node.config, "key", columns) if self._appends else ()
        counts = self._project.target_dir / "sent" / digest(self._project.target.name)
        ledger = BatchLedger(session, self._node.name, by or columns, counts)
        ledger.catch_up()
        if not self._appends:
            self._send(session, select)
            ledger.drop()
            return Receipt(self._sent, state=state)
        if is_first := not ledger.basis():
            ledger.start()
        ledger.refuse_other_columns()
        rows.hold(session, rows.unsent_in_order(select, by or columns, ledger.ids))
        with ledger.sending(f"from {rows.OUTGOING}") as note:
            self._send(session, f"from {rows.OUTGOING}", note)
        if is_first:
            return Receipt(self._sent, state=state)
        return Receipt(self._sent, "appended" if self._sent else "unchanged", state=state)

    def discard(self, session: Session) -> None:
        rows.release(session)

    def _send(
        self, session: Session, select: str, note: Callable[[int], object] = lambda count: None
    ) -> None:
        from tempfile import TemporaryDirectory

        from duckflow.frames.records import records_of
        from duckflow.usercode.calling import Context, refuse_generator, running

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
