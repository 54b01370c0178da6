"""The rows in which a field's value matches a pattern."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import re2

from duckflow.core.errors import ProjectError
from duckflow.ingest.formats.csv_files import CsvFile
from duckflow.ingest.formats.csv_layout import Layout
from duckflow.tools.big_csv.bitmaps import Array, find
from duckflow.tools.big_csv.opening import names_of, positions_of
from duckflow.tools.big_csv.plain_text import Text, as_csv
from duckflow.tools.big_csv.scanner import Rows, scan

_REGEX_SIGNS = frozenset(r"\.+*?()|[]{}^$")


@dataclass(frozen=True)
class _Matcher:
    layout: Layout
    pattern: str
    is_regex: bool
    ignore_case: bool
    columns: Sequence[int]  # None given: all.

    def __call__(self, rows: Rows) -> Text | None:
        """The bytes rule most rows out. The rest are parsed, unless the bytes settle it."""
        if (candidates := self._candidates(rows)) is not None:
            if not len(candidates):
                return None
            rows = rows.take(candidates)
        if candidates is None or not self._bytes_settle_it():
            if not len(matching := self._matching(rows)):
                return None
            rows = rows.take(matching)
        return as_csv(rows, self.layout)

    def _candidates(self, rows: Rows) -> Array | None:
        # A value's quotes may be doubled in the file, so only the text between them is sought.
        data, text = rows.data, max(self.pattern.split('"'), key=len).encode()
        if self.is_regex or not text:
            return None
        if self.ignore_case:
            if not (data.isascii() and text.isascii()):
                return None
            data, text = data.lower(), text.lower()
        holding = rows.ends.rows_at(find(data, text))
        return holding[np.diff(holding, prepend=-1) > 0]

    def _bytes_settle_it(self) -> bool:
        """Text without any of CSV's own signs cannot reach out of a value."""
        if self.columns or (self.layout.spaced and self.pattern.startswith(" ")):
            return False
        return {*'"\r\n', self.layout.delimiter}.isdisjoint(self.pattern)

    def _matching(self, rows: Rows) -> Array:
        import pyarrow.compute as pc

        from duckflow.tools.big_csv.values import columns_of, truths

        match = pc.match_substring_regex if self.is_regex else pc.match_substring
        matches_empty = self.is_regex and bool(re2.search(self.pattern, ""))
        found = np.zeros(len(rows), bool)
        wanted = self.columns or range(len(self.layout.names))
        for column in columns_of(rows.data, self.layout, wanted):
            found |= truths(match(column, self.pattern, ignore_case=self.ignore_case))
            if matches_empty:
                found |= truths(column.is_null())
        return np.flatnonzero(found)


def matches(
    csv: CsvFile, pattern: str, columns: Sequence[str], ignore_case: bool, regex: bool, threads: int
) -> Iterator[Text]:
    if not pattern:
        raise ProjectError(
            "--pattern is empty", hint="For empty fields, use --regex --pattern '^$'."
        )
    try:  # In an ASCII locale, Python hands over the bytes of other letters one by one.
        pattern = pattern.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise ProjectError("--pattern is not UTF-8 text") from None
    regex = regex and not _REGEX_SIGNS.isdisjoint(pattern)
    if regex:
        _check_regex(pattern)
    wanted = positions_of(columns, names_of(csv), "--column")
    matcher = _Matcher(csv.layout, pattern, regex, ignore_case, wanted)
    is_heavy = regex or ignore_case or bool(wanted)
    return filter(None, scan(csv, matcher, threads=threads, is_heavy=is_heavy))


def _check_regex(pattern: str) -> None:
    options = re2.Options()
    options.log_errors = False
    try:
        re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        hint = "The syntax is RE2's, which has no lookaround and no backreferences."
        raise ProjectError(f"--pattern is no regular expression: {cause}", hint=hint) from None
