"""A job's inputs as sources, with the types that Spark reads them as."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from duckflow.core.errors import DuckflowError
from duckflow.core.quoting import dotted, identifier
from duckflow.core.schema import ColumnSchema, TableSchema
from duckflow.tools.dataflow import connections
from duckflow.tools.dataflow.job import Job, Part, env_var, template, text_of

Examine = Callable[[Mapping[str, Any]], TableSchema]
_FORMATS = {".csv": "csv", ".json": "json", ".jsonl": "json"}
_DECLARED = {
    "string": "STRING", "number": "FLOAT", "float": "FLOAT", "integer": "INTEGER",
    "boolean": "BOOLEAN",
}  # fmt: skip


@dataclass
class Input:
    settings: dict[str, Any]
    columns: tuple[ColumnSchema, ...] = ()

    @property
    def select_list(self) -> str:
        """dataflow turns a CSV file's NULLs into empty strings."""
        if self.settings.get("format") != "csv":
            return "*"
        items = [
            f"coalesce({name}, '') as {name}" if column.type == "STRING" else name
            for column in self.columns
            for name in [template(identifier(column.name))]
        ]
        return "\n    " + ",\n    ".join(items) if items else "coalesce(columns(*)::varchar, '')"


def read_input(job: Job, name: str, part: Part, folder: Path, examine: Examine) -> Input:
    if "file" in part.values:
        return _files(job, part.part("file"), folder, examine)
    if "azure" in part.values:
        return _blobs(job, name, part.part("azure"))
    if "kafka" in part.values:
        return _topic(job, name, part.part("kafka"))
    if "jdbc" in part.values:
        part = part.part("jdbc")
        entry = connections.jdbc(job, alias := f"{name}_db", part)
        if entry and "dbTable" in part.values:
            job.attach[alias] = entry
            return Input({"table": f"{alias}.{template(part.text('dbTable'))}"})
        raise part.error("needs a `dbTable`, and the `connectionUrl` of a known database")
    raise part.error("needs one of `file`, `azure`, `kafka` and `jdbc`")


def _files(job: Job, part: Part, folder: Path, examine: Examine) -> Input:
    names = [name.removeprefix("file://") for name in part.text("path", None).split(",")]
    settings, infers = _reading(part, names[0])
    is_local = not any("://" in name or "${" in name for name in names)
    found = [str(job.find(name)) for name in names]
    paths = [
        template(re.sub("^s3[an]:", "s3:", name))
        if "://" in name or name.startswith(("/", "${"))
        else template(Path(os.path.relpath(path, folder)).as_posix())
        for name, path in zip(names, found, strict=True)
    ]
    if any(re.search(r"://[^/]*:[^/]*@|://.*\?.*=", name) for name in names):
        paths = [env_var(job.secret(part, f"{part.where}_dsn", ""))]
    source = Input({"path": paths[0] if len(paths) == 1 else paths, **settings})
    if declared := part.text("schemaPath"):
        source.columns = _declared(job.find(declared))
    elif settings["format"] != "parquet" and is_local:
        try:
            columns = examine({"path": found, **settings}).columns
        except DuckflowError as error:
            job.note(part, f"its files could not be read: {error.problems[0].message}")
        else:
            source.columns = _as_spark_infers(columns, settings, infers)
            if infers:
                job.note(part, "duckflow inferred its types: check them under schemas/")
    return _noting_types(job, part, source)


def _noting_types(job: Job, part: Part, source: Input) -> Input:
    if source.settings["format"] != "parquet" and not source.columns:
        job.note(part, "give it a schema, so that its values are read as Spark read them")
    return source


def _reading(part: Part, path: str) -> tuple[dict[str, Any], bool]:
    """The source's settings, and whether Spark infers the types of a CSV file."""
    kind = part.text("format", _FORMATS.get(os.path.splitext(path)[1], "parquet")).lower()
    if kind not in ("csv", "json", "parquet"):
        raise part.error(f'has the format "{kind}"; duckflow reads csv, json and parquet')
    options = part.part("options")
    options.values = {key.lower(): value for key, value in options.values.items()}
    options.text("multiline")  # Records may always span lines.
    if kind != "csv":
        return {"format": kind}, False
    delimiter = options.text("sep") or options.text("delimiter", ",")
    settings: dict[str, Any] = {"format": kind, "delimiter": delimiter.replace("\\t", "\t")}
    if not options.flag("header", default=True):
        settings["header"] = False
    if encoding := options.text("encoding") or options.text("charset"):
        settings["encoding"] = template(encoding)
    if null := options.text("nullvalue"):
        settings["null_values"] = [template(null)]
    options.text("quoteall")  # It only affects writing.
    for key in ("quote", "escape"):
        if options.values.get(key) == '"':
            options.text(key)
    return settings, options.flag("inferschema")


def _as_spark_infers(
    columns: tuple[ColumnSchema, ...], settings: Mapping[str, object], infers: bool
) -> tuple[ColumnSchema, ...]:
    is_json = settings["format"] == "json"
    kept = {"INTEGER", "FLOAT", "BOOLEAN", "RECORD"} if is_json or infers else set()
    kept |= {"DATE", "TIMESTAMP"} if infers else set()
    typed = []
    for index, column in enumerate(columns):
        kind = "FLOAT" if "NUMERIC" in column.type else column.type.replace("DATETIME", "TIMESTAMP")
        name = column.name if settings.get("header", True) else f"_c{index}"
        fields = _as_spark_infers(column.fields, settings, infers)
        kind = kind if kind in kept else "STRING"
        typed.append(replace(column, name=name, type=kind, fields=fields))
    return tuple(sorted(typed, key=lambda column: column.name) if is_json else typed)


def _declared(file: Path) -> tuple[ColumnSchema, ...]:
    def columns(record: Any) -> tuple[ColumnSchema, ...]:
        return tuple(
            column(field.get("name", key), field) for key, field in record["properties"].items()
        )

    def column(name: str, entry: Any) -> ColumnSchema:
        kinds = entry["type"] if isinstance(entry["type"], list) else [entry["type"]]
        [kind] = set(kinds) - {"null"}
        if kind == "array":
            return replace(column(name, entry["items"]), mode="REPEATED")
        if kind == "object":
            return ColumnSchema(name, "RECORD", fields=columns(entry))
        return ColumnSchema(name, _DECLARED[kind])

    try:
        return columns(json.loads(text_of(file)))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Part({}, str(file)).error("is not a JSON Schema that dataflow reads") from None


def _blobs(job: Job, name: str, part: Part) -> Input:
    part.text("storageType")
    container, path = part.text("containerName", None), part.text("blob_relative_path", None)
    scope, token = f"az://{template(container)}", part.text("blob_sas_token")
    login = (
        {"sas_token": env_var(job.secret(part, f"{name}_sas", token))} if token else {"anon": True}
    )
    account = template(part.text("storageAccountName", None))
    job.filesystems.append({"fs": "azure", "scope": scope, "account_name": account, **login})
    settings = {"path": f"{scope}/{template(path)}", **_reading(part, path)[0]}
    return _noting_types(job, part, Input(settings))


def _topic(job: Job, name: str, part: Part) -> Input:
    entry = job.attach[alias := f"{name}_kafka"] = connections.kafka(job, f"{name}_kafka", part)
    topic = part.text("topic")
    if not topic:
        topic = part.text("topicPattern", None).replace(".*", "*").replace("\\.", ".")
        job.note(
            part, f'check that the pattern "{topic}", where only * and ? are wildcards, is right'
        )
    is_avro = "schema_registry" in entry
    if not is_avro:
        job.note(part, "a message's JSON fields are now columns; there is no column `value`")
    settings = {"table": template(dotted([alias, topic]))}
    return Input(settings | ({"format": "avro"} if is_avro else {}))
