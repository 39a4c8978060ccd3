"""A person with a browser, and nothing else."""

import contextlib

from playwright.sync_api import expect
from web import viewer

PATIENCE = viewer.PATIENCE_SECONDS * 1000
expect.set_options(timeout=PATIENCE)


@contextlib.contextmanager
def logged_in(person, link):
    """The tab in which `person` has followed `link`, and has logged in where that led."""
    with viewer.chromium() as browser:
        page = browser.new_page(ignore_https_errors=True)
        page.set_default_timeout(PATIENCE)
        try:
            page.goto(link)
            page.get_by_label("Email").fill(person)
            page.get_by_role("button", name="Log in").click()
            page.wait_for_url(lambda url: url.partition("?")[0] == link.partition("?")[0])
            yield page
        finally:
            print(page.url, page.locator("body").inner_text()[:3000])  # Shown if the test failed.
