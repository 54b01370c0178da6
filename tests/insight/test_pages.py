"""The site in a real browser."""

import os
import shutil

import pytest
from harness import TABLE
from playwright.sync_api import expect, sync_playwright

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("DUCKFLOW_REQUIRE_SERVERS") else pytest.skip)(
            "Chromium is not installed"
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    tab, faults = browser.new_page(), []
    tab.on("pageerror", faults.append)
    tab.on(
        "request",
        lambda request: (
            request.url.startswith(("file:", "blob:", "http://127.0.0.1"))
            or faults.append(request.url)
        ),
    )
    yield tab
    assert tab.locator("img").count() == 0
    assert faults == []
    tab.close()


@pytest.fixture
def shop(project):
    table = {"name": "t", "path": "t.csv", "on_bad_rows": "quarantine"}
    columns = [{"name": "twice", "description": "Doubled money", "data_tests": ["unique"]}]
    project.write(
        {
            "t.csv": f"id,amount,note\n1,5,confidential\n2,6,{MARKUP}\nbad\n",
            "models/s.yml": {
                "sources": [{"name": "raw", "tables": [table]}],
                "models": [{"name": "m", "description": MARKUP, "columns": columns}],
            },
            "models/m.sql": TABLE
            + f'select id, amount * 2 as twice, note as "{MARKUP}" from raw.t',
            "models/alone.sql": "select 1 as n",
            "tests/odd.sql": "{{ config(severity='warn') }} from m",
        }
    ).build()
    return project


def test_the_static_page(shop, page):
    path = shop / shop.run("docs").out.strip()
    assert "confidential" not in path.read_text()
    page.goto(path.as_uri())
    expect(page.locator(".graph a")).to_have_count(3)
    page.fill("#search", "doubled")
    expect(page.locator("#list a")).to_have_text(["m"])
    page.press("#search", "Enter")
    expect(page.locator("section")).to_contain_text(MARKUP)
    expect(page.locator("tr", has_text="Doubled money")).to_contain_text("raw.t.amount")
    expect(page.locator("tr", has_text="unique_m_twice")).to_contain_text("passed")
    expect(page.locator("tr", has_text="odd")).to_contain_text("warned")
    page.click(".graph a.source")
    expect(page.locator("section")).to_contain_text("1 row in quarantine")
    page.click("nav >> text=Last build")
    expect(page.locator(".bar")).to_have_count(5)


def test_rows_are_there_when_asked_for(shop, page):
    shop.run("docs", "--rows", "2", "--output", "site.html")
    page.goto((shop / "site.html").as_uri() + "#node/m")
    expect(page.locator(".grid")).to_contain_text("confidential")


def test_the_console(shop, page):
    server = shop.spawn("serve", "--port", "0")
    try:
        page.goto(server.stdout.readline().strip() + "#console")
        page.fill("textarea", "select note, amount from raw.t")
        page.click("button >> text=Run")
        expect(page.locator(".grid")).to_contain_text(MARKUP, timeout=30_000)
        expect(page.locator(".chart rect")).to_have_count(2)
        with page.expect_download() as download:
            page.click("text=Download CSV")
        assert download.value.path().read_text().startswith("note,amount\nconfidential,5\n")
        page.fill("textarea", "from nope")
        page.press("textarea", "Control+Enter")
        expect(page.locator("#result")).to_contain_text('no table "nope"', timeout=30_000)
    finally:
        server.kill()
        server.communicate()
