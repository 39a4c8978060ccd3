"""Shell for agents that are both parent and child, in local mode and on the cluster."""

# Joins children whatever their ends, and gives their results as the run's outputs.
REPORT = """
report() {
  ends=$(agentrun join "$@") || [ $? = 1 ]
  echo "[$(echo "$ends" | sed '$!s/$/,/')]" | agentrun complete -
}
"""


def family(parent, **roles):
    """A run with no input does `parent`, and one with the input "ROLE" or "ROLE/N" does that role, with $n.

    `spawn ROLE[/N] FLAGS` starts such a child under that key. `report ARGUMENTS` is `agentrun join`.
    """
    cases = "".join(f"{role}) {script}\n;;\n" for role, script in roles.items())
    return f"""{REPORT}
spawn() {{ key=$1; shift; agentrun spawn "$key" --input "\\"$key\\"" "$@" >/dev/null; }}
me=$(agentrun input | tr -d '"'); n=${{me#*/}}
case ${{me%/*}} in
null) {parent}
;;
{cases}esac
"""


def ends(results):
    """The phase and outputs of each child that `report` has given."""
    return {it["key"]: (it["phase"], it["outputs"]) for it in results}


def counts(status):
    """The counts in `status.children` that are not 0."""
    return {name: count for name, count in status["children"].items() if isinstance(count, int) and count}


def below(tree):
    """All runs under the top of what `tree` prints as JSON, by key."""
    return {
        key: run for child in tree["children"] for key, run in [(child["key"], child), *below(child).items()]
    }
