"""The steps that a person takes on the web page."""

import pytest
from playwright.sync_api import expect

from tests.support.web import TOKEN

in_a_new_tab = pytest.mark.parametrize("open_tab", ["new tab"], indirect=True)


def visit(page, url, run_id):
    page.goto(f"{url}/#token={TOKEN}")
    page.locator(f'a[href="#/runs/{run_id}"]').click()
    expect(page.locator(".run")).to_be_attached()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def tab(page, name):
    page.locator(f".tab-{name}").click()
    expect(page.locator(".run")).to_have_attribute("data-tab", name)


def open_export(page, minder, folder):
    page.locator(".menu summary").click()
    with page.expect_download() as download:
        button(page, "This page, as one HTML file").click()
    download.value.save_as(file := folder / "run.html")
    minder.may_reach[:] = ["data:", file.as_uri()]
    page.goto(file.as_uri())
