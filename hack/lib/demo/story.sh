# shellcheck shell=bash
# The demo's story, told from the run's status and its agent's output.

readonly RUN=counter
readonly EXPECTED_SUM=2870 # The squares of 1 to 20.

create_restricted_namespace() {
  kube create namespace "$1"
  kube label namespace "$1" pod-security.kubernetes.io/enforce=restricted
}

now_ms() { echo $((${EPOCHREALTIME//[.,]/} / 1000)); }

seconds_since() {
  local elapsed=$(($(now_ms) - $1))
  echo "$((elapsed / 1000)).$((elapsed % 1000 / 100))"
}

narrate() { printf '%6s s  %s\n' "$(seconds_since "$APPLIED_AT")" "$*"; }
quote_agent() { sed 's/^/          | /'; }

# status FILTER: queries the status that `observe` last read.
status() { jq -r "$1" <<<"$RUN_STATUS"; }
status_is() { [[ $(status "$1") == true ]]; }

# Reads the run's status, and narrates it if its phase or attempt has changed.
observe() {
  local headline
  RUN_STATUS=$(kube get agentrun "$RUN" --output json --request-timeout 10s | jq '.status // {}')
  headline=$(status 'select(.phase) | .phase
    + (if (.attempt // 0) > 0 then ", attempt \(.attempt)" else "" end)
    + (if (.reason // .phase) != .phase then " (\(.reason))" else "" end)')
  [[ $headline != "${LAST_HEADLINE:-}" ]] || return 0
  LAST_HEADLINE=$headline
  narrate "$headline$(status 'if (.message // "") != "" then ": \(.message)" else "" end')"
}

# follow_until SECONDS WHAT COMMAND...: narrates the run until COMMAND succeeds.
follow_until() {
  local limit=$1 what=$2 deadline=$((SECONDS + $1))
  shift 2
  while true; do
    observe
    if "$@"; then return; fi
    if status_is '.phase | IN("Succeeded", "Failed", "Escalated")' || ((SECONDS >= deadline)); then
      status . >&2
      die "the run did not get to $what within $limit s; its status is above"
    fi
    sleep 0.2
  done
}

agent_output() { kube logs "$(status .podName)" --container agent --request-timeout 10s; }

# The agent prints this line after the checkpoint is acknowledged. Status shows it some seconds later.
successor_has_committed() {
  status_is ".podName != null and .podName != \"$1\"" && [[ $(agent_output 2>/dev/null) == *"is done"* ]]
}

tell_story() {
  local pod node interrupted_at
  kube wait checkpointstore/default --for condition=Ready --timeout 2m >/dev/null ||
    die "the store is not Ready: $(kube get checkpointstore default --output 'jsonpath={.status}')"

  APPLIED_AT=$(now_ms)
  narrate "kubectl apply -f examples/counter.yaml"
  kube apply --filename examples/counter.yaml >/dev/null
  follow_until 300 "its third checkpoint" status_is '.phase == "Running" and .lastCheckpoint.number >= 3'
  pod=$(status .podName)
  node=$(kube get pod "$pod" --output 'jsonpath={.spec.nodeName}')
  narrate "Pod $pod is at work on node $node:"
  agent_output | quote_agent

  interrupted_at=$(now_ms)
  stage_interrupt "$pod" "$node"
  follow_until 300 "a checkpoint in a new pod" successor_has_committed "$pod"
  pod=$(status .podName)
  narrate "Pod $pod has made a new checkpoint, $(seconds_since "$interrupted_at") s after the interruption:"
  agent_output | quote_agent

  follow_until 120 "its end" status_is '.phase == "Succeeded"'
  status '.attempts[] | "Attempt \(.number) ran on \(.node)"
    + (if .resumedFrom then ", from checkpoint \(.resumedFrom)" else "" end)
    + (if .reason then ": \(.reason)" else "" end)'
  status '"Outputs: \(.outputs). Disruptions: \(.spent.disruptions // 0). Failures: \(.spent.failures // 0)."'
  status_is '.spent.disruptions == 1 and (.spent.failures // 0) == 0' || die "expected one disruption and no failure"
  status_is '.attempts[-1].resumedFrom >= 3' || die "expected the last attempt to resume from a checkpoint"
  status_is ".outputs.sum == $EXPECTED_SUM" || die "expected the sum $EXPECTED_SUM"
}
