"""Shell agents that take messages, and how their attempts have ended."""

# Sets `text` to the message with the number $1, which must be a plain string.
HEAR = """
hear() {
  text=$(agentrun receive chat "$@") || exit
  text=${text##*'"value":'}; text=${text#?}; text=${text%%'"'*}
}
"""


def endings(status):
    return [it["reason"] for it in status.get("attempts", []) if "endedAt" in it]


def chat(handle="", flags=""):
    """Echoes each message after `handle`, until one says bye. Its outputs are that one's number."""
    return f"""{HEAR}
number=$(agentrun state); number=${{number:-0}}; reply=hello
if [ "$number" != 0 ]; then hear "$number"; reply="you said $text"; fi
while number=$((number + 1)); hear "$number" --reply "$reply" {flags}; [ "$text" != bye ]; do
  {handle}
  reply="you said $text"
  echo "$number" | agentrun checkpoint "heard/$number"
done
agentrun complete "$number"
"""
