"""DataCaster and ParquetExporter against hand-written pandas and a pydantic model.

Run: python benchmarks/library.py [ROWS]
"""

import random
import sys
import tempfile
import time
from datetime import date, datetime, timedelta
from pathlib import Path

import pandas as pd
import pydantic

from duckflow import DataCaster, ParquetExporter, SchemaLoader

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
LOOP_ROWS = 2000
TYPES = {
    "id": "INTEGER", "name": "STRING", "quantity": "INTEGER", "price": "FLOAT", "paid": "BOOLEAN",
    "day": "DATE", "at": "TIMESTAMP",
}  # fmt: skip
SCHEMA = SchemaLoader.load_from_dict([{"name": name, "type": kind} for name, kind in TYPES.items()])


class Order(pydantic.BaseModel):
    id: int | None
    name: str | None
    quantity: int | None
    price: float | None
    paid: bool | None
    day: date | None
    at: datetime | None


def text_records():
    chance, start = random.Random(1), datetime(2026, 1, 1)
    moments = (start + timedelta(seconds=chance.randrange(30_000_000)) for _ in range(ROWS))
    return [
        {
            "id": str(number),
            "name": f"customer {chance.randrange(5000)}",
            "quantity": str(chance.randrange(100)) if number % 50 else None,
            "price": f"{chance.random() * 1000:.2f}",
            "paid": "true" if number % 3 else "false",
            "day": str(moment.date()),
            "at": f"{moment.isoformat()}Z",
        }
        for number, moment in enumerate(moments)
    ]


def by_hand(frame):
    return frame.assign(
        id=pd.to_numeric(frame["id"]),
        quantity=pd.to_numeric(frame["quantity"]).astype("Int64"),
        price=pd.to_numeric(frame["price"]),
        paid=frame["paid"] == "true",
        day=pd.to_datetime(frame["day"], format="%Y-%m-%d"),
        at=pd.to_datetime(frame["at"], format="ISO8601", utc=True),
    )


def assert_same(ours, theirs):
    ours = ours.assign(day=ours["day"].astype("timestamp[us][pyarrow]").astype(theirs["day"].dtype))
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False)


def timed(work, times=3):
    """The least time, and the result."""
    seconds = []
    for _ in range(times):
        result = None  # Freed outside the timing.
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def report(task, ours, peer, theirs):
    print(f"| {task} | {ours:.2f} s | {peer} | {theirs:.2f} s | {theirs / ours:.1f}x |", flush=True)


def main(folder):
    records, caster, exporter = text_records(), DataCaster(SCHEMA), ParquetExporter(SCHEMA)
    frame = pd.DataFrame(records)
    print(f"| {ROWS:,} rows of text | duckflow | against | its time | duckflow is faster by |")
    print("| --- | --- | --- | --- | --- |")

    ours, typed = timed(lambda: caster.cast_dataframe(frame))
    theirs, expected = timed(lambda: by_hand(frame))
    assert_same(typed, expected)
    report("`cast_dataframe`", ours, "pandas by hand", theirs)

    ours, path = timed(lambda: exporter.export_dataframe(frame, folder / "ours.parquet"))
    theirs, _ = timed(lambda: by_hand(frame).to_parquet(folder / "theirs.parquet"))
    assert_same(exporter.read_parquet(path), pd.read_parquet(folder / "theirs.parquet"))
    report("`export_dataframe`", ours, "pandas by hand", theirs)

    ours, typed = timed(lambda: caster.cast_records(records), 2)
    theirs, expected = timed(lambda: [vars(Order.model_validate(each)) for each in records], 2)
    assert typed == expected
    report("`cast_records`", ours, "a pydantic model per row", theirs)

    plain = records[:LOOP_ROWS]
    written = [{**each, "price": f"{1000 + n:,}.50"} for n, each in enumerate(plain)]
    print("\n| `cast_row` in a loop | per row |\n| --- | --- |")
    for label, rows in {"plain values": plain, "one value such as `1,000.50`": written}.items():
        seconds, typed = timed(lambda rows=rows: [caster.cast_row(each) for each in rows], 1)
        assert typed == caster.cast_records(rows)
        print(f"| {label} | {seconds / len(rows) * 1e3:.2f} ms |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
