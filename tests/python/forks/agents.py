"""Shell agents that pay. A payment's receipt is the id of the run that has made it."""

from collections import namedtuple

Payment = namedtuple("Payment", "run what key")
PAYMENT = "$AGENTRUN_RUN_ID/$0/$AGENTRUN_IDEMPOTENCY_KEY"


def paying(script, ledger):
    """`ledger` is shell text that notes {} outside the run."""
    return f"""
pay() {{ agentrun step "pay/$1" --effect "${{2:-once}}" -- \\
  sh -ec '{ledger.format(PAYMENT)}; echo $AGENTRUN_RUN_ID; exit ${{BANK_FAILS:-0}}' "$1"; }}
stage=$(agentrun state)
before() {{ [ "${{stage:-0}}" -lt "$1" ]; }}
reach() {{ if before "$1"; then echo "$1" | agentrun checkpoint "$2"; fi; }}
{script}"""


def payments(lines):
    return [Payment(*line.split("/", 2)) for line in lines]


# The quote is no effect. The shipping is paid by a child.
ORDER = """
if [ "$(agentrun input)" = '"ship"' ]; then
  paid=$(pay shipping)
  agentrun complete "\\"$paid\\""; exit
fi
deposit=$(pay deposit)
reach 1 deposited
quote=$(agentrun step quote --usage tokens=5 -- sh -c 'echo $AGENTRUN_RUN_ID')
balance=$(pay balance idempotent)
agentrun spawn ship --input '"ship"' >/dev/null
child=$(agentrun join ship)
reach 2 shipped
agentrun complete "{\\"deposit\\": \\"$deposit\\", \\"quote\\": \\"$quote\\", \\"balance\\": \\"$balance\\",
  \\"child\\": $child, \\"input\\": $(agentrun input), \\"model\\": \\"${MODEL:-old}\\"}"
"""

# Each large thing does not compress, and so is stored as a blob.
BULKY = """
cd "$AGENTRUN_WORKSPACE"
noise() { head -c 700000 /dev/urandom; }
digest() { sha256sum | cut -c1-16; }
if before 1; then
  noise >large; echo early >notes
  noise | agentrun value put large
fi
scan=$(agentrun step scan -- head -c 700000 /dev/urandom | digest)
reach 1 scanned
if [ "$(agentrun input)" = '"asks"' ]; then agentrun approval go >/dev/null; fi
paid=$(pay balance)
echo "$AGENTRUN_RUN_ID" >>notes
reach 2 paid
agentrun complete "{\\"scan\\": \\"$scan\\", \\"file\\": \\"$(digest <large)\\", \\"paid\\": \\"$paid\\",
  \\"value\\": \\"$(agentrun value get large | digest)\\", \\"notes\\": \\"$(xargs <notes)\\"}"
"""
