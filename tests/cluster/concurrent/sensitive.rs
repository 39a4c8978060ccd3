//! What an agent marks as sensitive stays out of everything that Kubernetes shows.

use serde_json::json;

use crate::support::{Agent, World, cluster, operator, wait};

#[test]
fn sensitive_results_and_subjects_are_not_in_status_events_or_logs() {
    let world = World::shared();
    // Computed, so that it is not in the spec.
    let script = r#"
        secret=$(agentrun step card --sensitive -- echo "card-number-$((6 * 7))")
        agentrun approval charge --sensitive --subject "charge $secret"
        note "used:$secret"
        echo "cannot charge $secret" >&2
        exit 1
    "#;
    let run = world.submit(&Agent::new(script).spec(json!({"budget": {"failures": 0}})));
    let assert_hidden = || {
        let operators = cluster::kubectl("logs --tail=-1 --namespace").arg(operator::NAMESPACE);
        // kubectl fails if a pod is deleted between its listing and the reading of its log.
        let runtimes = wait::for_some("the runtimes' logs", || {
            world.kubectl("logs --tail=-1 --container agentrun --selector").arg(run.selector()).try_run().ok()
        });
        for shown in [
            runtimes,
            world.kubectl("get agentruns,agentrundecisions,leases,pods,events --output json").run(),
            operators.arg("--selector").arg(operator::SELECTOR).run(),
        ] {
            assert_eq!(shown.lines().find(|line| line.contains("card-number-42")), None);
        }
    };

    let status = run.waiting("AwaitingApproval");
    assert!(status.pending("charge")["subject"].is_null());
    assert_hidden();

    run.answer("Approve", status.request("charge")).applied();
    run.escalated("FailureBudgetExhausted");
    run.warning("FailureBudgetExhausted", &[]);
    assert_eq!(run.attempts_that("used:card-number-42"), [2]);
    assert_hidden();
}

#[test]
fn a_termination_message_is_not_quoted_once_a_step_was_sensitive() {
    let world = World::shared();
    let agent = Agent::new("agentrun step card --sensitive -- echo pin-4711; exit 3")
        .container(json!({"terminationMessagePolicy": "FallbackToLogsOnError"}))
        .spec(json!({"budget": {"failures": 0}}));
    let status = world.submit(&agent).escalated("FailureBudgetExhausted");
    assert!(status.message().contains("exit code 3"), "{}", status.message());
    assert!(!format!("{} {}", status.message(), status["attempts"]).contains("pin-4711"));
}
