import pytest

SOURCE = "sources: [{name: raw, tables: [{name: t, path: d.csv, %s}]}]"
MODEL = "models: [{name: m, %s}]"
EXPORT = MODEL % "exports: [{path: m.csv, %s}]"
TARGET = "shop: {outputs: {dev: {%s}}}"
UNIT_TEST = "unit_tests: [{name: u, model: m, expect: {rows: []}, overrides: {%s}}]"
RELATED = "columns: [{name: a, tests: [{relationships: {to: m, %s}}]}]"


@pytest.mark.parametrize(
    ("file", "around", "setting"),
    [
        ("duckflow.yml", "%s", "name: 2026"),
        ("profiles.yml", "shop: {%s, outputs: {dev: {}}}", "target: [dev]"),
        ("profiles.yml", TARGET, "path: [a.duckdb]"),
        ("profiles.yml", TARGET, "external_root: 2026"),
        ("profiles.yml", TARGET % "attach: [{path: a.duckdb, %s}]", "alias: no"),
        ("models/p.yml", SOURCE, "timezone: [UTC]"),
        ("models/p.yml", SOURCE, "member: [a.csv]"),
        ("models/p.yml", SOURCE, "sheet: 2026-01-05"),
        ("models/p.yml", SOURCE, "schema_file: true"),
        ("models/p.yml", SOURCE, "meta: abc"),
        ("models/p.yml", SOURCE, "freshness: 12h"),
        ("models/p.yml", SOURCE, "timeout: 30s"),
        ("models/p.yml", MODEL % "config: {materialized: incremental, %s}", "unique_key: [2026]"),
        ("models/p.yml", MODEL % "config: {materialized: external, %s}", "options: gzip"),
        ("models/p.yml", MODEL % "columns: [{name: a, %s}]", "constraints: 5"),
        ("models/p.yml", UNIT_TEST, "macros: is_incremental"),
        ("profiles.yml", TARGET, "module_paths: 5"),
        ("models/p.yml", MODEL % "config: {%s}", "alias: [a]"),
        ("models/p.yml", MODEL % RELATED, "field: [a]"),
        ("models/p.yml", EXPORT, "key: 1"),
        ("models/p.yml", EXPORT, "partition_by: true"),
        ("models/p.yml", EXPORT, "header: [a]"),
        ("models/p.yml", EXPORT, "protect_from_empty: 'false'"),
        ("models/p.yml", EXPORT, "where: [a > 0]"),
        ("schemas/m.json", '[{"name": "a", "type": "DATE", %s}]', '"format": ["%Y"]'),
    ],
)
def test_a_value_of_the_wrong_kind_is_told_with_its_place(project, file, around, setting):
    project.write({"models/m.sql": "select 1 as a", "d.csv": "a\n1\n", file: around % setting})
    said = project.build(code=2).err
    assert f"{file}:1" in said
    assert "`{}`".format(setting.partition(":")[0].strip('"')) in said
