"""Every Python example in the docs runs.

A block that starts with a file's name in a comment is written to that file. A page with such Python
files is a project: it must build, and call each of their functions. The other `python` and `pycon`
blocks of a page run in order, in a copy of the example shop, and `pycon` must print what it shows.
"""

import ast
import doctest
import logging
import re
import shutil
import sys
import threading
from pathlib import Path

import pytest
from harness import Folder

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w*)( \S+)?\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"(?:#|--) ([\w./-]+\.(?:py|yml|sql))\n")
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```py" in page.read_text("utf-8")
]
SITE = {  # What stands in for example.com.
    "reports.html": '<a href="january.csv">January</a>',
    "january.csv": "id,day,amount\n1,2026-01-01,10.5\n2,2026-01-02,200\n",
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, project, serve, tmp_path, monkeypatch):
    site = serve(Folder(tmp_path / "site").write(SITE).root)
    text = page.read_text("utf-8").replace("https://example.com", site)
    files, scripts = {}, []
    for language, path, code in BLOCK.findall(text):
        if name := FILE_NAME.match(code):
            files[name[1]] = code
        elif language.startswith("py") and not path:  # test_manual.py writes those with a path.
            scripts.append((language, code))
    if any(name.endswith(".py") for name in files):
        assert_builds(project.write(files), [files[name] for name in files if name.endswith(".py")])
    else:
        for folder in ("models", "schemas", "data", "tests/data"):
            shutil.copytree(ROOT / folder, project / folder)
        shutil.copy(ROOT / "profiles.yml", project.root)
        project.write({"sales.csv": "id,amount\nabc-1,10\n"})
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(logging.getLogger("duckflow"), "handlers", [])
    names = {}
    for language, code in scripts:
        if language == "pycon":
            example = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
            runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
            assert not runner.run(example, clear_globs=False).failed
            names = example.globs
        else:
            exec(compile(code, page.name, "exec"), names)
    logging.getLogger("duckflow").setLevel(logging.NOTSET)


def assert_builds(project, modules):
    called = set()

    def note(frame, *_):
        if frame.f_code.co_filename.startswith(str(project.root.resolve())):
            called.add(frame.f_code.co_name)

    usual = sys.gettrace()
    threading.settrace(note)
    sys.settrace(note)
    try:
        project.build()
    finally:
        threading.settrace(usual)
        sys.settrace(usual)
    statements = (statement for code in modules for statement in ast.parse(code).body)
    assert {node.name for node in statements if isinstance(node, ast.FunctionDef)} <= called
    project.write({"../site/january.csv": SITE["january.csv"] + "3,2026-01-03,5\n"}).build()
