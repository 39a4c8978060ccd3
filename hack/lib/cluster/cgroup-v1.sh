# shellcheck shell=bash
# Units on a machine with cgroup v1, which has a hierarchy for each controller.

# Prints a cgroup below the caller's in each hierarchy, so that the caller's limits still hold.
cluster_cgroups() {
  local controllers path hierarchy
  while IFS=: read -r _ controllers path; do
    hierarchy=/sys/fs/cgroup/${controllers#name=}
    [[ -n $controllers ]] || hierarchy=/sys/fs/cgroup/unified
    [[ ! -d $hierarchy ]] || echo "$hierarchy${path%/}/$CLUSTER"
  done </proc/self/cgroup
}

# unit_freezer UNIT: prints the cgroup that freezes the unit.
unit_freezer() { echo "$(grep '^/sys/fs/cgroup/freezer/' "$STATE/cgroups")/$1"; }
unit_frozen() { grep -qsx FROZEN "$(unit_freezer "$1")/freezer.state"; }
unit_freeze() { echo FROZEN >"$(unit_freezer "$1")/freezer.state"; }
unit_thaw() { echo THAWED >"$(unit_freezer "$1")/freezer.state"; }

# A killed process that is frozen dies only once it is thawed.
unit_let_die() { find "$(unit_freezer "$1")" -name freezer.state -exec tee {} + <<<THAWED &>/dev/null || true; }

make_cgroup() {
  local setting
  mkdir -p "$1"
  # A new cpuset has no processor and no memory, and takes no process until it is given some.
  for setting in cpuset.cpus cpuset.mems; do
    [[ ! -e $1/$setting || -n $(<"$1/$setting") ]] || cat "${1%/*}/$setting" >"$1/$setting"
  done
}

# unit_join UNIT: moves this shell into the unit.
unit_join() {
  local parent
  while read -r parent; do
    make_cgroup "$parent"
    make_cgroup "$parent/$1"
    echo "$BASHPID" >"$parent/$1/cgroup.procs"
  done <"$STATE/cgroups"
}

# node_enter_cgroup NODE: moves this shell to the cgroup that is to be the node's root. Here it is there already.
node_enter_cgroup() { :; }

# Mounted again from within the cgroup namespace, each hierarchy has the node's cgroup as its root.
node_mount_cgroups() {
  local hierarchies type target options
  hierarchies=$(findmnt --raw --noheadings --types cgroup,cgroup2 --output FSTYPE,TARGET,FS-OPTIONS)
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r type target options; do
    [[ $target == /sys/fs/cgroup/* ]] || continue
    options=$(tr , '\n' <<<"$options" | grep -v ^release_agent= | paste -sd,)
    mkdir "$target"
    mount -t "$type" -o "$options" "$type" "$target"
  done <<<"$hierarchies"
}
