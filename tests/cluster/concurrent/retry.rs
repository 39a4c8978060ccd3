//! `Retry` moves on a run that would otherwise stay where it is.

use serde_json::json;

use crate::support::{Agent, Spent, World};

#[test]
fn a_retry_ends_a_backoff_or_an_escalation_and_acts_once() {
    let world = World::shared();
    let script = r#"
        case $AGENTRUN_ATTEMPT in
            1) exit 1 ;;
            2) agentrun fail permission 'no access'; exit 1 ;;
        esac
        note working
        gate finish
    "#;
    let run = world.submit(&Agent::new(script).spec(json!({"backoff": {"initial": "1h", "max": "1h"}})));
    let status = run.wait_for("back off", |status| status["nextAttemptAt"].is_string());
    assert_eq!(status.spent(), Spent::failures(1));
    let used = run.token();
    run.answer("Retry", &used).applied();

    run.escalated("PermissionMissing");
    run.answer("Retry", &used).refused("UnknownRequest");
    run.decide("Retry").applied();

    run.heard("working");
    run.wait_for_phase("Running");
    run.decide("Retry").refused("NotEscalated");
    let status = run.finish();
    assert_eq!(status.endings(), ["Error", "Permission", "Completed"]);
    assert_eq!(status.spent(), Spent::NOTHING);
    run.answer("Cancel", &used).refused("RunFinished");
}

#[test]
fn a_retry_takes_a_superseded_journal_back() {
    const RUN_ID: &str = "orders";
    // Two namespaces with copies of one journal stand for two clusters with one bucket.
    let (here, elsewhere) = (World::shared(), World::shared());
    let agent = Agent::new("resume; save $((n + 1)); gate finish").spec(json!({"runId": RUN_ID}));
    let original = here.submit(&agent);
    original.heard("saved:1");
    original.suspend();
    elsewhere.bucket().put_all(RUN_ID, &here.bucket().journal(RUN_ID));
    elsewhere.submit(&agent).heard("saved:2");
    here.bucket().put_all(RUN_ID, &elsewhere.bucket().journal(RUN_ID));
    original.edit(json!({"suspend": false}));
    original.escalated("Superseded");

    original.decide("Retry").applied();

    original.finish();
    assert_eq!(original.numbers("resumed"), [0, 2]);
}
