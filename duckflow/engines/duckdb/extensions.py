"""A target's `extensions` and `secrets`."""

from collections.abc import Mapping

import duckdb

from duckflow.core.quoting import identifier, literal
from duckflow.core.settings.targets import TargetSettings


def load(connection: duckdb.DuckDBPyConnection, options: TargetSettings, may_install: bool) -> None:
    for name, source in options.extensions:
        try:
            connection.execute(f"load {literal(name)}")
        except duckdb.IOException:  # It is not on this machine yet.
            if not may_install:
                continue
            repository = literal(source) if "/" in str(source) else identifier(source or "core")
            connection.execute(f"install {literal(name)} from {repository}; load {literal(name)}")


def create_secrets(connection: duckdb.DuckDBPyConnection, options: TargetSettings) -> None:
    """In memory only, whatever `persistent` says: the profile is where they are kept."""
    for number, entry in enumerate(options.secrets, 1):
        items = ", ".join(
            f"{identifier(key)} {'map ' * isinstance(value, Mapping)}{literal(value)}"
            for key, value in entry.items()
            if key not in ("name", "persistent") and value is not None
        )
        name = identifier(entry.get("name") or f"_profile_secret_{number}")
        connection.execute(f"create or replace temporary secret {name} ({items})")
