"""docs/reference.md is made from the commands themselves. To write it again:

python tests/cli/test_reference.py
"""

from pathlib import Path

import click

from duckflow.app.cli.app import cli

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"


def sections(command, context):
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        child = command.get_command(context, name)
        yield from sections(child, click.Context(child, context, name))


def reference():
    context = click.Context(cli, info_name="duckflow", terminal_width=100, max_content_width=100)
    return "\n".join(
        ["# Command reference\n\nThis is what `--help` prints.\n", *sections(cli, context)]
    )


def test_the_reference_lists_every_command_and_option():
    def words(text):
        return {word for word in text.split() if word.startswith("--")}, [
            line for line in text.splitlines() if line.startswith("## ")
        ]

    assert words(PAGE.read_text(encoding="utf-8")) == words(reference())


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
