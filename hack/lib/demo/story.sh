# shellcheck shell=bash
# The demo's story, told from the run's status and its agent's output.

readonly RUN=api-tests EXAMPLE=examples/api-tests
readonly PYTHON_IMAGE=python:3.11-slim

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

# The agent prints a line as it validates a case, having recorded the one before.
has_validated() { (($(agent_output 2>/dev/null | grep -c '^  \(agrees\|DIFFERS\) ') >= $1)); }
successor_has_validated() { status_is ".podName != null and .podName != \"$1\"" && has_validated 2; }

# apply_example FILE [NODE]: a stock Python image takes the place of the examples', so that the demo has no
# image to build and push. The code comes from the ConfigMaps of install_service.
apply_example() {
  kube create --dry-run=client --output json --filename "$1" |
    jq --arg image "$PYTHON_IMAGE" --arg example "/app/$EXAMPLE" --arg node "${2:-}" '
      if .spec.template then .spec.template.spec |= (
        .volumes = [("example", "client") | {name: ., configMap: {name: "\(.)-code"}}]
        | if $node != "" then .nodeName = $node else . end
        | .containers[0] += {
          $image,
          workingDir: "/app",
          volumeMounts: [{name: "example", mountPath: $example}, {name: "client", mountPath: "/client"}],
          env: ({PYTHONPATH: "/client/client.zip", PYTHONUNBUFFERED: "1", DELAY: "0.5"} | to_entries | map({name: .key, value}))
        }
      ) else . end' |
    kube apply --filename - >/dev/null
}

# upload NAME FILE...
upload() {
  local files=("${@:2}")
  kube create configmap "$1" "${files[@]/#/--from-file=}" >/dev/null
}

# A ConfigMap has no folders, and Python imports from a zip file.
upload_client() {
  local archive=$ROOT/target/demo/client.zip python
  python=$(find_python)
  mkdir -p "${archive%/*}"
  (cd sdk/python/src && find agentrun_client -name '*.py' -exec "$python" -c '
import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as archive:
    for path in sys.argv[2:]:
        archive.write(path)' "$archive" {} +)
  upload client-code "$archive"
}

install_service() {
  say "Starting the service under test, with image $PYTHON_IMAGE."
  upload example-code "$EXAMPLE"/*.py "$EXAMPLE"/*.json
  upload_client
  apply_example "$EXAMPLE/service.yaml" "$SERVICE_NODE"
  kube rollout status deployment/orders --timeout 5m >/dev/null || die "the service under test did not start"
}

approve() {
  local user
  user=$(kube auth whoami --output 'jsonpath={.status.userInfo.username}')
  narrate "Approving as $user: $(status '.pending[0].subject')"
  jq --arg run "$RUN" --arg by "$user" '{
    apiVersion: "agentrun.dev/v1alpha1", kind: "AgentRunDecision", metadata: {name: "approve"},
    spec: {runRef: {name: $run}, action: "Approve", request: .pending[0].id, $by}
  }' <<<"$RUN_STATUS" | kube create --filename - >/dev/null
}

show_suite() {
  local suite
  suite=$(kube exec deployment/orders -- python -c \
    'import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1], timeout=10).read().decode())' \
    http://127.0.0.1:8080/files/suite.json)
  narrate "The suite at $(status .outputs.suite) begins:"
  jq --compact-output '.cases[:3][]' <<<"$suite" | quote_agent
  narrate "Where the service differs from its OpenAPI file:"
  jq --raw-output '.findings[]' <<<"$suite" | quote_agent
  status_is ".outputs.cases == $(jq '.cases | length' <<<"$suite") and .outputs.cases > 0" ||
    die "the saved suite does not have the cases that the run reports"
}

tell_story() {
  local pod node interrupted_at output
  install_service
  kube wait checkpointstore/default --for condition=Ready --timeout 2m >/dev/null ||
    die "the store is not Ready: $(kube get checkpointstore default --output 'jsonpath={.status}')"

  APPLIED_AT=$(now_ms)
  narrate "Applying $EXAMPLE/run.yaml"
  apply_example "$EXAMPLE/run.yaml"
  follow_until 300 "its fifth test case" has_validated 5
  pod=$(status .podName)
  node=$(kube get pod "$pod" --output 'jsonpath={.spec.nodeName}')
  narrate "Pod $pod is at work on node $node:"
  output=$(agent_output)
  quote_agent <<<"$output"
  [[ $output == *Reading*Generated* ]] || die "expected the first attempt to read and generate"

  interrupted_at=$(now_ms)
  stage_interrupt "$pod" "$node"
  follow_until 300 "a test case in a new pod" successor_has_validated "$pod"
  narrate "Pod $(status .podName) has recorded a new step, $(seconds_since "$interrupted_at") s after the interruption:"
  output=$(agent_output)
  quote_agent <<<"$output"
  [[ $output != *Reading* && $output != *Generated* ]] || die "the new attempt read or generated again"
  narrate "It did not read or generate again, and took up validation where the first pod left off."

  follow_until 120 "its approval" status_is '.reason == "AwaitingApproval"'
  approve
  follow_until 120 "its end" status_is '.phase == "Succeeded"'
  show_suite
  status '.attempts[] | "Attempt \(.number) ran on \(.node)" + (if .reason then ": \(.reason)" else "" end)'
  status '"Disruptions: \(.spent.disruptions // 0). Failures: \(.spent.failures // 0)."'
  status_is '.spent.disruptions == 1 and (.spent.failures // 0) == 0' || die "expected one disruption and no failure"
}
