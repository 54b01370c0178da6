"""query."""

import sys
from contextlib import closing
from pathlib import Path

import click

from duckflow.api.projects import Call
from duckflow.api.querying import FORMATS, Console
from duckflow.cli.options import in_project
from duckflow.cli.outputs import replacing

_BY_SUFFIX = {
    ".csv": "csv", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl", ".md": "markdown",
    ".parquet": "parquet",
}  # fmt: skip


@click.command()
@click.argument("sql")
@click.option(
    "--format",
    "-f",
    type=click.Choice(FORMATS),
    help="[default: table, or by the output's extension]",
)
@click.option("--output", "-o", type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
              metavar="FILE", help="Write to a file, Parquet too.")  # fmt: skip
@in_project
def query(call: Call, sql: str, format: str | None, output: Path | None) -> None:
    """Run SQL over models, sources and files. It changes nothing in the database.

    SQL may use Jinja. Give - to read it from standard input.
    """
    sql = sys.stdin.read() if sql == "-" else sql
    with closing(Console(call)) as console:
        if output is None:
            sys.stdout.writelines(console.text(sql, format or "table"))
            sys.stdout.flush()
            return
        format = format or _BY_SUFFIX.get(output.suffix.lower(), "csv")
        with replacing(output) as draft:
            if format == "parquet":
                console.write_parquet(sql, draft)
            else:
                with draft.open("w", encoding="utf-8", newline="") as file:
                    file.writelines(console.text(sql, format))
