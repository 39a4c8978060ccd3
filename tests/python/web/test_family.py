"""Children and forks. These run in local mode, and are marked for the sake of Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.local import Local

from .desk import NO_RETRY, shell, until_there_is
from .fleet import BIG, MARKUP
from .parts import (
    confirm,
    dialog,
    entries,
    expect_refusal,
    open_entry,
    open_tab,
    part,
    press,
    region,
    state,
)

pytestmark = pytest.mark.cluster

FANS_OUT = shell(f"""
case $(agentrun input) in
  '"leaf"') agentrun step work --usage tokens=10 -- true ;;
  '"branch"')
    agentrun step work --usage tokens=200 -- true
    agentrun spawn below --input '"leaf"'
    agentrun join below ;;
  '"broken"') [ -e mended ] || agentrun fail permanent 'no licence' ;;
  *)
    agentrun step plan --usage tokens=3000 -- true
    for i in $(seq 10); do agentrun spawn leaf/$i --input '"leaf"'; done
    agentrun spawn branch --input '"branch"'
    agentrun spawn '{MARKUP}' --input '"broken"'
    agentrun join $(seq -f leaf/%g 10) branch '{MARKUP}' ;;
esac
""")

PAYS = shell("""
echo '{"quoted": true}' | agentrun checkpoint quoted
for what in pay/17 mail/17; do
  agentrun step $what --effect once -- sh -c "echo $what"' $AGENTRUN_IDEMPOTENCY_KEY >>effects'
done
agentrun step "think/$AGENTRUN_RUN_ID" --usage tokens=$TOKENS -- true
echo '{"paid": true}' | agentrun checkpoint paid
agentrun complete "{\\"given\\": $(agentrun input)}"
""")


def expect_to_fit_a_narrow_window(page):
    usual = page.viewport_size
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.locator("main").evaluate("main => main.scrollWidth <= main.clientWidth")
    page.set_viewport_size(usual)


def test_a_tree_shows_its_cost_and_its_escalated_child_and_takes_one_row_of_the_list(
    page, local, visit_local
):
    options = ("--set", "children.maxDepth=2", "--no-wait", *NO_RETRY)
    local.run(FANS_OUT, *options)
    visit_local("/runs")
    rows = page.get_by_role("rowgroup").get_by_role("row")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("12 children, 1 escalated")
    press(page, "With children 13")
    expect(rows.filter(has_text="child of test").first).to_be_visible()
    press(page, "With children 13")
    page.get_by_role("searchbox").fill("no licence")
    expect(rows).to_contain_text(["child of test"])

    page.get_by_role("link", name=re.compile("^Inbox")).click()
    expect(page.get_by_role("article")).to_contain_text(["child of test", "Stuck on ChildEscalated"])
    expect(page.locator(".tile")).to_have_text(["1 Waiting"])
    page.get_by_role("link", name="test", exact=True).click()

    tree = region(page, "Children")
    expect(tree).to_contain_text("In all: 3,310 tokens")
    expect(region(page, "Budgets")).to_contain_text("tokens3,310")
    lines = tree.locator("tbody tr")
    expect(lines.first.get_by_role("cell")).to_contain_text(["This run", "Waiting", "3,000", "3,310"])
    # It was spawned last.
    expect(lines.nth(1).get_by_role("cell")).to_contain_text([MARKUP, "Escalated"])
    press(tree, "Show 4 more")
    expect(lines.nth(12).get_by_role("cell")).to_contain_text(["branch", "Succeeded", "200", "210"])
    expect(lines.nth(13).get_by_role("cell")).to_contain_text(["below", "Succeeded", "10 tokens"])
    expect(page.get_by_role("main").locator("img")).to_have_count(0)
    expect(part(open_entry(page, "Child spawned"), "Input")).to_have_text("broken")
    expect_to_fit_a_narrow_window(page)

    tree.get_by_role("alert").get_by_role("link").click()
    expect(region(page, "Related runs")).to_contain_text(f"test, as {MARKUP}")
    press(page, "Retry")
    confirm(page, "Retry", "retried")
    region(page, "Related runs").get_by_role("link", name="test").click()
    expect(tree).to_contain_text("11 succeeded, 1 unfinished")
    (local.directory / "mended").touch()
    assert local.run(FANS_OUT, *options).code == 0
    expect(lines.first).to_contain_text("Succeeded")
    expect(tree).to_contain_text("12 spawned, 12 succeeded")
    expect(tree.get_by_role("alert")).to_have_count(0)


def test_a_fork_repeats_only_the_ticked_effect_and_stands_beside_its_source(page, local, visit_local):
    assert local.run(PAYS, "--input", "1", env={"TOKENS": "70"}).outputs == {"given": 1}
    visit_local()
    state(page).get_by_label("Checkpoint", exact=True).fill("1")
    expect(page.get_by_role("navigation", name="Pages").get_by_role("link")).to_have_text(["Inbox", "Runs1"])
    press(page, "Fork from here")
    form = dialog(page)
    expect(form.get_by_role("listitem")).to_contain_text(["pay/17", "mail/17"])
    expect(form.get_by_label("Image")).to_have_count(0)

    form.get_by_label("Input").fill("{")
    press(form, "Fork")
    expect_refusal(page, "The input is not JSON")
    given = f'{{"note": "{MARKUP}"}}'
    form.get_by_label("Input").fill(given)
    form.get_by_label("Name").fill("test")
    press(form, "Fork")
    expect_refusal(page, "another runId than its source")
    form.get_by_label("Name").fill("second")
    form.get_by_label("Also repeat").fill("refund/*")
    press(form, "Fork")
    expect_refusal(page, "is no effect since checkpoint 1")
    form.get_by_label("Also repeat").fill("*")
    expect(form).to_contain_text("2 effects will happen again")
    form.get_by_label("Also repeat").fill("")
    form.get_by_label("Repeat mail/17").check()
    expect(form).to_contain_text("1 effect will happen again")
    confirm(page, "Fork", "forked as second")

    expect(page.get_by_role("tabpanel")).to_contain_text("They part at checkpoint 1, quoted")
    expect(page.get_by_text("agentrun local --run-id second")).to_be_visible()
    with Local(local.directory, "second") as second:
        assert second.run(PAYS, env={"TOKENS": "5"}).outputs == {"given": json.loads(given)}
    made = [line.split() for line in local.lines("effects")]
    assert [what for what, _ in made] == ["pay/17", "mail/17", "mail/17"]
    assert len({key for _, key in made}) == 3

    source, fork = region(page, "Source"), region(page, "Fork")
    expect(part(source, "Outputs")).to_contain_text('"given": 1')
    expect(part(fork, "Outputs")).to_contain_text(MARKUP)
    expect(source.get_by_role("definition").filter(has_text="tokens")).to_have_text("70 tokens")
    expect(fork.get_by_role("definition").filter(has_text="tokens")).to_have_text("5 tokens")
    for side, applied in (source, ["pay/17", "mail/17"]), (fork, ["mail/17"]):
        since = side.get_by_role("listitem")
        expect(since.filter(has_text="Effect applied").locator(".clip span")).to_have_text(applied)
    expect(source.get_by_role("listitem").filter(has_text="Checkpoint")).to_contain_text(["Checkpoint 2"])
    expect_to_fit_a_narrow_window(page)

    attempts = page.get_by_role("list", name="Attempts").get_by_role("listitem")
    expect(attempts).to_have_count(2)
    expect(attempts.filter(has_text="in the source")).to_contain_text(["Attempt 1"])
    open_tab(page, "Timeline")
    expect(entries(page).filter(has_text="Forked at checkpoint 1")).to_contain_text("from test")
    region(page, "Related runs").get_by_role("link", name="test").click()
    expect(region(page, "Related runs").get_by_role("link")).to_have_text(["second"])


def test_a_running_source_is_forked_only_if_the_person_says_so(page, local, visit_local):
    agent = shell(f"echo {BIG} | agentrun checkpoint one; touch saved; {until_there_is('never')}")
    local.start(agent).wait_until((local.directory / "saved").exists)
    visit_local()
    press(page, "Fork from here")
    expect(dialog(page)).to_contain_text("This crosses no effect")
    expect(dialog(page).get_by_role("button", name="Fork")).to_be_disabled()
    dialog(page).get_by_label("Checkpoint").fill("9")
    expect_refusal(page, "checkpoint 9 was never written")
    dialog(page).get_by_label("Checkpoint").fill("1")
    dialog(page).get_by_label("although its agent is running").check()
    confirm(page, "Fork", "forked as test-fork-")
    open_tab(page, "Timeline")
    expect(state(page).locator("pre")).to_have_text(BIG)
