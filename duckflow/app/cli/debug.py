"""debug."""

import textwrap

import click

from duckflow.app.cli.options import in_project
from duckflow.app.cli.reporting import safe
from duckflow.build.loading import Call
from duckflow.tools import debug as debugging


@click.command()
@in_project
def debug(call: Call) -> None:
    """Test each of the target's connections, and report what is wrong."""
    exit_code = 0
    for trial in debugging.debug(call):
        name = f"{trial.name} ({trial.kind})" if trial.kind else trial.name
        status = "failed" if trial.problems else "ok"
        click.echo(safe(f"{status:<7}{name}{': ' * bool(trial.answer)}{trial.answer}"))
        for problem in trial.problems:
            click.echo(safe(textwrap.indent(str(problem), " " * 9)))
        exit_code = max(exit_code, trial.exit_code)
    click.get_current_context().exit(exit_code)
