# shellcheck shell=bash
# What every script needs: the checkout's location, messages and waiting.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
TOOLS_DIR=${AGENTRUN_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/agentrun/tools}
readonly ROOT TOOLS_DIR
# shellcheck disable=SC2034 # For the scripts that use Python, or build and load the image.
readonly VENV=$ROOT/target/venv LOCAL_IMAGE=agentrun.local/agentrun:dev IMAGE_ARCHIVE=$ROOT/target/image/agentrun.tar

# The pinned tools win over the machine's. The sbin folders are missing from some users' PATH.
[[ $PATH == "$TOOLS_DIR"/* ]] ||
  PATH=$TOOLS_DIR/clients/bin:$TOOLS_DIR/servers/bin:$TOOLS_DIR/linters/bin:$TOOLS_DIR/extras/bin:$TOOLS_DIR/jq/bin:$PATH:/usr/sbin:/sbin
export PATH AWS_EC2_METADATA_DISABLED=true

say() { printf '%s\n' "$*" >&2; }

die() {
  say "${0##*/}: $*"
  exit 1
}

have() { command -v "$1" >/dev/null; }

# usage: prints the calling script's opening comment, and fails.
usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2
  exit 2
}

# await SECONDS WHAT COMMAND...: repeats COMMAND until it succeeds, and dies at the deadline.
await() {
  local limit=$1 what=$2 deadline=$((SECONDS + $1)) output
  shift 2
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || die "waited $limit s for $what${output:+: $output}"
    sleep 0.2
  done
}

# on_exit FUNCTION: runs FUNCTION with the exit status, however the script ends.
# A second Ctrl-C does not interrupt it.
on_exit() {
  EXIT_HANDLER=$1
  trap 'EXIT_STATUS=$?; trap "" HUP INT PIPE TERM; "$EXIT_HANDLER" "$EXIT_STATUS"' EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 141' PIPE
  trap 'exit 143' TERM
}
