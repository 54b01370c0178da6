"""A build's results in the forms that CI systems read."""

import os
from pathlib import Path
from xml.etree import ElementTree

from duckflow.cli.talk import safe
from duckflow.core.errors import Problem
from duckflow.core.outcome import Report


def annotation(problem: Problem, level: str, root: Path | None) -> str:
    def data(text: str) -> str:
        return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")

    fields = {}
    if place := problem.place:
        path = os.path.join(root or ".", place.file)
        file = os.path.relpath(path, os.environ.get("GITHUB_WORKSPACE", ".")).replace(os.sep, "/")
        fields = {"file": safe(file), "line": place.line, "col": place.column}
    properties = ",".join(
        f"{name}={data(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in fields.items()
        if value
    )
    message = data(safe(str(Problem(problem.message, None, problem.hint))))
    return f"::{level}{' ' * bool(properties)}{properties}::{message}"


def write_junit(report: Report, path: Path) -> None:
    counts = report.counts
    totals = {
        "tests": str(len(report.nodes)), "failures": str(counts["failed"]), "errors": "0",
        "skipped": str(counts["skipped"]), "time": f"{report.seconds:.3f}",
    }  # fmt: skip
    suites = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(suites, "testsuite", totals, name="duckflow")
    for node in report.nodes:
        case = ElementTree.SubElement(
            suite, "testcase", name=safe(node.name), classname=node.kind, time=f"{node.seconds:.3f}"
        )
        if node.place:
            case.set("file", safe(node.place.file))
        text = safe("\n".join(map(str, [*node.problems, *node.notes])))
        if node.status in ("failed", "skipped"):
            tag = "failure" if node.status == "failed" else "skipped"
            ElementTree.SubElement(case, tag, message=safe(node.reason)).text = text
        elif text:
            ElementTree.SubElement(case, "system-out").text = text
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(suites).write(path, encoding="utf-8", xml_declaration=True)
