"""The runs that the tests share. One that a test decides about belongs to that test alone."""

from support.runs import shell_run

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
LONG_SUBJECT = "Refund 42 EUR. " + "The parcel came late. " * 20 + "Also close the account."
BIG = str(2**53 + 1)
PARKED = 60
STORY_STEPS = 60

OUTAGE = """
agentrun step fetch -- true
[ "$AGENTRUN_ATTEMPT" != 1 ] || agentrun fail unavailable "the model answered 503 to r-$AGENTRUN_RUN_ID"
"""

STORY = f"""
if [ "$AGENTRUN_ATTEMPT" = 1 ]; then
  agentrun step plan --usage tokens=300 -- true
  echo '{{"stage": "planned", "owner": "nobody"}}' | agentrun checkpoint planned
  for i in $(seq {STORY_STEPS}); do agentrun step read/$i -- true; done
  echo '{{"stage": "drafted", "owner": "nobody"}}' | agentrun checkpoint drafted
  agentrun step polish -- true
  echo the disk is full
  exit 3
fi
agentrun step proofread --usage tokens=500 -- true
agentrun approval publish --subject "Publish the report"
"""

HOSTILE = f"""
agentrun step '{MARKUP}' -- true
echo '{{"note": "{MARKUP}"}}' | agentrun checkpoint '{MARKUP}\u202e\u200d\u3164\ufe0f'
echo '{MARKUP}'
agentrun fail transient '{MARKUP}'
"""

UNDO = """
[ "$AGENTRUN_ATTEMPT" = 1 ] || { agentrun complete "$(agentrun state)"; exit; }
echo '{"paid": false}' | agentrun checkpoint quoted
agentrun step pay/17 --effect once -- true
echo '{"paid": true}' | agentrun checkpoint paid
agentrun signal never
"""

SECRET = """
echo '{"diagnosis": "measles"}' | agentrun checkpoint seen
agentrun approval share --sensitive --subject "Share the file of patient 7" || {
  [ $? = 1 ] && agentrun fail final rejected
}
"""

IN_DOUBT = """
result=$(agentrun step mail/17 --effect once -- false) || { agentrun complete; exit; }
agentrun complete "{\\"result\\": \\"$result\\"}"
"""

SPENDS = """
agentrun step think --usage tokens=150 -- true
agentrun step write -- true
"""

BYGONE = """
agentrun step recall --usage tokens=40 -- echo long ago
agentrun complete '{"all": "over"}'
"""


def completes_with(wait):
    return f'answer=$(agentrun {wait}); agentrun complete "$answer"'


def labelled(run, **labels):
    return {**run, "metadata": {**run["metadata"], "labels": labels}}


def parked(name, **labels):
    """A run that needs no pod and no journal."""
    return labelled(shell_run(name, suspend=True, storeRef={"name": "absent"}), **labels)


def runs():
    """Each with the phase in which it comes to rest."""
    for number in (1, 2, 3):
        yield "Escalated", shell_run(f"report-{number}", OUTAGE, budget={"deferrals": 0})
    yield "Escalated", shell_run("hostile", HOSTILE, budget={"failures": 0})
    yield "Escalated", shell_run("mail", IN_DOUBT)
    yield "Escalated", shell_run("spender", SPENDS, budget={"usage": {"tokens": 100}})
    yield "Succeeded", labelled(shell_run("bygone", BYGONE), era="old")
    for name in ("homeless", "doomed"):
        yield "Pending", shell_run(name, storeRef={"name": "absent"}, runId=f"order-{name[::-1]}")
    budget = {"failures": 4, "activeTime": "1h30m", "usage": {"tokens": 1000}}
    story = shell_run("story", STORY, budget=budget, backoff={"initial": "10ms"})
    yield "Waiting", labelled(story, desk="news")
    yield "Waiting", shell_run("undo", UNDO)
    yield "Waiting", shell_run("secret", SECRET)
    yield "Waiting", shell_run("hook", completes_with("signal build"))
    yield "Waiting", shell_run("spare", completes_with("signal never"))
    yield (
        "Waiting",
        shell_run("cheque", completes_with(f"approval cheque --subject '{LONG_SUBJECT}' || [ $? = 1 ]")),
    )
    details = f"{MARKUP} to account \u202e4321"
    refund = completes_with(f"approval refund/17 --subject '{LONG_SUBJECT}' --details '{details}'")
    yield "Waiting", shell_run("refund", refund)
    for number in range(PARKED):
        yield "Suspended", parked(f"parked-{number}", team="red" if number % 3 else "blue")
