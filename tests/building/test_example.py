import shutil
from pathlib import Path

import duckdb

ROOT = Path(__file__).parents[2]


def test_the_example_shop_builds_and_publishes_what_its_files_hold(project):
    for name in ("data", "models", "schemas", "tests/data"):
        shutil.copytree(ROOT / name, project / name)
    shutil.copy(ROOT / "profiles.yml", project.root)
    assert set(project.build().statuses.values()) == {"built", "passed"}

    sold = "sum(quantity * unit_price::decimal(8, 2)) filter (status <> 'returned')"
    [(count, revenue)] = duckdb.execute(
        f"select count(*), {sold} from '{ROOT}/data/orders/*.csv'"
    ).fetchall()
    assert project.rows("select count(*) from 'out/dev/orders'") == [(count,)]
    assert project.rows("select sum(revenue) from mart.monthly_revenue") == [(revenue,)]
    assert project.build().ran == {}
