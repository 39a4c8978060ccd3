# shellcheck shell=bash
# A node's power and clock. Only its disk outlives a power cut: its namespaces are new at each boot.

# node_exec NODE COMMAND...
node_exec() {
  local pid_file=$STATE/nodes/$1/init.pid
  if [[ ! -s $pid_file ]] || ! unit_running "$1"; then die "$1 is powered off"; fi
  nsenter --target "$(<"$pid_file")" --all -- "${@:2}"
}

kubelet_healthy() {
  node_exec "$1" curl --silent --show-error --fail --noproxy '*' --max-time 2 http://127.0.0.1:10248/healthz
}

node_power_on() {
  ! unit_frozen "$1" || die "$1 is on, but frozen; run: hack/cluster thaw $1"
  if ! unit_running "$1"; then
    node_power_off "$1"
    unit_spawn "$1" AGENTRUN_CLUSTER="$AGENTRUN_CLUSTER" AGENTRUN_TOOLS_DIR="$TOOLS_DIR" \
      unshare --ipc --mount --net --pid --uts --fork "$ROOT/hack/lib/cluster/node-init" "$1"
  fi
  await 90 "the kubelet of $1 (see $STATE/logs/$1*.log)" kubelet_healthy "$1"
  images_import_queued "$1"
}

# The cable goes first, or the kernel would tell every peer that its connection is closed.
node_power_off() {
  network_unplug "$1"
  rm -f "$STATE/nodes/$1/init.pid"
  unit_kill "$1"
}

# The kernel may leave a busy cgroup half frozen until it is asked again.
try_freeze() { unit_freeze "$1" && unit_frozen "$1"; }

node_freeze() {
  unit_running "$1" || die "$1 is powered off"
  await 30 "$1 to freeze" try_freeze "$1"
}

node_thaw() {
  unit_running "$1" || return 0
  unit_thaw "$1"
  images_import_queued "$1"
}

# for_each_node FUNCTION [ARG...]: calls FUNCTION NODE ARG... for all nodes at once, each locked.
for_each_node() {
  local node job jobs=() status=0
  for node in $(node_names); do
    locked "$1" "$node" "${@:2}" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=$?; done
  return "$status"
}
