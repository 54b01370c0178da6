"""A second copy of a ledger, for a destination that cannot store a mark with its rows.

It is written under `target/` before a delivery starts, and a small file beside it says how far the
delivery has got. So it outlasts a kill, and a warehouse that was lost or restored.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from duckflow.core.disk.atomic import replacing
from duckflow.core.fingerprint import digest
from duckflow.core.project import LoadedProject
from duckflow.core.quoting import file_list, literal
from duckflow.exports import rows
from duckflow.exports.ledger import HEADER, Ledger, new_delivery

ALL = 2**62  # As a number of rows that have gone.
START_AGAIN = "To send every row again, give the export a new `ledger`, as in `ledger: v2`."


class Journal:
    def __init__(
        self,
        ledger: Ledger,
        project: LoadedProject,
        has_arrived: Callable[[str], bool] = lambda place: False,
    ) -> None:
        self._ledger, self._has_arrived = ledger, has_arrived
        self._folder = project.target_dir / "sent" / digest(ledger.ref.name)
        self._copy = self._folder / "ledger.parquet"
        self._entries = f"read_parquet({file_list([self._copy])}, hive_partitioning=false)"

    def exists(self) -> bool:
        return self._copy.exists()

    def remove(self) -> None:
        self._copy.unlink(missing_ok=True)

    def catch_up(self) -> None:
        """Give the ledger what has been sent and is not in it."""
        if not self.exists():
            return
        ledger = self._ledger
        [(delivery,)] = ledger.session.rows(f"select delivery from {self._entries} where place = 0")
        if ledger.serial_of(delivery) is None:
            arrived = f"place is null or place <= {self._rows_gone(self._folder / delivery)}"
            ledger.absorb(f"select * exclude (place) from {self._entries} where {arrived}")
        ledger.forget_replaced()

    def _rows_gone(self, progress: Path) -> int:
        """-1 if the delivery has not arrived at all."""
        text = progress.read_text().strip() if progress.exists() else ""
        if text and not text.isdigit():
            text = str(ALL) if self._has_arrived(text) else ""
            progress.write_text(text)
        return int(text) if text else -1

    @contextmanager
    def sending(
        self, select: str, replaces: bool = False
    ) -> Iterator[tuple[str, Callable[[int | str], None]]]:
        """The delivery, and a function to tell how many of its rows have gone.

        A stream tells it the place of the last message instead, just before it commits.
        """
        ledger, delivery = self._ledger, new_delivery()
        ids = f"select id, row_number() over () as place from ({rows.ledger_of(select, ledger.by)})"
        ids += f" union all select id, 0 from ({HEADER})"
        planned = (
            f"select ids.id, header.* exclude (id), ids.place from ({ids}) as ids, "
            f"({ledger.next_entries(HEADER, delivery, replaces)}) as header"
        )
        both = f"select *, NULL::bigint as place from {ledger.ref.sql} union all {planned}"
        with replacing(self._copy, durable=True) as draft:
            ledger.session.execute(f"copy ({both}) to {literal(draft)} (format parquet)")
        for old in set(self._folder.iterdir()) - {self._copy}:
            if old.is_file():
                old.unlink()
        with (self._folder / delivery).open("wb", buffering=0) as file:
            is_in_doubt = False

            def note(progress: int | str) -> None:
                nonlocal is_in_doubt
                file.seek(0)
                file.write(f"{progress:<40}".encode())
                if is_in_doubt := isinstance(progress, str):
                    os.fsync(file.fileno())

            try:
                yield delivery, note
                note(ALL)
            finally:
                if not is_in_doubt:
                    self.catch_up()
