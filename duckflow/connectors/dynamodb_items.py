"""What DynamoDB takes for an item. It needs no driver, so `transform` uses it too."""

from base64 import b64decode
from typing import Any

Item = dict[str, Any]

BATCH_ITEMS = 25
ITEM_BYTES = 400 << 10
KEY_BYTES = (2048, 1024)  # Of the partition key, and of the sort key.
# SQL that is true of a double which it cannot hold. NaN is greater than any number.
OUT_OF_RANGE = "(abs({}) >= 1e126 or ({} <> 0 and abs({}) < 1e-130))"


def sizes_of(item: Item) -> dict[str, int]:
    """The bytes that count for each attribute, with its name."""
    return {name: len(name.encode()) + size_of(attribute) for name, attribute in item.items()}


def size_of(attribute: Item) -> int:
    [(kind, value)] = attribute.items()
    if kind in ("L", "M"):
        sizes = map(size_of, value) if kind == "L" else sizes_of(value).values()
        return 3 + len(value) + sum(sizes)
    if kind == "N":  # At most: a byte for the exponent, and one for each two digits begun.
        return 2 + len(value) // 2
    if kind == "B":  # A request that is written out has them in base64.
        return len(b64decode(value) if isinstance(value, str) else value)
    return len(value.encode()) if kind == "S" else 1
