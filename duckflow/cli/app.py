"""The `duckflow` command: its subcommands, loaded when they are called, and its exit codes."""

import errno
import gc
import sys
from importlib import import_module
from typing import Any

import click

from duckflow import __version__
from duckflow.cli.options import dbt_flags, log_options
from duckflow.cli.talk import Talk, show_problems
from duckflow.core.errors import DuckflowError, Place, Problem

# Each command is the function of that name in its module.
_COMMANDS = {
    "build": "building",
    "run": "building",
    "test": "building",
    "seed": "building",
    "snapshot": "building",
    "compile": "listing",
    "ls": "listing",
    "list": "listing",
    "parse": "operations",
    "show": "operations",
    "deps": "operations",
    "run-operation": "operations",
    "source": "operations",
    "check": "insight",
    "plan": "insight",
    "diff": "insight",
    "lineage": "insight",
    "profile": "insight",
    "docs": "site",
    "serve": "site",
    "query": "querying",
    "shell": "shell",
    "debug": "debug",
    "init": "starting",
    "schema": "starting",
    "partition": "filetools",
    "transform": "filetools",
    "search": "filetools",
    "view": "filetools",
    "load": "filetools",
    "clean": "filetools",
}
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in _COMMANDS if name != "list"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"duckflow.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(
            module, {"list": "ls"}.get(cmd_name, cmd_name).replace("-", "_")
        )
        return command

    def invoke(self, ctx: click.Context) -> Any:
        talk = ctx.ensure_object(Talk)
        try:
            try:
                return super().invoke(ctx)
            finally:
                talk.quiet()
        except DuckflowError as error:
            show_problems(error.problems, talk.root)
            ctx.exit(error.exit_code)
        except OSError as error:
            if error.errno == errno.EPIPE:  # As after `| head`; click ends quietly.
                raise
            place = Place(str(error.filename)) if error.filename else None
            show_problems([Problem(error.strerror or str(error), place)])
            ctx.exit(1)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="duckflow")
@log_options
@dbt_flags
def cli() -> None:
    """Build tested tables and Parquet from files, with SQL on DuckDB."""


def main() -> None:
    # Start-up makes many objects and hardly any garbage.
    gc.set_threshold(200_000)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        cli(prog_name="duckflow")
    finally:
        gc.freeze()  # Or leaving would collect them all, one by one.
