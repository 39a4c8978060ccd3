#!/bin/sh
# A healthy agent, and the commands of its steps. provider.py is the other end.
#
# $PAYMENTS lists the kinds of its payments in order, and $NEEDS_APPROVAL names one of them or none.
# $CHILDREN has the key of each child to spawn. In a run with a workspace, the steps edit files.
set -eu
PATH=/agentrun/bin:$PATH
readonly NOT_THERE=66 NO_REPLY=68 EXPIRED=69

# send WHAT KEY VALUE [OPTION...]: one request to the provider, whose reply it prints.
send() {
  url=$PROVIDER/$AGENTRUN_ATTEMPT/$1/$2/$3 && shift 3
  timeout 4 wget -qO- "$@" "$url"
}

# tell WHAT KEY VALUE: the same until it is answered, so that the ledger has it before what follows.
tell() { until send "$@"; do sleep 0.5; done; }

fresh() { read -r random </proc/sys/kernel/random/uuid; }

digest() { md5sum "$AGENTRUN_WORKSPACE/data" | cut -c -32; }

# In a workspace it rewrites one file, whose digest is its result, and appends that to another.
draw() {
  fresh
  if [ -n "${AGENTRUN_WORKSPACE:-}" ]; then
    head -c 20000 /dev/urandom >"$AGENTRUN_WORKSPACE/data"
    random=$(digest)
    printf '%s=%s,' "$1" "$random" >>"$AGENTRUN_WORKSPACE/log"
  fi
  tell ran "$1" "$random"
  sleep 0.2
  printf %s "$random"
}

# charge KEY TICKET: the pauses are where a fault leaves the outcome unknown, one for each outcome.
charge() {
  tell ran "$1" "$2"
  sleep 0.7
  receipt=$(send pay "$1" "$2" --header "Idempotency-Key: $AGENTRUN_IDEMPOTENCY_KEY") || exit "$NO_REPLY"
  [ "$receipt" != expired ] || exit "$EXPIRED"
  sleep 1.3
  printf %s "$receipt"
}

probe() {
  receipt=$(tell probe "$1" '')
  [ -n "$receipt" ] || exit "$NOT_THERE"
  printf %s "$receipt"
}

# acknowledged KEY RESULT
acknowledged() {
  tell acked "$1" "$2"
  outputs="${outputs:+$outputs,}\"$1\":\"$2\""
}

step() {
  result=$(agentrun step "$1" -- sh "$0" draw "$1")
  acknowledged "$1" "$result"
}

# The ticket is taken before the step begins, so it expires within the timeout of the intent,
# wherever the agent is frozen.
pay() {
  key=pay-$1
  set -- --effect "$1" --not-applied-code "$EXPIRED"
  [ "$2" != reconcile ] || set -- "$@" --timeout "$EFFECT_TIMEOUT" --probe "sh $0 probe $key"
  while :; do
    ticket=$(tell open "$key" '')
    code=0
    result=$(agentrun step "$key" "$@" -- sh "$0" charge "$key" "$ticket") || code=$?
    case $code in
      0) break ;;
      "$EXPIRED" | "$NO_REPLY") ;;
      *) exit "$code" ;;
    esac
  done
  acknowledged "$key" "$result"
}

approved() {
  code=0
  agentrun approval approval --subject "pay-$1" >/dev/null || code=$?
  case $code in
    0) acknowledged approval Approve ;;
    1) acknowledged approval Reject ;;
    *) exit "$code" ;;
  esac
  return "$code"
}

# save ROUND: the state is the JSON string "ROUND.RANDOM".
save() {
  fresh
  tell saving "$1" "$random"
  printf '"%s.%s"' "$1" "$random" | agentrun checkpoint "round-$1"
  tell saved "$1" "$random"
}

# show_files found|left
show_files() {
  [ -n "${AGENTRUN_WORKSPACE:-}" ] || return 0
  tell "$1" "$(digest 2>/dev/null)" "$(cat "$AGENTRUN_WORKSPACE/log" 2>/dev/null)"
}

# A child has its parent's variables. Its input is its key, which is also the kind of its one payment.
become_child() {
  key=$(agentrun input)
  [ "$key" != null ] || return 0
  key=${key#\"} && key=${key%\"}
  export PROVIDER="$PROVIDER.$key"
  PAYMENTS=$key NEEDS_APPROVAL='' CHILDREN=''
}

spawn_children() {
  for child in $CHILDREN; do
    id=$(agentrun spawn "$child" --input "\"$child\"")
    tell spawned "$child" "$id"
  done
}

join_children() {
  [ -n "$CHILDREN" ] || return 0
  # shellcheck disable=SC2086 # A word for each child.
  results=$(agentrun join $CHILDREN)
  for child in $CHILDREN; do
    tell joined "$child" "$(echo "$results" | sed -n "s/.*\"after-$child\": *\"\([^\"]*\)\".*/\1/p")"
  done
}

# Each attempt goes through the steps before its checkpoint too, to show what they replay.
main() {
  # Process 1 ignores a signal that it does not trap.
  trap 'exit 143' TERM
  [ -z "$CHILDREN" ] || become_child
  fresh
  tell started "$NODE" "$random"
  show_files found
  state=$(agentrun state)
  state=${state#\"} && state=${state%\"} && state=${state:-0.}
  tell resumed "${state%.*}" "${state#*.}"

  round=0 outputs=
  for kind in $PAYMENTS; do
    round=$((round + 1))
    step "before-$kind"
    if [ "$kind" != "$NEEDS_APPROVAL" ] || approved "$kind"; then pay "$kind"; fi
    step "after-$kind"
    [ "$round" -le "${state%.*}" ] || save "$round"
    [ "$round" != 2 ] || spawn_children
  done
  join_children
  show_files left
  agentrun complete "{$outputs}"
  tell completed '' ''
}

"$@"
