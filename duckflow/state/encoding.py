"""Fingerprints as the JSON in which they are stored."""

import json
from dataclasses import fields
from typing import Any

from duckflow.core.fingerprint import Fingerprint, StoredView
from duckflow.core.graph import Ref
from duckflow.core.owner import Owner
from duckflow.core.reasons import Cause, Reason

_FIELDS = [field.name for field in fields(Fingerprint)]


def to_json(fingerprint: Fingerprint) -> str:
    stored = {name: getattr(fingerprint, name) for name in _FIELDS}
    if drift := fingerprint.drift:
        stored["drift"] = drift.cause.name, drift.subject
    return json.dumps({name: value for name, value in stored.items() if value or value == 0})


def from_json(text: str) -> Fingerprint:
    stored = json.loads(text)
    if "owner" in stored:
        stored["owner"] = Owner(*stored["owner"])
    else:
        _upgrade_from_version_1(stored)
    if "ref" in stored:
        stored["ref"] = Ref(*stored["ref"])
    if "drift" in stored:
        stored["drift"] = Reason(Cause[stored["drift"][0]], stored["drift"][1])
    if "view" in stored:
        stored["view"] = StoredView(*stored["view"])
    stored["tables"] = [(Ref(*ref), total) for ref, total in stored.get("tables", ())]
    return Fingerprint(**stored)


def _upgrade_from_version_1(stored: dict[str, Any]) -> None:
    """It had drift as text, and kept more in `state`."""
    if text := stored.pop("damage", ""):
        cause = next((cause for cause in Cause if cause.value == text), Cause.TABLE_ALTERED)
        stored["drift"] = cause.name, ""
    state = stored.get("state", {})
    if stored["kind"] in ("source", "seed") and "sizes" in state:
        stored["sizes"] = state.pop("sizes")
    if stored["kind"] in ("model", "snapshot", "test"):
        stored.setdefault("files", state.pop("files", ()))
        stored.setdefault("volatile", state.pop("reruns", ""))
        if "select" in state:
            stored["view"] = [state.pop("select")]
