"""A run's page in Chromium, and when texts appear in it."""

from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page
from tests.python.web import viewer

from .stage import Server

# Looks at every frame. Playwright's own waits look only twice a second.
_WHEN_PAINTED = """async ([texts, patience]) => {
    const frame = () => new Promise(requestAnimationFrame);
    const [times, deadline] = [[], Date.now() + patience];
    while (times.length < texts.length) {
        const shown = document.body.innerText;
        await frame();
        while (times.length < texts.length && shown.includes(texts[times.length])) {
            times.push(Date.now() / 1000);
        }
        if (Date.now() > deadline) throw new Error(`no ${texts[times.length]} in: ${shown}`);
    }
    return times;
}"""


@contextmanager
def new_page(browser: Browser, server: Server) -> Iterator[Page]:
    """In a new profile, so that nothing is cached."""
    with browser.new_context(extra_http_headers=server.headers) as context:
        page = context.new_page()
        page.set_default_timeout(viewer.PATIENCE_SECONDS * 1000)
        yield page


def open_run(page: Page, server: Server, namespace: str, run: str) -> None:
    page.goto(f"{server.url}/#/runs/{namespace}/{run}")


def when_painted(page: Page, *texts: str) -> list[float]:
    """Waits for each text in turn, and gives the time of the frame after it, in seconds since the epoch."""
    times: list[float] = page.evaluate(_WHEN_PAINTED, [texts, viewer.PATIENCE_SECONDS * 1000])
    return times
