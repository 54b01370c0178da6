"""The command line. Data goes to stdout, and talk to stderr."""

from duckflow.cli.app import main

__all__ = ["main"]
