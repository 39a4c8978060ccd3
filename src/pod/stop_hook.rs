//! Gives the agent's container the preStop hook of `agentrun pre-stop`, so that an agent which the
//! kubelet stops is not taken to have finished if it exits with 0.

use k8s_openapi::{
    api::core::v1::{Container, HTTPGetAction},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde_json::json;

use super::parts::typed;
use crate::{handoff, util::ambient::Id};

/// The shortest grace period. The kubelet runs no hook if the period is 0, and waits no longer than the
/// period.
const LEAST_GRACE_SECONDS: i64 = 3;

/// Leaves time for the hook in a pod whose agent has a probe of its own. The kubelet goes by the
/// probe's grace period if another container is to go on running, and otherwise by the pod's.
pub fn allow_time(agent: &mut Container, pod_grace: &mut Option<i64>) {
    let lengthen = |grace: &mut Option<i64>| *grace = grace.map(|grace| grace.max(LEAST_GRACE_SECONDS));
    for probe in agent.liveness_probe.iter_mut().chain(&mut agent.startup_probe) {
        lengthen(&mut probe.termination_grace_period_seconds);
        lengthen(pod_grace);
    }
}

/// Tells one of our programs in the agent's container where to leave a message for the pod's status.
pub fn message_path_flag(agent: &Container) -> String {
    let path = agent.termination_message_path.as_deref().filter(|path| !path.is_empty());
    format!("--message-path={}", path.unwrap_or("/dev/termination-log"))
}

/// Sets the agent's preStop hook to `agentrun pre-stop`, which also runs the template's own hook.
pub fn add(agent: &mut Container, journal: Id) -> Result<(), String> {
    let mut command = vec![
        format!("{}/agentrun", handoff::BIN_FOLDER),
        "pre-stop".into(),
        message_path_flag(agent),
        format!("--tell=http://127.0.0.1:{}{}/{journal}", handoff::PROBE_PORT, handoff::AGENT_STOPPED_PATH),
    ];
    if let Some(mut own) = agent.lifecycle.as_mut().and_then(|lifecycle| lifecycle.pre_stop.take()) {
        if let Some(action) = &mut own.http_get {
            resolve_address(agent, action)?;
        }
        command.push(format!("--then={}", json!(own)));
    }
    agent.lifecycle.get_or_insert_default().pre_stop = Some(typed(json!({"exec": {"command": command}}))?);
    Ok(())
}

/// Gives an `httpGet` hook what the kubelet would have resolved: a named port's number, and the pod's IP.
fn resolve_address(agent: &mut Container, action: &mut HTTPGetAction) -> Result<(), String> {
    if let IntOrString::String(name) = &action.port {
        let named = agent.ports.iter().flatten().find(|port| port.name.as_ref() == Some(name));
        if let Some(number) = named.map(|port| port.container_port).or_else(|| name.parse().ok()) {
            action.port = IntOrString::Int(number);
        }
    }
    let address = json!({"fieldRef": {"fieldPath": "status.podIP"}});
    let variable = typed(json!({"name": handoff::POD_IP_VARIABLE, "valueFrom": address}))?;
    agent.env.get_or_insert_default().push(variable);
    Ok(())
}
