# shellcheck shell=bash
# A unit is a node or a service: the processes of one cgroup. Unlike a file of process ids, a
# cgroup misses no child and never names a stranger that got a reused id.

# Picks a cgroup below the caller's in each hierarchy, so that the caller's limits still hold.
units_init() {
  local controllers path hierarchy
  while IFS=: read -r _ controllers path; do
    hierarchy=/sys/fs/cgroup/${controllers#name=}
    [[ -n $controllers ]] || hierarchy=/sys/fs/cgroup/unified
    [[ ! -d $hierarchy ]] || echo "$hierarchy${path%/}/$CLUSTER"
  done </proc/self/cgroup >"$STATE/cgroups"
}

# unit_freezer UNIT: prints the unit's cgroup in the freezer hierarchy.
unit_freezer() { echo "$(grep '^/sys/fs/cgroup/freezer/' "$STATE/cgroups")/$1"; }

unit_pids() {
  find "$(unit_freezer "$1")" -name cgroup.procs -exec cat {} + 2>/dev/null || true
}

unit_running() { [[ -n $(unit_pids "$1") ]]; }
unit_frozen() { grep -qsx FROZEN "$(unit_freezer "$1")/freezer.state"; }
unit_set_freezer() { echo "$2" >"$(unit_freezer "$1")/freezer.state"; }

# locked FUNCTION UNIT [ARG...]: calls FUNCTION while no other command changes the unit.
locked() {
  {
    flock --timeout 300 9 || die "another command has been changing $2 for 300 s"
    "$@"
  } 9>"$STATE/locks/$2"
}

make_cgroup() {
  local setting
  mkdir -p "$1"
  # A new cpuset has no processor and no memory, and takes no process until it is given some.
  for setting in cpuset.cpus cpuset.mems; do
    [[ ! -e $1/$setting || -n $(<"$1/$setting") ]] || cat "${1%/*}/$setting" >"$1/$setting"
  done
}

# unit_spawn UNIT [NAME=VALUE...] COMMAND...: starts a daemon that inherits no file descriptor,
# variable, ignored signal or terminal from the caller.
unit_spawn() (
  unit=$1
  shift
  while read -r parent; do
    make_cgroup "$parent"
    make_cgroup "$parent/$unit"
    echo "$BASHPID" >"$parent/$unit/cgroup.procs"
  done <"$STATE/cgroups"

  cd "$STATE" || exit
  umask 022
  exec </dev/null &>>"$STATE/logs/$unit.log"
  for descriptor in "/proc/$BASHPID/fd/"*; do
    descriptor=${descriptor##*/}
    ((descriptor <= 2)) || exec {descriptor}>&-
  done
  exec setsid --fork env --ignore-environment --default-signal \
    PATH="$PATH" HOME="$STATE" AWS_EC2_METADATA_DISABLED=true "$@"
)

# remove_cgroups [UNIT]: fails while a process is left in them.
remove_cgroups() {
  local parent
  while read -r parent; do
    [[ ! -d $parent/${1:-} ]] || find "$parent/${1:-}" -type d -delete || return
  done <"$STATE/cgroups"
}

unit_reap() {
  local pids
  mapfile -t pids < <(unit_pids "$1")
  ((${#pids[@]} == 0)) || kill -KILL "${pids[@]}" 2>/dev/null || true
  # A frozen process dies only once it is thawed.
  find "$(unit_freezer "$1")" -name freezer.state -exec tee {} + <<<THAWED &>/dev/null || true
  remove_cgroups "$1"
}

unit_kill() { await 60 "the processes of $1 to end" unit_reap "$1"; }
