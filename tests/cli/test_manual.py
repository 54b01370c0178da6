"""A code block that names a file is written, and a `console` block is run, in the page's order."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    "projects",
    "sources",
    "schemas",
    "tests",
    "exports",
    "rebuilding",
    "commands",
    "looking-ahead",
    "site",
    "tutorial",
    "spark",
    "dataflow",
]
BLOCK = re.compile(r"^```(\w+)(?: (\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)


def follow(project, page):
    folder, commands = ".", 0
    for language, name, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if name:
            project.write({name: text})
        for line in text.splitlines() if language == "console" else ():
            program, *arguments = shlex.split(line.removeprefix("$ "), comments=True)
            if program == "cd":
                folder = arguments[0]
            else:
                project.run(*arguments, cwd=folder)
                commands += 1
    return commands


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_of_a_page_work(project, page):
    assert follow(project, ROOT / "docs" / f"{page}.md") > 0


def test_the_readme_goes_from_a_csv_file_to_parquet(project):
    shutil.copy(next((ROOT / "data/orders").iterdir()), project / "orders.csv")
    follow(project, ROOT / "README.md")
    assert project.rows("from 'shop/out/orders.parquet'") == project.rows("from 'orders.csv'")


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
