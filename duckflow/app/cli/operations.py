"""deps, parse, run-operation, show and source freshness."""

from collections.abc import Sequence

import click

from duckflow.app.cli.options import Selecting, in_project, one_of, selection
from duckflow.app.cli.reporting import as_json, safe, say, show_summary, write_data
from duckflow.build.loading import Call, load, parse_variables
from duckflow.core.errors import counted


@click.command()
@click.option("--upgrade", is_flag=True, help="Ignore the versions in package-lock.yml.")
@in_project
def deps(call: Call, upgrade: bool) -> None:
    """Install the packages that packages.yml lists."""
    from duckflow.tools.deps.command import install

    packages = install(call, upgrade)
    for package in packages:
        say(safe(f"installed {package.name}  ({package.origin})"))
    say(f"Done: {counted(len(packages), 'package')}")


@click.command()
@in_project
def parse(call: Call) -> None:
    """Read the project, and report its problems."""
    say(f"Done: {counted(len(load(call).graph.nodes), 'node')}")


@click.command("run-operation")
@click.argument("macro")
@click.option("--args", "arguments", metavar="YAML", default="", help="Its arguments: '{days: 7}'.")
@in_project
def run_operation(call: Call, macro: str, arguments: str) -> None:
    """Run a macro. What it logs goes to stderr, and what it prints to stdout."""
    from duckflow.tools import operations

    operations.run_operation(
        call, macro, parse_variables(arguments, "--args"), lambda text: click.echo(safe(text))
    )


@click.command(cls=Selecting)
@selection
@click.option(
    "--inline", metavar="SQL", help="A query to show instead of a node. It may use Jinja."
)
@click.option("--limit", type=int, default=5, show_default=True, help="-1 shows all rows.")
@one_of("--output", choices=("text", "json"))
@in_project
def show(
    call: Call,
    select: Sequence[str],
    exclude: Sequence[str],
    inline: str | None,
    limit: int,
    output: str,
) -> None:
    """Print the first rows that a model's SQL gives now, without building it."""
    from duckflow.tools import operations

    format = "table" if output == "text" else "json"
    write_data(operations.show(call, select, exclude, inline, limit, format))


@click.group()
def source() -> None:
    """Inspect the sources."""


@source.command(cls=Selecting)
@selection
@click.option("--json", "wants_json", is_flag=True, help="Print the report as one JSON object.")
@in_project
def freshness(call: Call, select: Sequence[str], exclude: Sequence[str], wants_json: bool) -> None:
    """Check the age of each source's newest row against its `freshness`."""
    from duckflow.tools.freshness import source_freshness

    report = source_freshness(call, select, exclude)
    show_summary(report)
    if wants_json:
        click.echo(as_json(report.to_dict()))
    click.get_current_context().exit(0 if report.ok else 1)
