"""The options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from duckflow.api.projects import Call
from duckflow.cli.talk import Talk
from duckflow.core.errors import ProjectError

Command = Callable[..., Any]
_LISTS = ("--select", "-s", "--models", "-m", "--exclude")


class Selecting(click.Command):
    """As in dbt, `--select a b` names two nodes."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = None
        for word in args:
            if word.startswith("-"):
                option = word if word in _LISTS else None
            elif option and spread[-1] != option:
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda made, add: add(made), reversed(options), command)


selection = together(
    click.option("--select", "-s", "--models", "-m", multiple=True, metavar="SELECTOR...",
                 help="The nodes to take: orders, +orders+, tag:daily, path:models/marts."),
    click.option("--exclude", multiple=True, metavar="SELECTOR...", help="The nodes to leave out."),
)  # fmt: skip


def in_project(command: Command) -> Command:
    """Gives the command a `call` in the place of these options."""

    @click.option("--project-dir", type=click.Path(file_okay=False, path_type=Path),
                  help="The project's folder.  [default: the one that you are in]")  # fmt: skip
    @click.option("--target", "-t", help="The target in profiles.yml.")
    @click.option("--vars", "variables", metavar="YAML", help="Variables: '{day: 2026-01-05}'.")
    @functools.wraps(command)
    def with_call(
        project_dir: Path | None, target: str | None, variables: str | None, **rest: Any
    ) -> Any:
        talk = click.get_current_context().ensure_object(Talk)
        call = Call(project_dir, target, _variables(variables), talk)
        talk.root = call.root()
        return command(call, **rest)

    return with_call


def _variables(text: str | None) -> dict[str, Any]:
    if not text:
        return {}
    from duckflow.api.projects import parse_variables

    try:
        return parse_variables(text)
    except ProjectError as error:
        raise click.BadParameter(error.problems[0].message, param_hint="--vars") from None
