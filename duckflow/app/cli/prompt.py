"""The shell's line editor: history, completion and statements of several lines."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from duckflow.core.errors import DuckflowError
from duckflow.core.quoting import identifier
from duckflow.tools.query.console import Console


def typed_statements(
    console: Console, is_complete: Callable[[str], bool], commands: Sequence[str]
) -> Iterator[str]:
    keys = KeyBindings()

    @keys.add("enter")
    def run_or_go_on(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if is_complete(buffer.text):
            buffer.validate_and_handle()
        else:
            buffer.insert_text("\n")

    words: list[str] = []

    def known_words() -> list[str]:
        """Looked up at the first Tab after each statement."""
        if not words:
            with suppress(DuckflowError):
                columns = (n if n.isidentifier() else identifier(n) for n in console.column_names())
                words.extend([*sorted(console.relations()), *sorted(columns), *commands])
        return words

    session: PromptSession[str] = PromptSession(
        "duckflow> ",
        prompt_continuation="       .. ",
        multiline=True,
        key_bindings=keys,
        history=FileHistory(_history_file()),
        completer=WordCompleter(known_words, ignore_case=True, pattern=re.compile(r'[\w."]+')),
        complete_while_typing=False,
    )
    while True:
        words.clear()
        try:
            yield session.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def _history_file() -> Path:
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    path = home / "duckflow" / "history"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    return path
