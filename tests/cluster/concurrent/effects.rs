//! A payment is made exactly once, or a person is asked.

use serde_json::json;

use crate::support::{Agent, Run, Spent, World, assert_mentions};

/// Each is also the name of the order during whose payment the agent is killed there.
const POINTS: [&str; 4] = ["before-intent", "after-intent", "after-charge", "after-record"];

/// Pays each order, and halts at the order's own point unless the gate of that name is open. Only
/// an idempotent payment sends a key, so the service would charge any other's repeat.
const PAYER: &str = r#"
    export witness order kind
    halt='halt() {
        if [ "$1" = "$order" ] && ! wget -qO- "$witness/opened/$1" 2>/dev/null; then
            wget -qO- "$witness/note/halted:$1"
            sleep inf
        fi
    }'
    eval "$halt"
    charge='
        halt after-intent
        [ "$kind" = idempotent ] || AGENTRUN_IDEMPOTENCY_KEY=
        wget -qO- --header "Idempotency-Key: $AGENTRUN_IDEMPOTENCY_KEY" "$witness/charge/$order"
        halt after-charge
    '
    probe='receipt=$(wget -qO- "$witness/receipt/$order") || exit 2; [ -n "$receipt" ] || exit 66; printf %s "$receipt"'
    set -- --effect "$kind"
    [ "$kind" != reconcile ] || set -- "$@" --timeout 20s --probe "$probe"

    receipts=
    for order in $orders; do
        halt before-intent
        receipt=$(agentrun step "pay/$order" "$@" -- sh -euc "$halt; $charge")
        halt after-record
        receipts="$receipts${receipts:+ }$receipt"
    done
    agentrun complete "{\"receipts\": \"$receipts\"}"
"#;

fn submit_payer<'a>(world: &'a World, kind: &str) -> Run<'a> {
    world.submit(&Agent::new(&format!("kind={kind} orders='{}'{PAYER}", POINTS.join(" "))))
}

#[track_caller]
fn kill_at(run: &Run, point: &str) {
    let attempt = run.heard(&format!("halted:{point}")).attempt;
    run.wait_for("show the attempt that halted", |status| status["attempt"] == attempt);
    let agent = run.container("agent");
    run.open(point);
    agent.kill();
}

#[track_caller]
fn assert_each_order_is_charged_once(run: &Run) {
    let status = run.succeeded();
    assert_eq!(POINTS.map(|order| run.charges(order)), [1; 4]);
    assert_eq!(status["outputs"]["receipts"], POINTS.map(|order| format!("{order}-1")).join(" "));
    assert_eq!(status.spent(), Spent::failures(4));
}

/// Gives the id of the request.
#[track_caller]
fn escalated_as_unknown(run: &Run, key: &str) -> String {
    let status = run.escalated("EffectOutcomeUnknown");
    assert_mentions(status.message(), &[key, "MarkApplied", "MarkNotApplied"]);
    assert_eq!(status.pending(key)["kind"], "unknownEffect");
    run.wait_until_no_pod_runs();
    status.request(key).into()
}

fn charges_once_unaided(kind: &str) {
    let world = World::shared();
    let run = submit_payer(&world, kind);
    for point in POINTS {
        kill_at(&run, point);
    }
    assert_each_order_is_charged_once(&run);
}

#[test]
fn an_idempotent_payment_is_charged_once_wherever_the_agent_is_killed() {
    charges_once_unaided("idempotent");
}

#[test]
fn a_reconciled_payment_is_charged_once_wherever_the_agent_is_killed() {
    charges_once_unaided("reconcile");
}

#[test]
fn a_once_payment_killed_between_intent_and_record_is_settled_by_a_person() {
    let world = World::shared();
    let run = submit_payer(&world, "once");
    kill_at(&run, "before-intent");

    kill_at(&run, "after-intent");
    let request = escalated_as_unknown(&run, "pay/after-intent");
    assert_eq!(run.charges("after-intent"), 0);
    run.answer("MarkNotApplied", &request).applied();

    kill_at(&run, "after-charge");
    let request = escalated_as_unknown(&run, "pay/after-charge");
    assert_eq!(run.charges("after-charge"), 1);
    run.answer("MarkApplied", &request).with(json!({"value": "after-charge-1"})).applied();

    kill_at(&run, "after-record");
    assert_each_order_is_charged_once(&run);
}

#[test]
fn an_effect_that_goes_unknown_twice_needs_a_decision_each_time() {
    let world = World::shared();
    let script = r#"
        try() { agentrun step pay/order --effect once -- sh -c "$1"; }
        case $AGENTRUN_ATTEMPT in
            1) try false || exit 0 ;;
            2) try "wget -qO- $witness/charge/order; false" || true ;;
        esac
        receipt=$(try "wget -qO- $witness/charge/order")
        agentrun complete "{\"receipt\": \"$receipt\"}"
    "#;
    let run = world.submit(&Agent::new(script));
    let first = escalated_as_unknown(&run, "pay/order");
    run.answer("Approve", &first).refused("WrongAction");
    run.answer("MarkNotApplied", &first).applied();

    run.heard_that("that it started again", |note| note.attempt == 2);
    let second = escalated_as_unknown(&run, "pay/order");
    assert_ne!(second, first);
    run.answer("MarkNotApplied", &first).refused("UnknownRequest");
    run.answer("MarkApplied", &second).with(json!({"value": "from-the-bank"})).applied();

    assert_eq!(run.succeeded()["outputs"]["receipt"], "from-the-bank");
    assert_eq!(run.charges("order"), 1);
}

#[test]
fn a_payment_whose_input_changed_is_kept_or_made_again_as_a_person_says() {
    let world = World::shared();
    let script = r#"
        kept=$(pay kept --effect idempotent --input "$(agentrun input)")
        redone=$(pay redone --effect idempotent --input "$(agentrun input)")
        if first_attempt; then agentrun fail permanent 'the amount is wrong'; exit 1; fi
        agentrun complete "{\"kept\": \"$kept\", \"redone\": \"$redone\"}"
    "#;
    let run = world.submit(&Agent::new(script).spec(json!({"input": {"amount": 10}})));
    run.escalated("PermanentFailure");

    run.edit(json!({"input": {"amount": 20}}));

    for (key, action) in [("pay/kept", "MarkApplied"), ("pay/redone", "MarkNotApplied")] {
        let status = run.wait_for(&format!("escalate over {key}"), |status| {
            status.phase() == "Escalated"
                && status.reason() == "ReplayDiverged"
                && status.message().contains(key)
        });
        assert_eq!(status.pending(key)["kind"], "divergedEffect");
        assert_eq!([run.charges("kept"), run.charges("redone")], [1, 1]);
        run.answer(action, status.request(key)).applied();
    }
    assert_eq!(run.succeeded()["outputs"], json!({"kept": "kept-1", "redone": "redone-2"}));
    assert_eq!([run.charges("kept"), run.charges("redone")], [1, 2]);
}
