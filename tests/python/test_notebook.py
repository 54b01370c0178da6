"""The library in a real Jupyter kernel, which has no ipywidgets."""

import pytest
from harness import TABLE
from servers import HOST, driver

CELL = """
import sys
sys.modules["ipywidgets"] = None
import duckflow
project = duckflow.Project(".")
assert project.build().ok and project.check().ok
assert project.plan().unchanged == 2
assert project.lineage("m.id")
print(project.query("select sum(id) as total from m").to_dicts())
print(list(project.query("from 'a.csv' where id = ?", [2])))
"""


@pytest.fixture
def kernel(project, tmp_path):
    driver("ipykernel")
    manager = driver("jupyter_client").KernelManager(
        ip=HOST, connection_file=str(tmp_path / "kernel.json")
    )
    manager.start_kernel(cwd=project.root)
    client = manager.client()
    client.start_channels()
    try:
        client.wait_for_ready(60)
        yield client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_project_is_built_and_queried_in_a_notebook(project, kernel):
    project.write({"a.csv": "id\n1\n2\n", "models/m.sql": TABLE + "from 'a.csv'"})
    shown = []
    reply = kernel.execute_interactive(CELL, output_hook=shown.append, timeout=120)["content"]
    assert reply["status"] == "ok", reply["evalue"]
    printed = "".join(message["content"].get("text", "") for message in shown)
    assert printed == "[{'total': 3}]\n[(2,)]\n"
