"""The ledger of a stream, or of a system in which writing a row twice does no harm."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from duckflow.connectors.base import Connector, Delivery
from duckflow.connectors.fields import encoded
from duckflow.core.errors import DataError
from duckflow.core.fingerprint import Fingerprint
from duckflow.core.quoting import file_list
from duckflow.exports import rows
from duckflow.exports.ledger import migration
from duckflow.exports.ledger.journaled import START_AGAIN, JournaledLedger


class StreamLedger(JournaledLedger):
    def reconcile(
        self, connector: Connector, delivery: Delivery, previous: Fingerprint | None
    ) -> None:
        """Make it agree with its journal and the destination. `delivery` has the model's rows."""
        self._connector, self._topic = connector, delivery.table
        label, is_restarted = delivery.settings.table, bool(delivery.settings.ledger)
        if self._count() < (self.last_confirmed() or (0, 0))[1]:  # The topic was made again.
            self._journal.unlink(missing_ok=True)
            self.clear()
        self.catch_up()
        if self.is_empty() and not (is_restarted or delivery.is_new):
            has_arrived = self.has_arrived if connector.is_stream else None
            replaces = delivery.mode == "merge"
            with self.session.transaction():
                migration.take_unmarked(self, label, previous, has_arrived, replaces)
        self.refuse_other_columns(START_AGAIN)
        if connector.is_stream and not (is_restarted or super().is_up_to_date()):
            self._count_messages(delivery)

    def is_up_to_date(self) -> bool:
        """A merge that sends nothing may still have rows to forget."""
        return not self.pending.replaces and super().is_up_to_date()

    def has_arrived(self, place: str) -> bool:
        return self._connector.attempt(lambda: self._connector.has_arrived(self._topic, place))

    @contextmanager
    def recording(self) -> Iterator[None]:
        with super().recording():
            yield
        self.confirm(self._delivery, self._count())

    def _count(self) -> int:
        return self._connector.attempt(lambda: self._connector.count(self._topic))

    def _count_messages(self, delivery: Delivery) -> None:
        """Nothing vouches for the ledger, so the rows that the topic has count as sent too."""
        total = rows.hold(self.session, delivery.select)
        own = replace(delivery, select=encoded(rows.OUTGOING_ROWS, delivery.fields))
        found = self._connector.attempt(lambda: self._connector.find_sent(own))
        if not found.positions:
            return
        may_repeat = own.mode == "append" and len(found.positions) < total and self.is_empty()
        if may_repeat and not found.is_whole:
            raise DataError(
                f"{delivery.settings.table} has some of these rows, and its older messages "
                "have expired; this warehouse has no record of which others were sent",
                hint=f"Restore the warehouse. {START_AGAIN}",
            )
        with TemporaryDirectory(prefix="duckflow-") as folder:
            (path := Path(folder, "positions")).write_text("\n".join(map(str, found.positions)))
            positions = f"read_csv({file_list([path])}, header=false, columns={{'n': 'bigint'}})"
            self.count_as_sent(rows.at_positions(rows.OUTGOING_ROWS, positions))
