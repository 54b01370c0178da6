"""Ledgers that were kept by an export's name go on as those of their destinations.

deliveries-1.zip is a project as the last version with such ledgers left it. The models `a` and `b`
had sent the ids 1, 2 and 2, 3 to each destination, and readers had then removed the id 1.
"""

import shutil
from pathlib import Path

import pytest
from servers import HOST, driver


@pytest.mark.parametrize("name", ["a", "renamed"])
def test_no_row_is_sent_twice(project, kafka_port, monkeypatch, name):
    driver("deltalake"), driver("adbc_driver_sqlite")
    monkeypatch.setenv("BROKERS", f"{HOST}:{kafka_port}")
    shutil.unpack_archive(Path(__file__).with_name("deliveries-1.zip"), project.root)
    (project / "models/a.sql").rename(project / f"models/{name}.sql")
    for ids, sent in (("1, 2", 0), ("1, 2, 4", 1)):
        run = project.build("--vars", f"{{a: '{ids}', b: '2, 3'}}")
        appends = [n for label, n in run.nodes.items() if label.startswith(f"{name} -> ")]
        assert [node["rows"] or 0 for node in appends] == [sent] * 6
    for table in ("shop.sent", "lake.sent", "mart.sent"):
        assert project.rows(f"from {table} order by id") == [(2,), (2,), (3,), (4,)]
    assert (project / "sent").read_text().split() == ["4"]
    assert [path.name for path in (project / "out/cities").iterdir()] == ["city=München"]
