"""Files, local or fetched. New files are read by themselves; any other change rereads all."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duckflow.core.errors import DataError, Place, counted
from duckflow.core.fingerprint import Fingerprint, digest
from duckflow.core.graph import QUARANTINE, SourceNode
from duckflow.core.protocols import Queries, Selection, Session, Version
from duckflow.core.quoting import union_all
from duckflow.core.settings.sources import PathSettings
from duckflow.ingest.inputs import MOST_IN_PLACE, InputFile, find_files
from duckflow.sources import in_place
from duckflow.sources.context import SourceContext
from duckflow.state.file_digests import Stamp, content_digest, stamp

if TYPE_CHECKING:
    from duckflow.ingest.pipeline import Reading

# Smaller sources are copied: that costs nothing, and the copy outlives changes to the files.
IN_PLACE_BYTES = 32 << 20
# Reproducible archives give every file one time in the 1970s or 80s, which shows no change.
_FIXED_TIMES_END = 631_152_000 * 10**9
# Storing text as a table takes about as long as this many scans of a few of its columns.
_MOST_SCANS_OF_TEXT = 5


def state_after(reading: "Reading", in_place: list[Any]) -> dict[str, Any]:
    """What a fingerprint keeps, so that a later build can read new files by themselves."""
    return {
        "columns": [column.definition for column in reading.columns],
        "findings": reading.findings.to_json(),
        "in_place": in_place,
        "bad_rows": reading.findings.bad_rows,
        "rows": reading.findings.rows,
    }


class FileSource:
    def __init__(self, node: SourceNode, source_context: SourceContext) -> None:
        self._node, self._source_context = node, source_context
        self._options = node.settings.read
        self._files: dict[str, InputFile] = {}
        self._stamps: dict[str, Stamp] = {}
        self._inputs: dict[str, str] = {}

    def find(self) -> list[InputFile]:
        """The files as they are now, on the local disk."""
        found = []
        for pattern in self._node.paths:
            if pattern.lower().startswith(("http://", "https://")):
                from duckflow.sources.http import fetch

                settings = self._node.settings.of_kind(PathSettings)
                found += fetch(pattern, settings, self._source_context)
            elif "://" in pattern:
                from duckflow.sources import objects

                found += objects.fetch(pattern, self._options.format, self._source_context)
            else:
                found += find_files(
                    self._source_context.project.root, pattern, self._options.format
                )
        return found

    def version(self, previous: Fingerprint | None) -> Version:
        self._files = {file.label: file for file in self.find()}
        seen = self._source_context.digests.of([file.path for file in self._files.values()])
        self._stamps = {label: each[0] for label, each in zip(self._files, seen, strict=True)}
        self._inputs = {
            f"file:{label}": each[1] for label, each in zip(self._files, seen, strict=True)
        }
        state = previous.state if previous else {}
        return Version(
            self._inputs, restate=bool(state.get("in_place")) and state["at"] != self._at()
        )

    def _at(self) -> str:
        """What the view's guard against changed files is made from."""
        return digest([(file.path, self._stamps[label][:2]) for label, file in self._files.items()])

    def select(
        self, session: Session, previous: Fingerprint | None, scratch: Path, scans: int
    ) -> Selection:
        if previous and previous.inputs.items() <= self._inputs.items():
            new = [f for label, f in self._files.items() if f"file:{label}" not in previous.inputs]
            if not new:
                return self._selection(None, previous.state, scans)
            reading = self._read(session, new, scratch / "new", previous.state)
            if [column.definition for column in reading.columns] == previous.state["columns"]:
                return self._selection(reading, previous.state, scans)
        everything = self._read(session, list(self._files.values()), scratch / "all", {})
        return self._selection(everything, {}, scans)

    def read_afresh(self, queries: Queries, scratch: Path) -> str:
        return self._read(queries, list(self._files.values()), scratch / "all", {}).select

    def confirm(self) -> None:
        for label, file in self._files.items():
            now = stamp(file.path)
            if now == (before := self._stamps[label]):
                continue
            if (
                not now
                or now[:2] != before[:2]
                or content_digest(file.path) != self._inputs[f"file:{label}"]
            ):
                raise DataError("changed while it was being read", Place(label), "Try again.")
            self._stamps[label] = now

    def _read(
        self, queries: Queries, files: Sequence[InputFile], scratch: Path, state: Mapping[str, Any]
    ) -> "Reading":
        from duckflow.ingest.pipeline import Findings

        scratch.mkdir()
        schema = self._node.schema.to_columns() if self._node.schema else None
        earlier = Findings.from_json(state["findings"]) if state else None
        try:
            return self._reader(scratch)(queries, files, self._options, schema, scratch, earlier)
        except DataError:
            self.confirm()  # That would be the real cause.
            raise

    def _reader(self, scratch: Path) -> Callable[..., "Reading"]:
        from duckflow.ingest.pipeline import read

        return read

    def _selection(
        self, reading: "Reading | None", before: Mapping[str, Any], scans: int
    ) -> Selection:
        state, copied, added = dict(before), [], []
        if reading:
            is_large = sum(size for size, *_ in self._stamps.values()) > IN_PLACE_BYTES
            is_dated = all(time > _FIXED_TIMES_END for _, time, *_ in self._stamps.values())
            room = MOST_IN_PLACE - sum(len(group["files"]) for group in before.get("in_place", ()))
            for part in reading.parts:
                stays = is_large and is_dated and part.lasting and self._node.kind != "seed"
                stays = stays and not (part.same_header and len(part.files) > room)
                if stays and not (part.is_text and scans > _MOST_SCANS_OF_TEXT):
                    added.append(in_place.group_of(part))
                    room -= len(part.files)
                else:
                    copied.append(part.select)
            state = state_after(reading, in_place.merged([*before.get("in_place", ()), *added]))
        state["at"] = self._at()
        return Selection(
            copied=union_all(copied) if copied else None,
            direct=in_place.select(state["in_place"], self._files, self._stamps),
            direct_rows=sum(group["rows"] for group in state["in_place"]),
            adds=bool(before),
            direct_added=in_place.select(added, self._files, self._stamps),
            quarantined=reading.quarantined if reading else None,
            notes=reading.notes if reading else (),
            warning=self._warning(state),
            state=state,
        )

    def _warning(self, state: Mapping[str, Any]) -> str:
        bad, table = state["bad_rows"], self._node.ref.suffixed(QUARANTINE).label
        return f"{counted(bad, 'bad row')} of {state['rows'] + bad:,} in {table}" if bad else ""
