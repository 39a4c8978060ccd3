# shellcheck shell=bash
# The demo's stage on a test cluster of its own.

source "$ROOT/hack/lib/disposable-cluster.sh"

# Out of the power cut's way, beside the operator.
# shellcheck disable=SC2034 # For the story.
readonly SERVICE_NODE=n1

kube() { hack/cluster exec kubectl --namespace demo "$@"; }

# fall_back_to_local_mode REASON: does not return.
fall_back_to_local_mode() {
  say "The demo cannot start a cluster here: $1."
  say "It tells the same story in local mode. For a cluster of yours, run: make demo CONTEXT=NAME"
  exec hack/try 8>&-
}

# The way to local mode must work in bash 3.2, which is what macOS has.
start_cluster_or_fall_back() {
  local obstacle
  obstacle=$(cluster_obstacle)
  [[ -z $obstacle ]] || fall_back_to_local_mode "that needs $obstacle"
  # Both are checked first, so that neither installs packages for a cluster that cannot start.
  have apt-get || fall_back_to_local_mode "that needs apt-get"
  have micromamba || [[ -f $TOOLS_DIR/servers/specs ]] || fall_back_to_local_mode "that needs micromamba"
  hack/tools cluster || fall_back_to_local_mode "its programs could not be installed"

  claim_cluster demo
  say "Starting a cluster."
  hack/cluster up || {
    release_cluster 1
    fall_back_to_local_mode "it failed to start, as shown above"
  }
}

stage_set_up() {
  start_cluster_or_fall_back
  say "Building the image and installing the chart. A first build takes minutes."
  hack/dev-up dev
  hack/cluster load "$(hack/examples-image --bare)"
  say "The operator is on n1, which is cordoned so that the run lands elsewhere."
  {
    kube cordon n1
    create_restricted_namespace demo
    hack/s3-service demo
    kube apply --filename examples/store.yaml
  } >/dev/null
}

# stage_interrupt POD NODE
stage_interrupt() {
  narrate "Cutting the power of $2. Nothing tells Kubernetes; the run's Lease just stops changing."
  hack/cluster power-off "$2"
}
