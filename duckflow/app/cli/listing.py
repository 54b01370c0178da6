"""ls and compile."""

import json
import os
from collections.abc import Sequence

import click

from duckflow.app.cli.options import Selecting, in_project, one_of, selection
from duckflow.app.cli.reporting import safe, say, write_data
from duckflow.build import listing
from duckflow.build.loading import Call
from duckflow.core.errors import counted

_KINDS = ("source", "seed", "model", "snapshot", "test", "export", "analysis", "exposure")


@click.command(cls=Selecting)
@selection
@click.option(
    "--resource-type",
    "kinds",
    multiple=True,
    type=click.Choice(_KINDS),
    help="Only this kind of node.",
)
@one_of("--output", choices=("name", "path", "json"))
@in_project
def ls(
    call: Call, select: Sequence[str], exclude: Sequence[str], kinds: Sequence[str], output: str
) -> None:
    """List the nodes in build order."""
    for node in listing.list_nodes(call, select, exclude):
        if kinds and node.kind not in kinds:
            continue
        facts = {"name": node.name, "kind": node.kind, "path": node.place.file}
        more = {"depends_on": node.inputs, "tags": node.tags}
        click.echo(safe(json.dumps(facts | more) if output == "json" else facts[output]))


@click.command(cls=Selecting)
@selection
@in_project
def compile(call: Call, select: Sequence[str], exclude: Sequence[str]) -> None:
    """Write the SQL of models and tests under target/compiled; print it for one selected model."""
    written = listing.compile_nodes(call, select, exclude)
    models = [path for path, node in written.items() if node.kind != "test"] or list(written)
    if select and len(models) == 1:
        write_data([models[0].read_text(encoding="utf-8")])
    folder = os.path.relpath(call.required_root() / "target" / "compiled")
    say(f"Wrote {counted(len(written), 'file')} under {folder}")
