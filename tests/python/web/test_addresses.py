"""A shared address leads to its page, whatever has become of the token or the login."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from . import desk
from .parts import expect_phase, press

pytestmark = pytest.mark.cluster

PLACE = "#/runs/default/test"


@pytest.fixture
def served(local):
    assert local.run(["true"]).code == 0
    with desk.view_of(local) as view:
        yield view


def test_an_address_without_a_token_keeps_its_place_until_there_is_one(page, served):
    page.goto(f"{served.origin}/{PLACE}")
    expect(page.get_by_text("This page has no valid token")).to_be_visible()
    page.goto(served.address)
    expect_phase(page, "Succeeded")
    assert page.url == f"{served.origin}/{PLACE}"


def test_a_stale_token_loses_no_place_and_locks_no_tab_out(page, served):
    page.goto(served.address)
    page.goto(f"{served.origin}/{PLACE}")
    expect_phase(page, "Succeeded")
    with page.context.new_page() as other:
        other.goto(f"{served.origin}/{PLACE}?token=stale")
        expect_phase(other, "Succeeded")
        other.goto(f"{served.origin}/#token=stale")
        expect(other.get_by_role("heading", name="Nothing needs you")).to_be_visible()
    page.reload()
    expect_phase(page, "Succeeded")


def test_a_login_that_does_not_help_is_not_repeated(page, served):
    """The view on loopback refuses every call, and passes for a server whose cookie the browser drops."""
    logins = []

    def come_back(route):
        logins.append(route.request.url)
        route.fulfill(status=303, headers={"location": f"/{PLACE}"})

    page.route("**/healthz", lambda route: route.fulfill(body="ok"))
    page.route("**/auth/login*", come_back)
    page.goto(f"{served.origin}/{PLACE}", wait_until="commit")
    expect(page.get_by_text("You are not logged in")).to_be_visible()
    assert logins == [f"{served.origin}/auth/login?next={quote(PLACE, safe='')}"]


def test_logging_out_clears_every_tab(page, served):
    """Here the browser sends the token, where it would send a server's cookie."""
    context = page.context
    context.set_extra_http_headers({"authorization": f"Bearer {served.token}"})
    context.route("**/healthz", lambda route: route.fulfill(body="ok"))
    context.route("**/api/session", lambda route: route.fulfill(json={"mode": "server", "user": "ann"}))
    context.route("**/auth/logout", lambda route: route.fulfill(status=204))
    with context.new_page() as other:
        for tab in (other, page):
            tab.goto(f"{served.origin}/{PLACE}")
            expect_phase(tab, "Succeeded")
        press(page, "Log out")
        for tab in (other, page):
            expect(tab.get_by_text("You are logged out")).to_be_visible()
            assert "Succeeded" not in tab.content()
