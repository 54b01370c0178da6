"""docs and serve."""

import os
import secrets
import socket
from dataclasses import replace
from pathlib import Path

import click

from duckflow.app.cli.options import in_project
from duckflow.app.cli.reporting import safe, say
from duckflow.build.loading import Call
from duckflow.core.disk.atomic import write_atomically
from duckflow.core.errors import DuckflowError, ProjectError, needing
from duckflow.core.outcome import Listener


@click.command()
@click.argument("action", required=False, type=click.Choice(["generate"]), expose_value=False)
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE",
              help="[default: target/docs.html]")  # fmt: skip
@click.option(
    "--rows", type=click.IntRange(0), default=0, help="Show this many rows of each table."
)
@in_project
def docs(call: Call, output: Path | None, rows: int) -> None:
    """Write the project's documentation as one HTML file that works offline."""
    from duckflow.tools.site.command import site

    output = output or call.required_root() / "target" / "docs.html"
    if output.suffix.lower() not in ("", ".html", ".htm"):
        message = f"--output cannot write a {output.suffix} file"
        raise ProjectError(message, hint="The documentation is HTML: name an .html file.")
    write_atomically(output, site(call, rows).encode())
    click.echo(safe(os.path.relpath(output)))


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8642, show_default=True,
              help="0 picks a free port.")  # fmt: skip
@in_project
def serve(call: Call, port: int) -> None:
    """Serve the documentation, a SQL console and a REST API on 127.0.0.1."""
    with needing("`duckflow serve`", "serve"):
        import uvicorn

        from duckflow.app.server.app import create_app
    call = replace(call, project_dir=call.required_root(), listener=Listener())
    try:
        listening = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        message = f"cannot listen on port {port}: {os.strerror(error.errno or 0)}"
        raise DuckflowError(message, hint="Give another --port; 0 picks a free port.") from None
    with listening:
        token, port = secrets.token_urlsafe(24), listening.getsockname()[1]
        app = create_app(call, token, port)
        click.echo(f"http://127.0.0.1:{port}/?token={token}")
        say("Open that address; Ctrl-C stops. The REST API is described at /openapi.json.")
        # An access log would hold the token.
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listening])
