"""Local runs on Azurite, and on the stand-in for Google Cloud Storage."""

from urllib.request import Request, urlopen

import pytest
from local.agents import HANG, agentrun, expect, hanging, in_attempt, sh, step
from local.reading import data, read

from .azure import new_key
from .running import AGENT, new_prefix, refusal, store_flag
from .serving import Reply, in_front_of, xml_error

# More slots than a page of the stand-in's listing holds, a pack of them, and a blob.
STEPS = [f"read-{number}" for number in range(22)]
STORY = sh(
    "".join(map(step, STEPS))
    + 'agentrun step edit -- sh -c "echo edited >>$AGENTRUN_WORKSPACE/notes"\n'
    + "agentrun step scan -- head -c 700000 /dev/urandom | cksum >>scans\n"
    + step("pay", "--effect once")
    + """echo '{"paid": true}' | agentrun checkpoint paid\n"""
    + in_attempt(1, f'echo unsaved >>"$AGENTRUN_WORKSPACE/notes"; {HANG}')
    + 'echo finishing; agentrun complete "\\"$(cat "$AGENTRUN_WORKSPACE/notes")\\""'
)
NOT_FOUND = Reply(404, b"<html>No route to this service</html>")


def through(front, server, folder):
    return {name: value.replace(server.url, front.url) for name, value in server.variables(folder).items()}


def test_a_killed_run_resumes_with_its_files_repeats_no_step_and_can_be_read(local, server):
    local.env |= server.variables(local.directory)
    prefix, seed = new_prefix(), local.directory / "seed"
    seed.mkdir()
    flags = (*store_flag(server, prefix), "--workspace", seed)
    hanging(local, STORY, *flags).kill()
    assert local.run(STORY, *flags).outputs == "edited"

    assert local.lines("ran") == [*STEPS, "pay"]
    first, second = local.lines("scans")
    assert first == second
    assert not (local.directory / ".agentrun/store").exists()
    parts = {part for name in server.contents(f"{prefix}/default/test/") for part in name.split("/")}
    assert {"slots", "packs", "blobs"} <= parts
    assert [name for name in server.contents(prefix) if "_probe/" in name] == []

    history = data(local, "history")["entries"]
    assert [it["key"] for it in history if it["kind"] == "step"] == [*STEPS, "edit", "scan"]
    assert '"paid": true' in read(local, "state").stdout
    assert "effectApplied" in read(local, "show", "pay").stdout
    assert "finishing" in read(local, "logs").stdout
    assert "notes" in read(local, "files").stdout
    assert '"phase":"Succeeded"' in read(local, "events").stdout


def test_a_wrong_account_key_is_named_and_not_printed(local, azure):
    wrong = new_key()
    said = refusal(local, azure, azure.variables(local.directory, wrong), "the credentials may not", "403")
    assert wrong not in said
    refusal(local, azure, azure.variables(local.directory, "not base64!"), "AZURE_STORAGE_KEY")


def test_a_missing_bucket_is_named(local, server):
    variables = server.variables(local.directory)
    refusal(local, server, variables, "rusn", "does not exist", bucket="rusn")


def test_a_server_that_only_says_404_is_no_empty_store(local, server, host):
    with in_front_of(server.url, host) as front:
        front.rule = lambda request: NOT_FOUND
        said = refusal(local, server, through(front, server, local.directory), "404")
    assert "does not exist" not in said


@pytest.mark.parametrize("hidden", ["the listing", "the objects"])
def test_a_proxys_404_does_not_make_a_journal_absent(local, server, host, hidden):
    def hide(request):
        is_listing = "prefix" in request.query
        return NOT_FOUND if request.method == "GET" and is_listing == (hidden == "the listing") else None

    with in_front_of(server.url, host) as front:
        local.env |= through(front, server, local.directory)
        expect(local.run(AGENT, *store_flag(server, new_prefix())), 0)
        front.rule = hide
        expect(agentrun(local, "history"), 1, "404")


def test_googles_412_for_a_federated_identity_is_not_taken_for_a_key_that_exists(local, google, host):
    said = "The operation requires that Uniform Bucket Level Access be enabled."
    with in_front_of(google.url, host) as front:
        front.rule = lambda request: request.method == "PUT" and xml_error(412, "PreconditionFailed", said)
        refusal(local, google, through(front, google, local.directory), "may not", said)


def test_a_listing_has_a_limit(local, server, host):
    with in_front_of(server.url, host) as front:
        front.rule = lambda request: "prefix" in request.query and Reply(200, b" " * (17 << 20))
        refusal(local, server, through(front, server, local.directory), "limit")


@pytest.mark.parametrize(
    "url", ["gs:/runs/a", "gs://runs/a//b", "gs://runs/../b", "az://runs/v1.", "az://runs/a\\b"]
)
def test_an_address_that_would_mean_something_else_is_refused(local, url):
    expect(local.run(AGENT, "--store", url), 1, "--store")
    assert local.lines("ran") == []


def test_a_journal_on_azure_is_removed_although_its_blobs_have_snapshots(local, azure):
    local.env |= azure.variables(local.directory)
    prefix = new_prefix()
    expect(local.run(AGENT, *store_flag(azure, prefix), "--input", "1"), 0)
    before = {name for name in azure.contents(f"{prefix}/default/test/") if "/slots/" not in name}
    own = {name for name in before if not name.endswith("/summary")}
    assert own
    for name in before:
        url = f"{azure.url}/runs/{name}?comp=snapshot&{azure.sas()}"
        urlopen(Request(url, method="PUT", data=b""), timeout=10).close()

    expect(local.run(AGENT, *store_flag(azure, prefix), "--fresh"), 0)
    assert own.isdisjoint(azure.contents(f"{prefix}/default/test/"))
