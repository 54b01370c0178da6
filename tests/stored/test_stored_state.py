"""What each state version stored must open whole in every later duckflow.

Each `version-N.zip` is a project as that version left it. To make one for a new version:

    PYTHONPATH=tests python tests/stored/test_stored_state.py
"""

import shutil
import tempfile
from pathlib import Path

import pytest
from harness import Folder

from duckflow.engines.state import STATE_VERSION

HERE = Path(__file__).parent
EXPORTS = [
    {"path": "out/sent", "mode": "append", "partition_by": ["day"]},
    {"table": "mart.sent", "mode": "append"},
]
PROJECT = {
    "profiles.yml": "p: {outputs: {dev: {attach: [{alias: mart, path: mart.duckdb}]}}}",
    "models/stock.sql": f"{{{{ config(materialized='table', exports={EXPORTS}) }}}} from 'stock.csv'",
    "models/log.sql": "{{ config(materialized='incremental', unique_key='day') }} from stock",
    "snapshots/versions.sql": "{{ config(unique_key='sku', strategy='timestamp', updated_at='day') }} from stock",
}


def build_day(project, day):
    project.write({"stock.csv": f"sku,day,count\ntea,2026-01-0{day},{day}\n"}).build()


def record():
    with tempfile.TemporaryDirectory() as folder:
        project = Folder(folder).write(PROJECT)
        for day in (1, 2):
            build_day(project, day)
        shutil.rmtree(project / "target")
        shutil.make_archive(str(HERE / f"version-{STATE_VERSION}"), "zip", folder)


@pytest.mark.parametrize("version", range(1, STATE_VERSION + 1))
def test_history_goes_on_from_where_that_version_left_it(project, version):
    shutil.unpack_archive(HERE / f"version-{version}.zip", project.root)
    project.build()
    build_day(project, 3)
    for relation in ("log", "versions", "mart.sent", "'out/sent'"):
        assert project.rows(f"select count from {relation} order by all") == [(1,), (2,), (3,)]
    assert project.rows("select count from versions where dbt_valid_to is null") == [(3,)]


if __name__ == "__main__":
    record()
