# shellcheck shell=bash
# A test cluster that lasts as long as the calling script.

# claim_cluster NAME: points hack/cluster at NAME, and takes that cluster down when the script ends.
# Under the lock, a cluster of this name can only be what a killed run left behind.
claim_cluster() {
  export AGENTRUN_CLUSTER=$1
  "$ROOT/hack/tools" cluster
  exec 8>"/run/agentrun-$1.lock"
  flock --nonblock 8 || die "another run is using cluster $1"
  on_exit release_cluster
  "$ROOT/hack/cluster" down
}

# release_cluster STATUS: shows the logs after a failure, but not after Ctrl-C.
release_cluster() {
  if (($1 > 0 && $1 < 128)); then print_cluster_logs >&2 || true; fi
  "$ROOT/hack/cluster" down
}

print_cluster_logs() {
  "$ROOT/hack/cluster" logs 5 2>/dev/null || return
  echo "==> operator <=="
  "$ROOT/hack/cluster" exec timeout 20 kubectl logs --namespace agentrun-system \
    --selector app.kubernetes.io/name=agentrun --prefix --tail 60 --ignore-errors
}
