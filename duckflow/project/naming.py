"""A node's table, named by dbt's rules or by the project's `generate_*_name` macros."""

from collections.abc import Collection

from duckflow.core.graph import OWN_SCHEMA, Ref
from duckflow.core.project import Target
from duckflow.project.drafts import Draft
from duckflow.project.jinja.templates import Templates


class Naming:
    def __init__(
        self, templates: Templates, target: Target, source_origins: Collection[str]
    ) -> None:
        self._templates, self._target, self._source_origins = templates, target, source_origins
        self._database = templates.world.target["database"]
        names = (target.database, *(entry["alias"] for entry in target.attach))
        self._databases = {name.lower() for name in names}

    def table_of(self, draft: Draft) -> Ref:
        config, default = draft.config, self._target.schema
        if config.get("materialized") == "ephemeral":
            return Ref(OWN_SCHEMA, f"{self._target.prefix}ephemeral:{draft.name}")
        if draft.kind == "source":
            schema, name = config.get("schema") or draft.fqn[-2], config.get("identifier")
            database, name = config.get("database"), name or draft.fqn[-1]
            if not config.keys().isdisjoint(self._source_origins):  # duckflow loads it.
                schema = f"{self._target.prefix}{schema}"
        else:
            custom = (
                f"{default}_{str(config['schema']).strip()}" if config.get("schema") else default
            )
            schema = config.get("target_schema") or self._generated("schema", draft) or custom
            name = self._generated("alias", draft) or config.get("alias") or draft.name
            database = config.get("target_database") or self._generated("database", draft)
        database = str(database or config.get("database") or self._database)
        # `shop.orders` would be ambiguous in a database that is called shop too.
        is_own = database.lower() == self._target.database.lower()
        is_plain = is_own and str(schema).lower() not in self._databases
        return Ref(str(schema), str(name), None if is_plain else database)

    def _generated(self, part: str, draft: Draft) -> str | None:
        macros, name = self._templates.macros, f"generate_{part}_name"
        macro = macros.named(name, draft.package, macros.root) or macros.dispatched(name, None, "")
        if macro is None:
            return None
        config = {"meta": {}, "tags": [], **draft.config}
        node = {
            "name": draft.name, "resource_type": draft.kind, "package_name": draft.package,
            "unique_id": f"{draft.kind}.{draft.package}.{draft.name}", "fqn": list(draft.fqn),
            "original_file_path": draft.place.file, "path": draft.place.file.partition("/")[2],
            "config": config, "unrendered_config": config, "tags": config["tags"],
            "meta": config["meta"], "version": None,
        }  # fmt: skip
        call = f"{macro.package}.{macro.name}" if macro.package else macro.name
        return self._templates.call(call, macro.place, custom=config.get(part), node=node)
