"""Which project and target made a stored thing."""

from typing import NamedTuple


class Owner(NamedTuple):
    target: str
    project: str  # Its name, or "".
    root: str  # The project's folder as seen from the database, so the two can move together.

    def is_same_project(self, other: "Owner") -> bool:
        """A project can be renamed or moved, though not both at once."""
        return self.root == other.root or (self.project != "" and self.project == other.project)

    def is_same(self, other: "Owner") -> bool:
        return self.target == other.target and self.is_same_project(other)

    def stored_key(self, key: str) -> str:
        return f"{self.project}/{self.target}/{key}"
