"""A folder in which the tests write files and run duckflow's commands, as a user would."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import chdir
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from click.testing import CliRunner

from duckflow.app.cli.app import cli

TABLE = "{{ config(materialized='table') }}\n"


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def nodes(self):
        """The nodes of a `--json` report, by name."""
        return {node["name"]: node for node in json.loads(self.out)["nodes"]}

    @property
    def statuses(self):
        return {name: node["status"] for name, node in self.nodes.items()}

    @property
    def ran(self):
        """The statuses of the nodes that had work to do."""
        return {name: status for name, status in self.statuses.items() if status != "unchanged"}


class Folder:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)

    def __truediv__(self, name):
        return self.root / name

    def write(self, files):
        """Text is dedented, bytes are kept as they are, None deletes, and the rest becomes JSON."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            elif isinstance(content, bytes):
                path.write_bytes(content)
            elif isinstance(content, str):
                path.write_bytes(textwrap.dedent(content).removeprefix("\n").encode())
            else:
                path.write_text(json.dumps(content, indent=1))
        return self

    def run(self, *args, code=0, input=None, env=None, cwd="."):
        """Run a command in this process. `code` is the exit code that it must have, unless None."""
        with chdir(self.root / cwd):
            result = CliRunner().invoke(cli, args, input=input, env=env, catch_exceptions=False)
        assert code in (None, result.exit_code), result.stderr
        return Run(result.exit_code, result.stdout, result.stderr)

    def spawn(self, *args, env=None, **options):
        """Start a command as a process of its own."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        command = [sys.executable, "-m", "duckflow", *args]
        return subprocess.Popen(command, cwd=self.root, env={**os.environ, **(env or {})}, **pipes)

    def build(self, *args, **options):
        return self.run("build", "--json", *args, **options)

    def records(self, sql, *args):
        return json.loads(
            self.run("query", sql, "--format", "json", *args).out, parse_float=Decimal
        )

    def rows(self, sql, *args):
        return [tuple(record.values()) for record in self.records(sql, *args)]

    def texts(self, relation):
        """Each value as DuckDB prints it."""
        return self.rows(f"select columns(*)::varchar from {relation}")

    def types(self, relation):
        return {row[0]: row[1] for row in self.rows(f"describe select * from {relation}")}
