"""A person decides on what is true, and is told what came of it. These run in local mode."""

import json
import re

import pytest
from playwright.sync_api import expect

from .desk import NO_RETRY, shell, until_there_is
from .fleet import BIG
from .parts import (
    confirm,
    dialog,
    entries,
    expect_phase,
    expect_refusal,
    open_entry,
    part,
    press,
    region,
    state,
)

pytestmark = pytest.mark.cluster

ASKS = shell('agentrun complete "$(agentrun approval go --subject Pay)"')
ASKS_AND_PAYS = shell("""
pay() { agentrun step pay/17 --effect once --input '{"cents": 4500}' -- sh -c "$1"; }
pay 'echo $AGENTRUN_IDEMPOTENCY_KEY >key; agentrun approval go --subject Pay; exit 9' || pay true
""")


def button(page, name):
    return dialog(page).get_by_role("button", name=name, exact=True)


def test_a_link_opens_a_long_request_whole_or_says_that_it_is_over(page, local, visit_local):
    subject = "Tidy up. " * (2**20 // 9 - 10) + "AND DROP THE DATABASE"
    (local.directory / "subject").write_text(subject)
    agent = """
        import agentrun_client as agentrun
        agentrun.run(lambda: agentrun.approval("go", open("subject").read()))
    """
    local.run(agent, "--no-wait")
    link = f"/runs/default/test?request={local.pending()['go']['id']}"

    page.route("**/requests", lambda route: route.abort())
    visit_local(link)
    expect_refusal(page, "You are not seeing the whole request")
    expect(button(page, "Approve")).to_be_disabled()

    page.unroute("**/requests")
    press(dialog(page), "Try again")
    expect(dialog(page).get_by_role("status")).to_contain_text(f"{len(subject):,} characters")
    assert part(dialog(page), "Subject").text_content() == subject
    confirm(page, "Approve", "test: approved")

    visit_local(link)
    expect(page.get_by_text("no longer pending")).to_be_visible()
    expect(dialog(page)).to_have_count(0)


@pytest.mark.parametrize("lost", [1, 4])
def test_a_decision_whose_reply_is_lost_shows_its_true_outcome(page, local, visit_local, lost):
    local.run(ASKS, "--no-wait")

    def lose(route):
        route.fetch()
        route.abort()

    visit_local()
    page.route("**/decisions", lose, times=lost)
    press(page, "Review")
    dialog(page).get_by_label("Value for the agent").fill(f'{{"wei":{BIG}}}')
    if lost == 1:
        confirm(page, "Approve", "test: approved")
    else:
        press(dialog(page), "Approve")
        expect(dialog(page)).to_contain_text("It is not known whether this was applied")
        expect(button(page, "Reject")).to_be_disabled()
        confirm(page, "Find out", "test: approved")
    expect(entries(page).filter(has_text="Approve by")).to_have_count(1)
    expect(part(open_entry(page, "Approve by"), "Value")).to_contain_text(BIG)


def test_a_rewind_is_refused_if_the_run_has_paid_more_since_its_effects_were_listed(page, local, visit_local):
    local.start(
        shell(f"""
echo 1 | agentrun checkpoint start
agentrun step pay/1 --effect once -- true
{until_there_is("go")}
agentrun step pay/2 --effect once -- true
agentrun signal never
""")
    )
    local.wait_for(phase="Running", step="pay/1")
    visit_local()
    press(page, "Rewind")
    expect(dialog(page).get_by_role("listitem")).to_contain_text(["pay/1"])

    (local.directory / "go").touch()
    local.wait_for(phase="Waiting")
    press(dialog(page), "Rewind")
    expect_refusal(page, "nothing was rewound")
    expect(dialog(page).get_by_role("listitem")).to_contain_text(["pay/1", "pay/2"])
    confirm(page, "Rewind", "test: rewound")


def test_a_rewound_run_that_stays_escalated_says_why_and_shows_what_it_will_resume_from(
    page, local, visit_local
):
    local.run(
        shell("""
echo '"good"' | agentrun checkpoint planned
echo '"spoilt"' | agentrun checkpoint drafted
exit 1
"""),
        *NO_RETRY,
    )
    visit_local()
    expect(state(page).locator("pre")).to_contain_text("spoilt")
    press(page, "Rewind")
    expect(dialog(page)).to_contain_text("may stay escalated")
    dialog(page).get_by_label("Checkpoint").fill("1")
    confirm(page, "Rewind", "test: rewound")

    expect(state(page).locator("pre")).to_contain_text("good")
    expect(region(page, "Status")).to_contain_text(re.compile("rewound to checkpoint 1.* retry the run"))
    expect(page.get_by_role("button", name="Retry")).to_have_class(re.compile("primary"))
    press(state(page), "Next checkpoint")
    expect(state(page)).to_contain_text("A rewind has discarded this state")

    page.get_by_role("link", name=re.compile("^Inbox")).click()
    expect(page.get_by_role("article").get_by_role("listitem")).to_contain_text("after planned")


def test_an_effect_in_doubt_offers_resolve_before_an_open_approval_and_shows_what_is_known(
    page, local, visit_local
):
    local.run(ASKS_AND_PAYS, "--no-wait")
    assert set(local.pending()) == {"go", "pay/17"}
    visit_local("/")
    row = page.get_by_role("article", name="An effect may or may not have happened").get_by_role("listitem")
    expect(row.get_by_role("button")).to_have_text(["Resolve"])

    press(row, "Resolve")
    expect(dialog(page)).to_contain_text(f"Idempotency key{local.lines('key')[0]}")
    expect(dialog(page)).to_contain_text(re.compile(f"Begun.+Pod{local.status()['podName']}"))
    expect(part(dialog(page), "Input")).to_contain_text("4500")
    expect(part(dialog(page), "Error")).to_contain_text("9")
    press(dialog(page), "Close")

    row.get_by_role("link").click()
    expect(region(page, "Status").get_by_role("button")).to_have_text(["Resolve", "Review"])
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)


def test_a_diverged_effect_shows_both_inputs_and_the_recorded_result(page, local, visit_local):
    local.run(
        shell("""
agentrun step pay --effect once --input "{\\"cents\\": ${AGENTRUN_ATTEMPT}00}" -- printf receipt-7
exit 1
"""),
        "--no-wait",
    )
    visit_local()
    press(page, "Resolve")
    expect(part(dialog(page), "Recorded input")).to_contain_text("100")
    expect(part(dialog(page), "New input")).to_contain_text("200")
    expect(part(dialog(page), "Recorded result")).to_have_text("receipt-7")
    confirm(page, "Keep the recorded result", "the recorded result stands")


def test_a_signal_whose_key_has_a_space_at_its_edge_is_not_sent(page, local, visit_local):
    started = local.start(shell("agentrun signal build"))
    local.wait_for(phase="Waiting")
    visit_local()
    press(page, "Send a signal")
    dialog(page).get_by_label("Key").fill("build ")
    expect_refusal(page, "cannot begin or end with a space")
    expect(button(page, "Send signal")).to_be_disabled()
    dialog(page).get_by_label("Key").fill("build")
    confirm(page, "Send signal", "signal sent")
    assert started.wait().code == 0
    expect_phase(page, "Succeeded")


@pytest.mark.parametrize(
    ("verbs", "offered"), [([], []), (["approve", "signal"], ["Send a signal", "Review"])]
)
def test_a_person_is_offered_only_what_their_verbs_allow(page, local, visit_local, verbs, offered):
    local.run(ASKS, "--no-wait")

    def with_verbs(route):
        route.fulfill(body=json.dumps({**route.fetch().json(), "verbs": verbs}))

    page.route("**/overview", with_verbs)
    visit_local()
    expect(page.get_by_text('need the verb "inspect"')).to_be_visible()
    expect(page.get_by_role("main").get_by_role("button")).to_have_text(offered)
    expect(page.get_by_role("alert")).to_have_count(0)
