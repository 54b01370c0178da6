"""Table schemas from files, text and dicts."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from duckflow.core.schema import SchemaError, TableSchema


class SchemaLoader:
    """A schema that is not valid is a ValueError."""

    @staticmethod
    def load_from_dict(d: Mapping[str, Any] | list[Any]) -> TableSchema:
        return TableSchema.parse(d)

    @staticmethod
    def load_from_json_string(s: str | bytes) -> TableSchema:
        return TableSchema.parse(json.loads(s))

    @staticmethod
    def load_from_file(path: str | os.PathLike[str]) -> TableSchema:
        """A schema with no name of its own takes the file's."""
        try:
            return TableSchema.parse(json.loads(Path(path).read_bytes()), Path(path).stem)
        except ValueError as error:
            raise SchemaError(f"{os.fspath(path)}: {error}") from None
