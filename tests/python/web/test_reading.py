"""All that a run records can be read. These run in local mode, and are marked for the sake of Chromium."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from gateway.run import GatewayRun
from gateway.world import Say, running_world
from playwright.sync_api import expect

from .desk import NO_RETRY, shell, until_there_is
from .fleet import BIG, MARKUP
from .parts import (
    downloaded,
    entries,
    open_entry,
    open_tab,
    part,
    press,
    region,
    state,
    unfold,
)

pytestmark = pytest.mark.cluster

WORKSPACE = ("--set", "workspace.path=/workspace")
CHATS = """
import json, os, urllib.request

def chat(messages):
    body = json.dumps({"model": "m", "messages": messages}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    call = urllib.request.Request(url, body, {"content-type": "application/json"})
    return json.load(urllib.request.urlopen(call))["choices"][0]["message"]
"""


@pytest.fixture
def local(tmp_path):
    """A local run that has the scripted provider behind its gateway."""
    with running_world() as world, GatewayRun(tmp_path, world) as run:
        run.gateway = {}
        yield run


def test_an_entry_shows_its_input_result_key_and_the_whole_of_a_past_decision(page, local, visit_local):
    agent = shell(f"""
agentrun step pay --effect once --input '{{"wei": {BIG}}}' -- \\
  sh -c 'echo $AGENTRUN_IDEMPOTENCY_KEY >key; printf paid'
agentrun step flaky -- sh -c 'exit 7' || true
agentrun approval go --subject '{{"to":"Ann","wei":{BIG}}}' --details "$(seq 200)"
""")
    local.run(agent, "--no-wait")
    local.decide("approve", "go", "--value", f"[{BIG}]", "--comment", "fine by me")
    visit_local()

    entry = open_entry(page, "Effect applied")
    expect(part(entry, "Input")).to_contain_text(BIG)
    expect(part(entry, "Result")).to_have_text("paid")
    expect(entry).to_contain_text(f"Idempotency key{local.lines('key')[0]}")
    expect(entry).to_contain_text(re.compile(r"Duration[\d.]+ m?s"))
    expect(entry).to_contain_text(f"Pod{local.status()['podName']}")
    assert downloaded(page, "Download Result") == b'"paid"'

    entry = open_entry(page, "Approve by")
    expect(part(entry, "Value")).to_contain_text(BIG)
    expect(part(entry, "Comment")).to_have_text("fine by me")
    expect(part(entry, "Details")).to_contain_text("199\n200")
    assert part(entry, "Subject").inner_text() == f'{{\n  "to": "Ann",\n  "wei": {BIG}\n}}'


def test_numbers_stay_as_written_in_input_outputs_state_and_events(page, local, visit_local):
    agent = shell(f"""
agentrun input | agentrun checkpoint kept
agentrun publish paid '{{"wei": {BIG}}}'
agentrun complete "$(agentrun input)"
""")
    assert local.run(agent, "--input", f'{{"wei": {BIG}}}').code == 0
    visit_local()
    for place in (state(page), unfold(page, "Input"), unfold(page, "Outputs")):
        expect(place).to_contain_text(BIG)
    expect(open_tab(page, "Events")).to_contain_text(BIG)


def test_a_failed_attempt_shows_its_whole_message_and_each_attempt_its_log(page, local, visit_local):
    message = "the provider said " + "no and " * 40 + "never"
    agent = shell(f"seq -f \"line %g of attempt $AGENTRUN_ATTEMPT\" 300; agentrun fail transient '{message}'")
    local.run(agent, "--set", "budget.failures=1")
    visit_local()

    entry = open_entry(page, "Attempt 1 ended")
    expect(part(entry, "Message")).to_contain_text(message)
    part(entry, "Message").scroll_into_view_if_needed()
    expect(part(entry, "Message")).to_be_in_viewport(ratio=0.99)
    assert part(entry, "Message").evaluate("box => box.scrollHeight <= box.clientHeight")

    press(entry, "Whole log")
    log = region(page, "Logs")
    expect(log.locator("pre")).to_contain_text(
        re.compile("^line 1 of attempt 1\n.*line 300 of attempt 1", re.S)
    )
    log.get_by_label("Attempt").select_option("2")
    expect(log.locator("pre")).to_contain_text("line 1 of attempt 2")
    page.reload()
    assert downloaded(page, "Download the log").startswith(b"line 1 of attempt 2\n")


def test_the_workspace_is_listed_read_compared_and_downloaded_at_any_checkpoint(page, local, visit_local):
    agent = shell(r"""
cd "$AGENTRUN_WORKSPACE"; mkdir notes
echo draft >notes/plan.txt; printf '\377\000\376' >blob; echo 1 | agentrun checkpoint one
echo final >notes/plan.txt; rm blob; echo 2 | agentrun checkpoint two
""")
    assert local.run(agent, *WORKSPACE).code == 0
    visit_local()
    tab = open_tab(page, "Files")
    files, viewer = tab.get_by_role("option"), region(page, "File")
    expect(files).to_contain_text(["notes/", "notes/plan.txt"])
    files.last.click()
    expect(viewer.locator("pre")).to_have_text("final")

    tab.get_by_label("At checkpoint").fill("1")
    expect(viewer.locator("pre")).to_have_text("draft")
    files.filter(has_text="blob").click()
    expect(viewer).to_contain_text("This file is not text")
    assert downloaded(page, "Download the file") == b"\xff\x00\xfe"

    tab.get_by_label("At checkpoint").fill("2")
    press(tab, "Changes")
    expect(files).to_have_text([re.compile("^blobremoved"), re.compile("^notes/plan.txtchanged")])
    files.last.click()
    expect(viewer.get_by_role("deletion")).to_have_text("-draft")
    expect(viewer.get_by_role("insertion")).to_have_text("+final")

    tab.get_by_label("At checkpoint").fill("9")
    expect(tab).to_contain_text("there is no checkpoint 9")


def test_the_transcript_grows_as_a_conversation_with_its_cost(page, local, visit_local):
    local.use_provider(prices={"m": {"input": 1000, "output": 1000}})
    local.world.script = lambda moves: Say(f"Answer after {len(moves)}.")
    agent = (
        CHATS
        + """
import time
messages = [{"role": "user", "content": "Where is my parcel?"}]
messages += [chat(messages), {"role": "user", "content": "And now?"}]
while not os.path.exists("go"):
    time.sleep(0.05)
chat(messages)
"""
    )
    started = local.launch(local.script(agent))
    started.wait_until(lambda: local.world.answered)
    visit_local()
    tab = open_tab(page, "Transcript")
    expect(tab.locator("pre")).to_have_text(["Where is my parcel?", "Answer after 1."])

    (local.directory / "go").touch()
    expect(tab.locator("pre")).to_have_text(
        ["Where is my parcel?", "Answer after 1.", "And now?", "Answer after 3."]
    )
    assert started.wait().code == 0
    expect(tab).to_contain_text(re.compile(rf"2 calls · .* · \${local.usage()['costUsd']}"))
    expect(tab.get_by_role("listitem").first).to_contain_text(
        re.compile(r"\d+ tokens in, \d+ out · \$0\.\d+")
    )


def test_events_arrive_once_across_a_reconnect_with_tokens_joined_and_attempts_marked(
    page, local, visit_local
):
    agent = shell(f"""
say() {{ agentrun publish token "{{\\"call\\": \\"$1\\", \\"text\\": \\"$2\\"}}"; }}
[ "$AGENTRUN_ATTEMPT" = 1 ] || {{ agentrun publish done; exit; }}
say a Hel; say b Wrong; say a lo
{until_there_is("go")}
agentrun publish discard '{{"call": "b"}}'; say a ' world'
exit 1
""")
    started = local.start(agent)
    local.wait_for(phase="Running")
    visit_local()
    tab = open_tab(page, "Events")
    expect(tab.locator("pre")).to_have_text(["Hello", "Wrong"])

    with page.expect_request("**/events") as again:
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    assert again.value.headers["last-event-id"]
    (local.directory / "go").touch()
    expected = [
        "Attempt 1 started",
        "Hello world",
        "Attempt 2 started",
        "done",
        "The run has ended: Succeeded",
    ]
    expect(tab.get_by_role("listitem")).to_have_text([re.compile(text) for text in expected])
    assert started.wait().code == 0


def test_a_long_run_opens_at_its_end_and_then_fetches_only_what_is_new(page, local, visit_local):
    steps = 600
    agent = f"""
        import os, time
        import agentrun_client as agentrun

        @agentrun.step("read/{{number}}")
        def read(number):
            return number

        def main():
            for number in range({steps}):
                read(number)
            open("read", "w").close()
            while not os.path.exists("go"):
                time.sleep(0.05)
            read("last")

        agentrun.run(main)
    """
    started = local.start(agent)
    started.wait_until((local.directory / "read").exists)
    with page.expect_response("**/history?tail=*") as first:
        visit_local()
    assert len(first.value.json()["entries"]) < steps
    expect(entries(page).last).to_contain_text(f"read/{steps - 1}")
    page.get_by_label("Find in the timeline").fill("read/0")
    expect(part(open_entry(page, "read/0"), "Result")).to_have_text("0")
    page.get_by_label("Find in the timeline").fill("read/last")

    def has_news(response):
        return "/history?" in response.url and response.json()["entries"]

    with page.expect_response(has_news) as news, page.expect_response("**/api/runs?cursor=*") as listing:
        (local.directory / "go").touch()
    expect(entries(page)).to_contain_text(["read/last"])
    assert news.value.json()["from"] == int(parse_qs(urlsplit(news.value.url).query)["after"][0]) > steps
    assert not listing.value.json()["full"]


def everywhere(text, flag=""):
    """An agent that puts `text` into all that a run records."""
    return shell(f"""
agentrun step '{text if not flag else "secret"}' {flag} --input '"{text}"' -- echo '{text}'
echo '{text}' >"$AGENTRUN_WORKSPACE"/'{text.replace("/", "")}'
echo '"{text}"' | agentrun checkpoint saved
agentrun publish token '{{"call": "a", "text": "{text}"}}'
agentrun publish note '"{text}"'
python3 chat.py '{text}'
agentrun approval go {flag} --subject '{text}'
agentrun complete '"{text}"'
""")


def places(page):
    """Opens each view of a run that `everywhere` has made, and gives what shows the agent's text there."""
    yield state(page)
    yield unfold(page, "Outputs")
    yield open_entry(page, "Step")
    yield open_entry(page, "Approve by")
    for name in ("Transcript", "Logs", "Events", "Files"):
        yield open_tab(page, name)


def record_everywhere(local, text, flag=""):
    local.script(CHATS + 'import sys\nchat([{"role": "user", "content": sys.argv[1]}])', "chat.py")
    local.world.script = lambda _: Say(text)
    local.go(everywhere(text, flag), *WORKSPACE, *NO_RETRY)
    local.decide("approve", "go", "--value", f'"{text}"')
    assert local.go(everywhere(text, flag), *WORKSPACE, *NO_RETRY).code == 0


def test_markup_from_an_agent_stays_text_in_every_view_of_a_run(page, local, visit_local):
    record_everywhere(local, MARKUP)
    visit_local()

    def expect_only_text(place):
        expect(place).to_contain_text(MARKUP.partition("/")[0])
        expect(page.get_by_role("main").locator("img, b:text-is('bold')")).to_have_count(0)

    for place in places(page):
        expect_only_text(place)
    page.get_by_role("option").click()
    expect_only_text(region(page, "File").locator("pre"))
    press(page, "Changes")
    expect_only_text(region(page, "File").get_by_role("insertion"))


def test_every_view_of_a_sensitive_run_is_hidden_until_reveal(page, local, visit_local):
    record_everywhere(local, "measles", "--sensitive")
    visit_local()
    for place in places(page):
        expect(place).to_contain_text("sensitive")
        assert "measles" not in page.content()

    page.get_by_role("button", name="Reveal").first.click()
    open_tab(page, "Timeline")
    unfold(page, "Outputs")
    for place in places(page):
        expect(place).to_contain_text("measles")

    press(page, "Hide")
    expect(page.get_by_role("tabpanel")).to_contain_text("The workspace is hidden")
    assert "measles" not in page.content()
