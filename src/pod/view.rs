//! Reads a pod's status for the plan. Only the agent's container says how the agent fared: other
//! containers may run for ever, and the pod's phase is about them all.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodStatus};
use kube::ResourceExt;

use super::{
    crashes::{describe_crash, last_crash, terminated},
    final_save::after_final_save,
    parts::{
        ADDED_PROBE_ANNOTATION, LAGS_ANNOTATION, LEASE_DURATION_ANNOTATION, POD_SPEC_HASH_ANNOTATION,
        RUNTIME_CONTAINER,
    },
    starting::{has_hook_failed, obstacle},
};
use crate::{
    api::names::{AGENT_ANNOTATION, ATTEMPT_LABEL},
    handoff::{HALTED_EXIT_CODE, LIVENESS_PATH, STOPPED_MARK},
    journal::{Attempt, Cause, EndReason},
    plan::{AgentState, PodView, stopped_by_kubelet},
    util::text,
};

/// What a kubelet may take, beyond the grace period, to act on a failed probe.
const KILL_DELAY_SECONDS: i64 = 10;

pub fn of(pod: &Pod) -> PodView {
    let annotation = |name| pod.annotations().get(name).map_or("", String::as_str);
    let unset = PodStatus::default();
    let status = pod.status.as_ref().unwrap_or(&unset);
    let containers = status.container_statuses.as_deref().unwrap_or_default();
    let inits = status.init_container_statuses.as_deref().unwrap_or_default();
    let agent = containers.iter().find(|container| container.name == annotation(AGENT_ANNOTATION));
    let runtime = inits.iter().find(|container| container.name == RUNTIME_CONTAINER);
    let over = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
    let deleting = pod.metadata.deletion_timestamp.as_ref().map(|deadline| deadline.0);

    let active = !over
        && (containers.is_empty() || containers.iter().any(|container| terminated(container).is_none()));
    let exit = agent.and_then(terminated);
    // The kubelet stops the runtime next, so wait for its exit code, which shows whether it had halted.
    let awaits_runtime =
        !active && !over && runtime.zip(exit).is_some_and(|(runtime, exit)| may_have_halted(runtime, exit));
    let failed_init = inits.iter().filter(|init| over && exit.is_none() && !is_sidecar(pod, &init.name));
    let failed_init =
        failed_init.filter_map(|init| Some((init, terminated(init)?))).find(|(_, end)| end.exit_code != 0);
    let running = agent.and_then(|agent| agent.state.as_ref()?.running.as_ref());
    let agent_state = match (exit, failed_init, running) {
        (Some(exit), ..) if awaits_runtime => {
            AgentState::Running { since: exit.started_at.as_ref().map(|time| time.0) }
        }
        (Some(exit), ..) => after_final_save(pod, exit_cause("the agent", exit)).map_or(
            AgentState::Running { since: exit.started_at.as_ref().map(|time| time.0) },
            AgentState::Exited,
        ),
        (_, Some((init, exit)), _) => {
            AgentState::Exited(exit_cause(&format!("the init container {}", init.name), exit))
        }
        (.., Some(running)) => AgentState::Running { since: running.started_at.as_ref().map(|time| time.0) },
        _ => AgentState::NotStarted,
    };
    let interruption = by_cluster(status, deleting.is_some())
        .or_else(|| by_runtime(pod, runtime?, exit?).filter(|_| deleting.is_none() && !awaits_runtime))
        .or_else(|| {
            let unexplained = over && deleting.is_none() && !matches!(agent_state, AgentState::Exited(_));
            unexplained.then(|| Cause::new(EndReason::Evicted, "its pod ended without the agent exiting"))
        });

    PodView {
        name: pod.name_any(),
        uid: pod.uid().unwrap_or_default(),
        attempt: Attempt(
            pod.labels().get(ATTEMPT_LABEL).and_then(|number| number.parse().ok()).unwrap_or_default(),
        ),
        recipe: annotation(POD_SPEC_HASH_ANNOTATION).parse().ok(),
        lease_duration: Duration::from_millis(
            annotation(LEASE_DURATION_ANNOTATION).parse().unwrap_or_default(),
        ),
        node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
        active,
        agent: agent_state,
        exited_at: exit.and_then(|exit| Some(exit.finished_at.as_ref()?.0)),
        telling_container: failed_init
            .map_or(annotation(AGENT_ANNOTATION), |(init, _)| &init.name)
            .to_owned(),
        deleting,
        interruption,
        obstacle: obstacle(pod, status, agent),
        ignored_for: None,
        hook_failed: runtime.is_some_and(|runtime| has_hook_failed(pod, runtime)),
        runtime_down: runtime
            .and_then(last_crash)
            .filter(|_| runtime.and_then(restarted_at).is_none())
            .map(describe_crash),
        // After a restart, a kubelet neither restarts nor fails a pod whose containers or sandbox it has
        // lost.
        node_lost: inits.iter().filter_map(terminated).any(was_lost) || lost_its_sandbox(pod, status, inits),
    }
}

/// The state to go by in place of the agent's exit, while its runtime may hold work that it has acknowledged and
/// not committed.
pub fn awaiting_flush(pod: &Pod, view: &PodView) -> Option<AgentState> {
    let status = pod.status.as_ref().filter(|_| pod.annotations().contains_key(LAGS_ANNOTATION))?;
    let agent = status.container_statuses.iter().flatten().find(|it| it.name == view.telling_container)?;
    let runtime = status.init_container_statuses.iter().flatten().find(|it| it.name == RUNTIME_CONTAINER)?;
    let exit = terminated(agent).filter(|_| view.interruption.is_none() && view.deleting.is_none())?;
    let has_flushed = terminated(runtime).is_some_and(|end| end.exit_code == 0) && runtime.restart_count == 0;
    (!has_flushed).then(|| AgentState::Running { since: exit.started_at.as_ref().map(|time| time.0) })
}

/// Whether the template gives the agent a probe, for which the kubelet may stop it with nothing else to show for it.
pub fn has_own_probe(pod: &Pod) -> bool {
    let annotation = |name| pod.annotations().get(name).map_or("", String::as_str);
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    annotation(ADDED_PROBE_ANNOTATION) == "false"
        || containers.any(|it| it.name == annotation(AGENT_ANNOTATION) && it.startup_probe.is_some())
}

/// Whether the pod has lost its sandbox for good. With `restartPolicy: Never`, a pod gets no second sandbox
/// once it has a container, even one that has completed or never ran. A failing pod does not count, since the
/// kubelet also removes the sandbox just before it fails a pod.
fn lost_its_sandbox(pod: &Pod, status: &PodStatus, inits: &[ContainerStatus]) -> bool {
    let mut conditions = status.conditions.iter().flatten();
    let has_failed = |init: &ContainerStatus| {
        !is_sidecar(pod, &init.name) && terminated(init).is_some_and(|end| end.exit_code != 0)
    };
    conditions.any(|condition| condition.type_ == "PodReadyToStartContainers" && condition.status == "False")
        && inits.iter().any(|init| init.container_id.is_some())
        && status.reason.is_none()
        && !inits.iter().any(has_failed)
}

/// Whether this is the status that a kubelet gives a container that it cannot find after a node restart.
fn was_lost(end: &ContainerStateTerminated) -> bool {
    matches!(end.reason.as_deref(), Some("Unknown" | "ContainerStatusUnknown"))
}

fn is_sidecar(pod: &Pod, name: &str) -> bool {
    let mut inits = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    inits.any(|init| init.name == name && init.restart_policy.as_deref() == Some("Always"))
}

fn exit_cause(who: &str, exit: &ContainerStateTerminated) -> Cause {
    let code = exit.exit_code;
    let cause = match (code, exit.reason.as_deref()) {
        (0, _) if exit.message.as_ref().is_some_and(|said| said.contains(STOPPED_MARK)) => {
            stopped_by_kubelet()
        }
        (0, _) => Cause::new(EndReason::Completed, format!("{who} exited with exit code 0")),
        (_, Some("OOMKilled")) => Cause::new(
            EndReason::OOMKilled,
            format!("{who} ran out of memory and was killed (OOMKilled, exit code {code})"),
        ),
        _ if was_lost(exit) => {
            return Cause::new(EndReason::NodeLost, "its node lost the agent's container");
        }
        _ => {
            let detail =
                exit.message.as_deref().map(|message| format!(": {}", text::head(message.trim(), 512)));
            Cause::new(
                EndReason::Error,
                format!("{who} failed with exit code {code}{}", detail.unwrap_or_default()),
            )
        }
    };
    Cause { exit_code: Some(code), ..cause }
}

/// The cause, if Kubernetes evicted the pod or ended it for exceeding a limit.
fn by_cluster(status: &PodStatus, deleting: bool) -> Option<Cause> {
    let mut conditions = status.conditions.iter().flatten();
    // Kueue sets the second before it preempts a pod.
    let is_target = |type_: &str| matches!(type_, "DisruptionTarget" | "TerminationTarget");
    let target = conditions.find(|condition| is_target(&condition.type_) && condition.status == "True");
    // The condition is stale if the deletion that it announced never came.
    let target = target.filter(|target| deleting || target.reason.as_deref() == Some("TerminationByKubelet"));
    let (reason, message) = match target {
        Some(target) => (target.reason.as_deref()?, target.message.as_deref()),
        None if status.phase.as_deref() == Some("Failed") => {
            (status.reason.as_deref()?, status.message.as_deref())
        }
        None => return None,
    };
    let message = message.unwrap_or_default().trim();
    // `activeDeadlineSeconds` and storage limits are set by the template, so exceeding them is no disruption.
    let own_limit = reason == "DeadlineExceeded"
        || (target.is_none() && reason == "Evicted" && message.contains("limit"));
    Some(match own_limit {
        true => Cause::new(EndReason::Error, format!("its pod went over a limit ({reason}: {message})")),
        false => Cause::new(EndReason::Evicted, format!("its pod was evicted ({reason}: {message})")),
    })
}

/// When the runtime came back from its last crash, if it has.
fn restarted_at(runtime: &ContainerStatus) -> Option<jiff::Timestamp> {
    let state = runtime.state.as_ref()?;
    let stopped_cleanly =
        state.terminated.as_ref().filter(|end| end.exit_code == 0).map(|end| &end.started_at);
    Some(state.running.as_ref().map(|running| &running.started_at).or(stopped_cleanly)?.as_ref()?.0)
}

/// When the runtime restarted, if that was after the agent started and the kubelet has lost the record of how
/// the runtime had ended, as it may after a partition.
fn unexplained_restart(
    runtime: &ContainerStatus,
    exit: &ContainerStateTerminated,
) -> Option<jiff::Timestamp> {
    let is_explained = runtime.last_state.as_ref().is_some_and(|state| state.terminated.is_some());
    let began = exit.started_at.as_ref()?.0;
    restarted_at(runtime).filter(|restarted| runtime.restart_count > 0 && !is_explained && *restarted > began)
}

fn may_have_halted(runtime: &ContainerStatus, exit: &ContainerStateTerminated) -> bool {
    terminated(runtime).is_none() && unexplained_restart(runtime, exit).is_some()
}

/// The cause, if the agent ended while its runtime was down or had halted, which is then to blame. All the
/// times compared are by the node's clock, which can be set back. In doubt the runtime is blamed: that costs
/// a replay, whereas the opposite mistake is a false success.
fn by_runtime(pod: &Pod, runtime: &ContainerStatus, exit: &ContainerStateTerminated) -> Option<Cause> {
    let exited = exit.finished_at.as_ref()?.0;
    if may_have_halted(runtime, exit) || unexplained_restart(runtime, exit) >= Some(exited) {
        let why = "the runtime restarted under the agent, and its node no longer says why";
        return (!was_lost(exit)).then(|| Cause::new(EndReason::RuntimeStopped, why));
    }
    // The kubelet stops the runtime last. A node that shuts down without it signals all containers at once.
    let stopped =
        terminated(runtime).filter(|end| end.exit_code == 0).and_then(|end| end.finished_at.as_ref());
    let seems_finished = exit_cause("the agent", exit).reason == EndReason::Completed;
    if seems_finished && stopped.is_some_and(|stopped| stopped.0 < exited) {
        let why = "the runtime was stopped before the agent exited, as when its node shuts down";
        return Some(Cause::new(EndReason::RuntimeStopped, why));
    }
    let crash = last_crash(runtime)?;
    let was_down = restarted_at(runtime).is_none_or(|restarted| {
        exited <= restarted || was_being_stopped(pod, crash, restarted, exit) == Some(true)
    });
    let halted = crash.exit_code == i32::from(HALTED_EXIT_CODE);
    // When a node restarts, the agent and the runtime end together, and the agent's own status shows that.
    (halted || (was_down && !was_lost(exit)))
        .then(|| Cause::new(EndReason::RuntimeStopped, describe_crash(crash)))
}

/// Whether the runtime came back too late for the agent's liveness probe, and the agent then ended
/// within its grace period.
fn was_being_stopped(
    pod: &Pod,
    crash: &ContainerStateTerminated,
    restarted: jiff::Timestamp,
    exit: &ContainerStateTerminated,
) -> Option<bool> {
    let spec = pod.spec.as_ref()?;
    let name = pod.annotations().get(AGENT_ANNOTATION)?;
    let probe = spec.containers.iter().find(|agent| agent.name == *name)?.liveness_probe.as_ref()?;
    // An earlier release's pod has no annotation.
    let has_our_path = probe.http_get.as_ref()?.path.as_deref() == Some(LIVENESS_PATH);
    if !has_our_path && pod.annotations().get(ADDED_PROBE_ANNOTATION)? != "true" {
        return None;
    }
    let probe_window = (i64::from(probe.failure_threshold?) - 1) * i64::from(probe.period_seconds?);
    let grace = probe.termination_grace_period_seconds.or(spec.termination_grace_period_seconds)?;
    let [began, exited, crashed] = [&exit.started_at, &exit.finished_at, &crash.finished_at]
        .map(|time| Some(time.as_ref()?.0.as_second()));
    let (began, exited, crashed, restarted) = (began?, exited?, crashed?, restarted.as_second());
    // The timestamps are truncated to whole seconds, so allow one second of error.
    let was_brief = (0..probe_window - 1).contains(&(restarted - crashed));
    let came_before = crashed <= restarted && (restarted..=exited).contains(&began);
    Some(!was_brief && !came_before && exited - restarted <= grace.saturating_add(KILL_DELAY_SECONDS))
}

#[cfg(test)]
mod tests;
