"""Scans that tell, for each file, whether its values are in canonical formats."""

import codecs
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import re2

from duckflow.core.protocols import Queries
from duckflow.core.quoting import literal
from duckflow.core.settings.reading import ReadOptions
from duckflow.ingest.casting.canonical import Spelling
from duckflow.ingest.casting.sql import matches
from duckflow.ingest.column_types.rules import ColumnTypes
from duckflow.ingest.formats.csv_grammar import grammar_of
from duckflow.ingest.formats.csv_layout import Layout

_LONGEST_SAMPLE = 200


@dataclass(frozen=True)
class Validation:
    rows: int = 0
    headers: int = 0
    blank: int = 0
    odd: int = 0  # The lines that are no whole record by themselves.
    quoted: int = 0
    unfit: Mapping[int, tuple[str, ...]] = field(default_factory=dict)  # A few values, by column.
    with_nulls: frozenset[int] = frozenset()
    is_strict: bool = False  # It has nothing on which readers of CSV disagree.


def strict_row(
    layout: Layout,
    options: ReadOptions,
    target: ColumnTypes,
    spellings: Mapping[int, Spelling],
    required: Collection[int],
) -> str | None:
    """One pattern for a whole line, where there is one that Java can match in little time."""
    doubles = sum(column.type == "DOUBLE" for column in target.columns)
    is_ambiguous = target.inferred and doubles > 2  # Their pattern has many ways to match.
    is_utf8 = codecs.lookup(options.encoding or "utf-8").name == "utf-8"
    words = options.null_words
    is_usual = layout.delimiter in ",;\t|" and options.decimal != layout.delimiter
    if is_ambiguous or layout.spaced or not (is_utf8 and is_usual) or (words and required):
        return None
    mark, inside = grammar_of(layout.delimiter).separator, r'[^"\r\x00]'
    nulls = "".join(f"|{re2.escape(word)}" for word in words if re.fullmatch(r"[\w/#.-]+", word))
    fields = []
    for n in range(layout.width):
        if n in spellings or n >= len(layout.names):
            own = spellings[n].pattern if n in spellings else ""
            value = own if n in required else f"{own}{nulls}|" if own else ""
            fields.append(f'(?:{value}|"(?:{value})")')
        else:
            many = "+" if n in required else "*"
            fields.append(f'(?:[^{mark}"\\r\\x00]{many}|"{inside}{many}(?:""{inside}*)*")')
    return mark.join(fields) + r"\r?"


def validate_strict(
    queries: Queries, lines: str, row: str, layout: Layout
) -> dict[int, Validation]:
    """Of the files whose every line but the header is such a row."""
    blanks = literal(f'{layout.delimiter}" \t\r')
    fits = f"{matches('_record', row)} and ltrim(_record, {blanks}) <> ''"
    fits += f" and not starts_with(_record, {literal(codecs.BOM_UTF8.decode())})"
    counts = f"count(*), count(*) filter (_is_header), count(*) filter ({fits} and not _is_header)"
    return {
        file: Validation(rows, headers, is_strict=True)
        for file, total, headers, rows in queries.rows(
            f"select _file, {counts} from ({lines}) group by 1"
        )
        if (headers, headers + rows) == (layout.has_header, total)
    }


def validate(
    queries: Queries, lines: str, spellings: Mapping[int, Spelling], required: Collection[int]
) -> dict[int, Validation]:
    """By `_file`. `lines` has the values, `_record`, `_is_header`, `_is_blank` and `_is_odd`."""
    flags = ["_is_row", "_is_header", "_is_blank", "_is_odd", """contains(_record, '"')"""]
    flags += [f"_is_row and c{n} is null" for n in required]
    sums = [f"count(*) filter ({flag})" for flag in flags]
    unfit = ""
    for n, spelling in spellings.items():
        is_unfit = f"_is_row and not _is_odd and not {matches(f'c{n}', spelling.pattern)}"
        unfit += f", case when {is_unfit} then left(c{n}, {_LONGEST_SAMPLE}) end as u{n}"
        sums += [f"min(u{n})", f"max(u{n})", f"max_by(u{n}, strlen(u{n}))"]
    flagged = f"select *, not (_is_header or _is_blank) as _is_row{unfit} from ({lines})"
    results = {}
    for file, *found in queries.rows(
        f"select _file, {', '.join(sums)} from ({flagged}) group by 1"
    ):
        (rows, headers, blank, odd, quoted, *nulls), values = (
            found[: len(flags)],
            found[len(flags) :],
        )
        samples = {n: tuple(values[3 * at : 3 * at + 3]) for at, n in enumerate(spellings)}
        results[file] = Validation(
            rows,
            headers,
            blank,
            odd,
            quoted,
            {n: sample for n, sample in samples.items() if sample[0] is not None},
            frozenset(n for n, count in zip(required, nulls, strict=True) if count),
        )
    return results
