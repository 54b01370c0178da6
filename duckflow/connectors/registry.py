"""Which connector an entry of the profile's `attach` asks for."""

from functools import cache
from typing import TYPE_CHECKING

from duckflow.core.errors import ProjectError, needing, suggest
from duckflow.core.project import LoadedProject, Target
from duckflow.core.settings.targets import Attachment

if TYPE_CHECKING:
    from duckflow.connectors.base import Connector

GROUP = "duckflow.connectors"
_EXTRAS = {"azuresql": "sqlserver"}  # Where it is not named after the type.


def attachment(target: Target, alias: str) -> Attachment:
    entry = target.attachment(alias)
    if entry is None:
        advice = suggest(alias, (entry.alias for entry in target.attach))
        raise ProjectError(
            f'the target "{target.name}" attaches no database as "{alias}"{advice}',
            hint="List it under `attach` in profiles.yml.",
        )
    return entry


@cache
def connector_class(kind: str) -> "type[Connector]":
    from importlib.metadata import entry_points

    known = entry_points(group=GROUP)
    if kind not in known.names:
        advice = suggest(kind, known.names) or f"; use duckdb, {', '.join(sorted(known.names))}"
        raise ProjectError(f'an attached database cannot have the type "{kind}"{advice}')
    with needing(f"a connection of type {kind}", _EXTRAS.get(kind, kind)):
        found: type[Connector] = known[kind].load()
    return found


def open_connector(entry: Attachment, project: LoadedProject) -> "Connector":
    """It connects when it is first asked for something."""
    return connector_class(entry.type)(entry, project)
