import subprocess

import pytest
from playwright.sync_api import expect

from . import viewer
from .parts import expect_phase, open_entry, open_tab, part, press, unfold

pytestmark = pytest.mark.cluster


def test_a_run_is_read_after_its_object_has_gone_until_it_is_pruned(page, visit, ns):
    ns.kubectl("delete", "agentrun", "bygone")
    visit("/past?label=era%3Dold")
    rows = page.get_by_role("rowgroup").get_by_role("row")
    expect(rows).to_have_count(1)
    expect(page.locator(".total")).to_contain_text("40 tokens")

    rows.get_by_role("link", name="bygone").click()
    expect_phase(page, "Succeeded")
    expect(part(open_entry(page, "Step"), "Result")).to_have_text("long ago")
    expect(unfold(page, "Outputs")).to_contain_text("over")
    expect(open_tab(page, "Logs")).to_contain_text("long ago")
    expect(page.locator(".run-heading").get_by_role("button")).to_have_text(["Fork"])

    page.go_back()
    prune = ["prune", "--namespace", ns.name, "--selector", "era=old", "--older-than", "1s"]
    subprocess.run([viewer.plugin(), *prune], check=True, timeout=viewer.PATIENCE_SECONDS)
    press(page, "Refresh")
    expect(rows).to_contain_text(["pruned"])
    expect(rows.get_by_role("link")).to_have_count(0)
