"""The command line. Data goes to stdout, and talk to stderr."""

from duckflow.app.cli.app import main

__all__ = ["main"]
