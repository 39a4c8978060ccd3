//! Reads from a pod why its agent has not started.

use k8s_openapi::{
    api::core::v1::{ContainerStatus, Pod, PodStatus},
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::{
    crashes::{describe_crash, last_crash, terminated},
    parts::RUNTIME_CONTAINER,
    platforms::late_proxy,
};
use crate::{
    api::{Notice, Reason},
    handoff::PROBE_PORT,
};

/// What keeps the pod from starting, if the pod shows it.
pub(super) fn obstacle(pod: &Pod, status: &PodStatus, agent: Option<&ContainerStatus>) -> Option<Notice> {
    gate(pod).or_else(|| in_status(status, agent)).or_else(|| unanswerable_probe(pod))
}

/// The spec is read, since the pod's condition lags behind the removal of a gate.
fn gate(pod: &Pod) -> Option<Notice> {
    let gates: Vec<_> =
        pod.spec.as_ref()?.scheduling_gates.iter().flatten().map(|gate| &*gate.name).collect();
    let message = format!("its pod is held by the scheduling gate {}", gates.join(" and "));
    (!gates.is_empty()).then(|| Reason::SchedulingGated.notice(message))
}

/// Istio sends probes to its proxy, so the runtime's cannot pass if the proxy starts only after it has.
fn unanswerable_probe(pod: &Pod) -> Option<Notice> {
    let runtime =
        pod.spec.as_ref()?.init_containers.iter().flatten().find(|it| it.name == RUNTIME_CONTAINER)?;
    let port = &runtime.startup_probe.as_ref()?.http_get.as_ref()?.port;
    let why = late_proxy(pod).filter(|_| *port != IntOrString::Int(PROBE_PORT.into()))?;
    Some(Reason::ContainerConfigError.notice(why))
}

/// Whether the runtime has a postStart hook, and has ended at least once.
pub(super) fn has_hook_failed(pod: &Pod, runtime: &ContainerStatus) -> bool {
    let mut specs = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    let spec = specs.find(|spec| spec.name == RUNTIME_CONTAINER);
    let waiting = runtime.state.as_ref().and_then(|state| state.waiting.as_ref()?.reason.as_deref());
    spec.is_some_and(|spec| spec.lifecycle.as_ref().is_some_and(|hooks| hooks.post_start.is_some()))
        && (runtime.restart_count > 0
            || terminated(runtime).is_some()
            || waiting == Some("PostStartHookError"))
}

/// The sidecar that the kubelet may have stopped probing, so that it never starts the next container. Before
/// 1.33.6 and 1.34.2 it does that to one which exits before its startup probe has passed, and then shows it as
/// started (kubernetes/kubernetes#132826). A slow pull of the next image looks the same.
pub fn unprobed_sidecar(pod: &Pod) -> Option<&str> {
    let (specs, status) = (pod.spec.as_ref()?.init_containers.as_ref()?, pod.status.as_ref()?);
    let mut others = status.container_statuses.iter().flatten();
    let inits = status.init_container_statuses.as_ref()?;
    let is_untouched = |container: &ContainerStatus| {
        let waiting = container.state.as_ref().and_then(|state| state.waiting.as_ref());
        container.container_id.is_none()
            && waiting.is_some_and(|it| it.reason.as_deref() == Some("PodInitializing"))
    };
    let last = inits.iter().rfind(|init| !is_untouched(init)).filter(|_| others.all(is_untouched))?;
    let is_probed = specs.iter().any(|spec| spec.name == last.name && spec.startup_probe.is_some());
    let is_running = last.state.as_ref()?.running.is_some();
    (is_probed && is_running && last.restart_count > 0 && last.started == Some(true)).then_some(&last.name)
}

fn in_status(status: &PodStatus, agent: Option<&ContainerStatus>) -> Option<Notice> {
    let mut conditions = status.conditions.iter().flatten();
    if let Some(unplaced) =
        conditions.find(|condition| condition.type_ == "PodScheduled" && condition.status == "False")
    {
        return Some(Reason::Unschedulable.notice(unplaced.message.clone().unwrap_or_default()));
    }
    status.init_container_statuses.iter().flatten().chain(agent).find_map(|container| {
        // Between its restarts, a kubelet may show a sidecar as terminated and not as waiting.
        let is_down = container.state.as_ref()?.terminated.is_some() && container.restart_count > 0;
        if is_down && container.name.starts_with(RUNTIME_CONTAINER) {
            return Some(Reason::RuntimeCrashing.notice(describe_crash(last_crash(container)?)));
        }
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let (name, said) = (&container.name, waiting.message.as_deref().unwrap_or_default());
        Some(match waiting.reason.as_deref()? {
            "ContainerCreating" | "PodInitializing" => return None,
            "CrashLoopBackOff" if name.starts_with(RUNTIME_CONTAINER) => {
                Reason::RuntimeCrashing.notice(describe_crash(last_crash(container)?))
            }
            reason if reason.contains("Image") || reason == "RegistryUnavailable" => Reason::ImagePullFailed
                .notice(format!("cannot pull the image {} of container {name}: {said}", container.image)),
            reason => Reason::ContainerConfigError
                .notice(format!("cannot start the container {name} ({reason}): {said}")),
        })
    })
}
