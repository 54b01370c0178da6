"""Run by the Python of dbt's own environment: several commands for the price of one start."""

import json
import sys
from pathlib import Path

from dbt.cli.main import dbtRunner


def run(arguments):
    done = dbtRunner().invoke([*arguments, "--quiet", "--log-level-file", "none"])
    if done.exception:
        raise done.exception
    if arguments[0] == "ls":
        return [json.loads(line) for line in done.result]
    results = getattr(done.result, "results", ())
    return {
        each.node.unique_id: [each.node.name, str(each.status), each.failures, each.message]
        for each in results
    }


Path(sys.argv[2]).write_text(json.dumps([run(each) for each in json.loads(sys.argv[1])]))
