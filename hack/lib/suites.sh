# shellcheck shell=bash
# What the scripts that run tests share: timed phases, and the two test runners.

failed=()

# timed NAME COMMAND...: prints the time that COMMAND took.
timed() {
  local began=$SECONDS verdict=
  "${@:2}" || verdict=", FAILED"
  say "== $1: $((SECONDS - began)) s$verdict"
  [[ -z $verdict ]]
}

# phase NAME COMMAND...: the same, and a failure is noted for `conclude`.
phase() { timed "$@" || failed+=("$1"); }

# prepare NAME COMMAND...: a phase without which nothing else can run.
prepare() {
  phase "$@"
  conclude
}

conclude() { ((${#failed[@]} == 0)) || die "failed: $(printf '%s; ' "${failed[@]}")"; }

# beside NAME COMMAND...: starts a phase in the background. Its output is held until `collect NAME`.
declare -A background_pid background_log
beside() {
  background_log[$1]=$(mktemp)
  # Job control gives it a process group, so that `stop_background` reaches its children too.
  set -m
  timed "$@" </dev/null &>"${background_log[$1]}" 8>&- &
  set +m
  background_pid[$1]=$!
}

collect() {
  wait "${background_pid[$1]}" || failed+=("$1")
  cat "${background_log[$1]}"
  rm "${background_log[$1]}"
  unset "background_pid[$1]"
}

# For a script's exit handler: ends the phases that were not collected.
stop_background() {
  local name
  for name in "${!background_pid[@]}"; do
    kill -- "-${background_pid[$name]}" 2>/dev/null || true
    collect "$name"
  done
}

# Tests call only servers of their own, which no proxy can reach.
without_proxies() { env -u http_proxy -u https_proxy -u all_proxy -u HTTP_PROXY -u HTTPS_PROXY -u ALL_PROXY "$@"; }

# shellcheck disable=SC2034 # For the scripts that source this.
readonly -a CARGO_TEST=(cargo test --locked --offline --no-fail-fast) \
  PYTEST=("$VENV/bin/pytest" --quiet --durations 5) \
  WORKERS=(--numprocesses 3 --dist loadgroup --no-loadscope-reorder)

# parse_selection [cargo] ARGUMENT... | pytest ARGUMENT...: sets `selection` to the command that runs them.
# shellcheck disable=SC2034
parse_selection() {
  case $1 in
    pytest) selection=("${PYTEST[@]}" "${@:2}") ;;
    cargo) selection=("${CARGO_TEST[@]}" "${@:2}") ;;
    *) selection=("${CARGO_TEST[@]}" "$@") ;;
  esac
}
