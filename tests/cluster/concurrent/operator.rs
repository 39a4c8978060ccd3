//! The operator as something to run: its logs, its health endpoints and its rights.

use serde_json::Value;

use crate::support::{Agent, World, cluster, name_of, operator, text};

#[track_caller]
fn assert_json_lines(logs: &str) {
    assert!(!logs.is_empty(), "nothing was logged");
    for line in logs.lines() {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in {line}"));
        assert!(entry["level"].is_string() && entry["timestamp"].is_string(), "{line}");
    }
}

#[test]
fn the_operator_and_the_runtime_log_json() {
    let world = World::shared();
    let status = world.submit(&Agent::new("save 1")).succeeded();

    let leader = operator::wait_for_leader(&world.api).unwrap();
    let logs = cluster::kubectl("logs --namespace").arg(operator::NAMESPACE).arg(name_of(&leader)).run();
    // The last line of a log that is still being written may be incomplete.
    assert_json_lines(logs.rsplit_once('\n').unwrap_or_default().0);
    assert!(logs.contains(&world.namespace), "no line names the run's namespace");
    assert_json_lines(&world.kubectl("logs --container agentrun").arg(text(&status["podName"])).run());
}

#[test]
fn both_replicas_answer_their_health_endpoints() {
    let world = World::without_store();
    let pods = operator::ready_pods(&world.api);
    assert_eq!(pods.len(), 2);
    for pod in &pods {
        for endpoint in ["healthz", "readyz"] {
            let url = format!("http://{}:8081/{endpoint}", text(&pod["status"]["podIP"]));
            assert_eq!(ureq::get(&url).call().unwrap().status(), 200, "{url}");
        }
    }
}

#[test]
fn the_operator_may_not_list_secrets_or_enter_pods() {
    let world = World::without_store();
    let account = format!("system:serviceaccount:{}:{}", operator::NAMESPACE, operator::NAME);
    let can = |action| world.kubectl("auth can-i --as").arg(&account).words(action);

    assert_eq!(can("create pods").run().trim(), "yes");
    for action in
        ["list secrets", "watch secrets", "create pods --subresource=exec", "create agentrundecisions"]
    {
        assert_eq!(can(action).refusal().trim(), "no", "{action}");
    }
}
