//! The pod that the operator makes from a template.

use serde_json::json;

use crate::support::{Agent, Spent, World, list, wait};

#[test]
fn the_pod_keeps_what_the_template_says() {
    let world = World::shared();
    let probe = json!({"exec": {"command": ["true"]}, "periodSeconds": 7});
    let metadata = json!({"labels": {"team": "orders"}, "annotations": {"example.com/owner": "ada"}});
    let agent = Agent::new("gate finish").spec(json!({"template": {"metadata": metadata}})).container(
        json!({"livenessProbe": probe, "resources": {"limits": {"cpu": 0.5}, "requests": {"cpu": 0.01}}}),
    );
    let run = world.submit(&agent);

    let pod = run.pod();
    assert_eq!(pod["metadata"]["labels"]["team"], "orders");
    assert_eq!(pod["metadata"]["labels"]["agentrun.dev/run"], "run");
    assert_eq!(pod["metadata"]["labels"]["agentrun.dev/attempt"], "1");
    assert_eq!(pod["metadata"]["annotations"]["example.com/owner"], "ada");
    let container = &pod["spec"]["containers"][0];
    assert_eq!(container["resources"]["limits"]["cpu"], "500m");
    assert_eq!(container["livenessProbe"]["exec"], probe["exec"]);
    assert_eq!(container["livenessProbe"]["periodSeconds"], 7);
    run.finish();
}

#[test]
fn an_agent_that_uses_no_protocol_is_retried_and_succeeds() {
    let world = World::shared();
    let plain = Agent::new("").container(json!({"command": ["sh", "-c", "[ $AGENTRUN_ATTEMPT = 2 ]"]}));

    let status = world.submit(&plain).succeeded();

    assert_eq!(status.endings(), ["Error", "Completed"]);
    assert_eq!(status.spent(), Spent::failures(1));
}

#[test]
fn the_verbs_run_in_an_image_with_no_libc_or_shell_under_any_user() {
    let world = World::shared();
    let command = ["/agentrun/bin/agentrun", "complete", r#"{"from": "scratch"}"#];
    let bare = Agent::new("")
        .container(json!({"image": "agentrun.local/agentrun:dev", "command": command}))
        .container(json!({"securityContext": {"readOnlyRootFilesystem": true}}))
        .pod(json!({"securityContext": {"runAsUser": 1_000_730_000, "runAsGroup": 54321}}));

    let status = world.submit(&bare).succeeded();

    assert_eq!(status["outputs"]["from"], "scratch");
    assert_eq!(status.endings(), ["Completed"]);
}

#[test]
fn a_container_that_never_exits_does_not_keep_the_run_open() {
    let world = World::shared();
    let mesh = Agent::container_running("mesh", &["sleep", "inf"]);
    let run = world.submit(&Agent::new("gate finish").after(mesh).spec(json!({"agentContainer": "agent"})));
    run.pod();

    assert_eq!(run.finish().endings(), ["Completed"]);
    run.wait_until_no_pod_runs();
}

#[test]
fn another_containers_failure_does_not_end_the_attempt() {
    let world = World::shared();
    let helper = Agent::container_running("helper", &["false"]);
    let agent = Agent::new("gate finish").after(helper).spec(json!({"agentContainer": "agent"}));
    let run = world.submit(&agent.lease_seconds(9));

    wait::until("the helper to fail", || {
        let pod = run.pod();
        list(&pod["status"]["containerStatuses"])
            .iter()
            .any(|status| status["state"]["terminated"]["exitCode"] == 1)
    });
    run.wait_for_renewals(1);

    assert_eq!(run.finish().endings(), ["Completed"]);
}

#[test]
fn an_init_container_that_outlasts_the_lease_is_not_a_lost_pod() {
    let world = World::shared();
    let slow = Agent::container_running("prepare", &["sleep", "10"]);
    let run = world.submit(&Agent::new("true").pod(json!({"initContainers": [slow]})).lease_seconds(6));

    assert_eq!(run.succeeded().endings(), ["Completed"]);
}

#[test]
fn the_agents_program_is_small_and_still_has_every_command() {
    let world = World::shared();
    let script = "
        test ! -e /agentrun/bin/whole
        agentrun openapi >/tmp/description
        grep -q /v1/steps/begin /tmp/description
        test $(($(wc -c </agentrun/bin/agentrun) * 2)) -lt $(wc -c </agentrun/bin/whole/agentrun)
        agentrun stepp 2>&1 | grep -q 'unrecognized subcommand'
    ";
    let run = world.submit(&Agent::new(script).spec(json!({"budget": {"failures": 0}})));
    assert_eq!(run.succeeded().endings(), ["Completed"]);
}
