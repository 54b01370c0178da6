"""Column names, which match whatever their letter case and padding."""

from functools import lru_cache


def fold(name: str) -> str:
    return " ".join(name.split()).casefold()


@lru_cache(maxsize=64)
def distinct_names(header: tuple[str, ...], keys: tuple[str, ...]) -> tuple[str, ...]:
    """A name for each column of a file, then for each partition key; "" where a column hides it."""
    taken = {fold(name) for name in header}
    seen: set[str] = set()
    names = []
    for index, written in enumerate(header):
        name, copy = written or f"column{index}", 0
        while fold(name) in seen or (name != written and fold(name) in taken):
            copy += 1
            name = f"{written or f'column{index}'}_{copy}"
        seen.add(fold(name))
        names.append(name)
    return (*names, *("" if fold(key) in seen else key for key in keys))


@lru_cache(maxsize=64)
def positions(names: tuple[str, ...]) -> dict[str, int]:
    return {fold(name): index for index, name in enumerate(names) if name}
