# shellcheck shell=bash
# Units on a machine with cgroup v2. A cgroup there passes controllers to its children only if it has no
# process of its own, so every process is kept in a leaf. cgroup-v1.sh describes each function.

# delegate CGROUP: lets the cgroup's children use all of its controllers.
delegate() {
  local controllers
  read -ra controllers <"$1/cgroup.controllers"
  echo "${controllers[*]/#/+}" >"$1/cgroup.subtree_control"
}

# join_leaf CGROUP: makes the cgroup, and moves this shell into it.
join_leaf() { mkdir -p "$1" && echo "$BASHPID" >"$1/cgroup.procs"; }

# A machine's own root cgroup may have both processes and controllers. A container's root may not.
delegate_root() {
  local pid
  ! delegate /sys/fs/cgroup 2>/dev/null || return 0
  mkdir -p /sys/fs/cgroup/init
  for pid in $(</sys/fs/cgroup/cgroup.procs); do
    # The process may have ended since.
    { echo "$pid" >/sys/fs/cgroup/init/cgroup.procs; } 2>/dev/null || true
  done
  delegate /sys/fs/cgroup
}

# The cluster is below the root, since the caller's cgroup has the caller in it.
cluster_cgroups() {
  await 10 "the root cgroup to delegate its controllers" delegate_root
  echo "/sys/fs/cgroup/$CLUSTER"
}

unit_freezer() { echo "/sys/fs/cgroup/$CLUSTER/$1"; }
unit_frozen() { grep -qsx 'frozen 1' "$(unit_freezer "$1")/cgroup.events"; }
unit_freeze() { echo 1 >"$(unit_freezer "$1")/cgroup.freeze"; }
unit_thaw() { echo 0 >"$(unit_freezer "$1")/cgroup.freeze"; }

# A killed process dies even while it is frozen.
unit_let_die() { :; }

unit_join() {
  local unit=/sys/fs/cgroup/$CLUSTER/$1
  mkdir -p "$unit"
  delegate "${unit%/*}"
  delegate "$unit"
  join_leaf "$unit/main"
}

# The leaf `main` keeps the process that has forked the node's first, and which the node cannot see.
node_enter_cgroup() { join_leaf "/sys/fs/cgroup/$CLUSTER/$1/root"; }

node_mount_cgroups() {
  mount -t sysfs sysfs /sys
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  join_leaf /sys/fs/cgroup/init
  delegate /sys/fs/cgroup
}
