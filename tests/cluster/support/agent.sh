# shellcheck shell=sh
# What every test agent's script starts with. witness.rs is the other end.

PATH=/agentrun/bin:$PATH
witness=$WITNESS/$AGENTRUN_ATTEMPT

# Process 1 ignores a signal that it does not trap.
trap 'exit 143' TERM

# note WHAT: tells the witness.
note() { wget -qO- "$witness/note/$1"; }

# report WHAT: the same, with standard input as the note's body.
report() { cat >/tmp/report && wget -qO- --post-file /tmp/report "$witness/note/$1"; }

# gate NAME: waits until the test opens it.
gate() { until wget -qO- "$witness/gate/$1" 2>/dev/null; do sleep 0.05; done; }

# opened NAME: succeeds if the test has opened it.
opened() { wget -qO- "$witness/opened/$1" 2>/dev/null; }

# work KEY: a step. The witness hears ran:KEY when it is executed, and acked:KEY when it is
# recorded or replayed.
work() { agentrun step "$1" -- wget -qO- "$witness/note/ran:$1" && note "acked:$1"; }

# save NUMBER: makes NUMBER the state, in a checkpoint named step-NUMBER.
save() { printf %s "$1" | agentrun checkpoint "step-$1" && note "saved:$1"; }

# resume: sets $n to the last number that was saved, or 0.
resume() { n=$(agentrun state) && n=${n:-0} && note "resumed:$n"; }

# pay ORDER OPTION...: a step with these options that sends the payment service its idempotency key.
pay() {
  order=$1 && shift
  # shellcheck disable=SC2016 # The step's shell expands it.
  agentrun step "pay/$order" "$@" -- \
    sh -c 'wget -qO- --header "Idempotency-Key: $AGENTRUN_IDEMPOTENCY_KEY" "$0"' "$witness/charge/$order"
}

# ask approval|signal KEY OPTION...: a wait. The witness hears answer:KEY with what it printed.
ask() {
  code=0 && agentrun "$@" >/tmp/answer || code=$?
  [ "$code" = 75 ] || report "answer:$2" </tmp/answer
  return "$code"
}

# save_large NAME: a checkpoint that is too large for a slot, however it is compressed.
save_large() { printf '"%s"' "$(head -c 700000 /dev/urandom | base64 -w0)" | agentrun checkpoint "$1"; }

first_attempt() { [ "$AGENTRUN_ATTEMPT" = 1 ]; }

note started
