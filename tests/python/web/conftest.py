import contextlib
import functools

import pytest
from playwright.sync_api import expect
from support import cluster

from . import desk, fleet, viewer

PATIENCE = viewer.PATIENCE_SECONDS * 1000
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="package")
def ns():
    with cluster.namespace("web") as namespace:
        runs = list(fleet.runs())
        namespace.apply(*(run for _, run in runs))
        wanted = {run["metadata"]["name"]: phase for phase, run in runs}

        def are_at_rest():
            found = cluster.read(f"/apis/{cluster.API_VERSION}/namespaces/{namespace.name}/agentruns")[
                "items"
            ]
            return wanted == {run["metadata"]["name"]: run.get("status", {}).get("phase") for run in found}

        cluster.until("the runs to come to rest", are_at_rest)
        yield namespace


@pytest.fixture(scope="package")
def view(ns):
    with viewer.view("--namespace", ns.name) as served:
        yield served


# Not for the whole session: Playwright keeps an event loop running, beside which no async test can.
@pytest.fixture(scope="package")
def browser():
    with viewer.chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """A blank tab. An uncaught error, an alert or a breach of the Content-Security-Policy fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 900}, color_scheme="light")
    tab, faults = context.new_page(), []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
        "console": lambda line: "Content Security Policy" in line.text and faults.append(line.text),
    }
    context.set_default_timeout(PATIENCE)
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    print(tab.locator("body").inner_text()[:5000])  # Shown if the test failed.
    tab.unroute_all(behavior="ignoreErrors")
    context.close()
    assert faults == []


@pytest.fixture
def visit(page, view):
    return lambda fragment="/", at=view: viewer.open_at(page, at, fragment)


@pytest.fixture
def visit_run(visit, ns):
    return lambda name, **options: visit(f"/runs/{ns.name}/{name}", **options)


@pytest.fixture
def visit_local(page, local):
    """Opens the page of the run `local`, or another page, in local mode's view."""
    with contextlib.ExitStack() as stack:
        served = functools.cache(lambda: stack.enter_context(desk.view_of(local)))

        def go(fragment="/runs/default/test"):
            viewer.open_at(page, served(), fragment)
            return served()

        yield go
