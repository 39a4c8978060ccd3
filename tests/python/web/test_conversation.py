"""Messages and replies. These run in local mode, and are marked for the sake of Chromium."""

import json

import pytest
from playwright.sync_api import expect

from .desk import shell
from .fleet import BIG, MARKUP
from .parts import confirm, dialog, open_entry, open_tab, part, press, region

pytestmark = pytest.mark.cluster


def chat(*options):
    """Replies to each message with its number, until one says bye."""
    return shell(f"""
number=1 reply=Hello
while message=$(agentrun receive chat $number --reply "$reply" {" ".join(options)}); do
  printf '%s\\n' "$message" >message-$number
  case $message in *bye*) exit ;; esac
  reply="Got $number" number=$((number + 1))
done
""")


def turns(page):
    return region(page, "Conversation").get_by_role("listitem").locator("pre")


def write(page, text):
    box = page.get_by_role("textbox", name="Message")
    box.fill(text)
    return box


def test_a_conversation_goes_on_from_the_inbox_and_its_tab_and_follows_the_agent(page, local, visit_local):
    agent = local.start(chat())
    visit_local("/")
    card = page.get_by_role("article", name="message chat")
    expect(card).to_contain_text("Hello")
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing needs you")
    press(card, "Reply")
    expect(part(dialog(page), "The agent's last reply")).to_have_text("Hello")
    dialog(page).get_by_label("Your message").fill(MARKUP)
    confirm(page, "Send", "message sent")

    card.get_by_role("link", name="test").click()
    expect(turns(page)).to_have_text(["Hello", MARKUP, "Got 1"])
    expect(page.get_by_role("main").locator("img")).to_have_count(0)
    box = write(page, "A draft")
    local.decide("send", "from elsewhere")
    expect(turns(page)).to_have_text(["Hello", MARKUP, "Got 1", "from elsewhere", "Got 2"])
    expect(box).to_have_value("A draft")

    page.get_by_label("As JSON").check()
    press(page, "Send")
    expect(page.get_by_role("alert")).to_contain_text("The message is not JSON")
    write(page, f'{{"bye": {BIG}}}').press("Control+Enter")
    expect(turns(page).last).to_contain_text(BIG)
    assert agent.wait().code == 0
    values = [json.loads(*local.lines(f"message-{number}"))["value"] for number in (1, 2, 3)]
    assert values == [MARKUP, "from elsewhere", {"bye": int(BIG)}]
    expect(page.get_by_text("takes no more messages")).to_be_visible()
    expect(box).to_be_hidden()

    open_tab(page, "Timeline")
    expect(part(open_entry(page, "Message from"), "Value")).to_contain_text(BIG)


def test_a_message_is_sent_once_despite_impatience_and_lost_replies(page, local, visit_local):
    local.run(chat(), "--no-wait")
    visit_local("/runs/default/test?view=conversation")

    def lose(route):
        route.fetch()
        route.abort()

    page.route("**/decisions", lose)
    box = write(page, "Pay")
    for _ in range(3):
        box.press("Control+Enter")
    expect(page.get_by_text("It is not known whether this was applied")).to_be_visible()
    expect(page.get_by_role("button", name="Send", exact=True)).to_be_disabled()
    page.unroute("**/decisions")
    press(page, "Find out")
    expect(box).to_have_value("")

    # The same text, sent on purpose, is another message.
    write(page, "Pay")
    page.get_by_role("button", name="Send", exact=True).dblclick()
    expect(box).to_have_value("")
    expect(turns(page)).to_have_text(["Hello", "Pay", "Pay"])
    expect(page.get_by_role("listitem", name="Message 2")).to_contain_text("not taken yet")
    local.wait_for(messages=[{"key": "chat", "accepted": 2, "taken": 0}])


def test_each_queue_has_its_own_conversation_which_may_be_sensitive(page, local, visit_local):
    local.run(chat("--sensitive"), "--no-wait")
    local.decide("send", "--key", "notes", "measles")
    visit_local("/runs/default/test?view=conversation")
    expect(region(page, "Conversation")).to_contain_text("The conversation is hidden")
    assert "Hello" not in page.content()
    press(region(page, "Conversation"), "Reveal")
    expect(turns(page)).to_have_text(["Hello"])

    page.get_by_label("Queue").select_option("notes")
    write(page, "mumps").press("Control+Enter")
    expect(turns(page)).to_have_text(["measles", "mumps"])
    press(page, "Hide")
    expect(region(page, "Conversation")).to_contain_text("The conversation is hidden")
    assert "measles" not in page.content()
