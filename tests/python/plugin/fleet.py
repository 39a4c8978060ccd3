"""The runs that the tests share. One that a test decides about belongs to that test alone."""

from local.reading import HOSTILE, HOSTILE_JSON
from support.runs import shell_run

LONG_SUBJECT = "Publish the report. " + "It is long. " * 40 + "Also delete the drafts."
AT_ONCE = {"initial": "10ms"}

# It has a pack, which takes 16 slots, and a blob, which takes 512 KiB that do not compress.
STORY = f"""
if [ "$AGENTRUN_ATTEMPT" = 1 ]; then
  agentrun step plan --usage tokens=300 -- true
  echo '{{"stage": "planned", "id": 12345678901234567890123}}' | agentrun checkpoint planned
  agentrun step pay/17 --effect once -- true
  agentrun step scan -- head -c 700000 /dev/urandom >/dev/null
  for i in $(seq 30); do agentrun step read/$i -- true; done
  echo '{{"stage": "drafted", "id": 12345678901234567890123}}' | agentrun checkpoint drafted
  echo writing; echo the disk is full
  exit 3
fi
agentrun step proofread --usage tokens=500 -- true
agentrun approval publish --subject "{LONG_SUBJECT}" --details "$(printf 'to all {HOSTILE}')"
"""

BROKEN = f"""
printf '%s' '{{"note": "{HOSTILE_JSON}"}}' | agentrun checkpoint "$(printf 'saved\\342\\200\\256')"
printf 'printed {HOSTILE}\\n'
agentrun fail transient "$(printf 'said {HOSTILE}')"
"""

SECRET = """
echo '{"diagnosis": "measles"}' | agentrun checkpoint seen
agentrun step look --sensitive -- false || true
agentrun approval share --sensitive --subject "Share the measles file" --details "measles again"
"""

# Each piece of work leaves a line in the file `did`, by which a replay shows what it ran.
ORDER = """
cd "${FOLDER:-/tmp}"
work() { name=$1; shift; agentrun step "$name" "$@" -- sh -c "echo $name >>did; echo $name-$(uname -n)"; }
if [ -z "$(agentrun state)" ]; then
  quote=$(work quote --input "${QUOTE:-1}")
  echo "{\\"quote\\": \\"$quote\\"}" | agentrun checkpoint quoted
fi
receipt=$(work "${PAY:-pay}" --effect once --input "${AMOUNT:-42}")
agentrun complete "{\\"receipt\\": \\"$receipt\\"}"
"""

KEEPS_VALUES = """
note=$(agentrun value get note) || { note=first; echo kept | agentrun value put note; }
echo {} | agentrun checkpoint noted
agentrun complete "{\\"note\\": \\"$note\\"}"
"""

EDITS = """
cd "$AGENTRUN_WORKSPACE"
echo one >note; echo 1 | agentrun checkpoint first
echo two >>note; echo 2 | agentrun checkpoint second
agentrun step pay --effect once --input '{"wei":12345678901234567890123}' -- \\
  sh -c 'echo $AGENTRUN_IDEMPOTENCY_KEY'
agentrun publish paid 9007199254740993
echo last >result
"""

OUTAGE = '[ "$AGENTRUN_ATTEMPT" != 1 ] || agentrun fail unavailable "the model answered 503"'

ASKS = """
a=$(agentrun approval pay --subject "Pay 42 EUR") || true
b=$(agentrun approval wipe --subject "Wipe the disk") || true
c=$(agentrun signal build)
d=$(agentrun signal early)
agentrun complete "{\\"pay\\": $a, \\"wipe\\": $b, \\"build\\": $c, \\"early\\": $d}"
"""

UNDO = """
[ "$AGENTRUN_ATTEMPT" = 1 ] || { agentrun complete "$(agentrun state)"; exit; }
agentrun step book --effect once -- true
echo '{"paid": false}' | agentrun checkpoint quoted
agentrun step declined --effect once --not-applied-code 1 -- false || true
agentrun step pay --effect once --input 1 -- true
echo '{"paid": true}' | agentrun checkpoint paid
agentrun step pay --effect once --input 2 -- true
"""

IN_DOUBT = """
result=$(agentrun step mail/17 --effect once -- false) || { agentrun complete; exit; }
agentrun complete "{\\"result\\": \\"$result\\"}"
"""


def run(name, script="agentrun complete", labels=None, **spec):
    # The tests count attempts, and on a busy machine a short Lease would add some.
    made = shell_run(name, script, leaseDuration="90s", **spec)
    return {**made, "metadata": {"name": name, "labels": labels or {}}}


def runs():
    """Each with the phase in which it comes to rest."""
    docs, nightly = {"team": "docs"}, {"batch": "nightly"}
    sealed = {"name": "sealed"}
    yield "Waiting", run("story", STORY, docs, backoff=AT_ONCE, budget={"usage": {"tokens": 1000}})
    yield "Escalated", run("broken", BROKEN, docs | nightly, budget={"failures": 0})
    yield "Succeeded", run("order", ORDER, docs, storeRef=sealed)
    yield "Succeeded", run("values", KEEPS_VALUES, storeRef={"name": "relayed"})
    yield "Succeeded", run("edits", EDITS, storeRef=sealed, workspace={"path": "/repo"})
    yield "Waiting", run("secret", SECRET)
    for name, labels in {"outage-1": nightly, "outage-2": nightly, "outage-3": {}}.items():
        yield "Escalated", run(name, OUTAGE, labels, budget={"deferrals": 0})
    yield "Escalated", run("mail", IN_DOUBT, {"team": "mail"})
    yield "Escalated", run("undo", UNDO)
    yield "Waiting", run("asks", ASKS)
    yield "Waiting", run("cheque", 'answer=$(agentrun approval cheque); agentrun complete "$answer"')
    for number in range(4):
        yield "Suspended", run(f"parked-{number}", labels={"parked": str(number < 3).lower()}, suspend=True)
