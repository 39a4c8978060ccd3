//! The installed operator.

use serde_json::Value;

use super::{Command, Kind, api::Api, cluster, list, name_of, text, wait};

pub const NAMESPACE: &str = "agentrun-system";
pub const SELECTOR: &str = "app.kubernetes.io/name=agentrun";

/// Of the Deployment, its ServiceAccount and the leader's Lease.
pub const NAME: &str = "agentrun-operator";

const REPLICAS: usize = 2;

pub fn helm(words: &str) -> Command {
    cluster::client("helm").words(words).words("--wait --timeout 2m --namespace").arg(NAMESPACE)
}

/// Installs the chart with the values that `hack/dev-up` gives it.
pub fn install() -> Command {
    helm("upgrade --install agentrun charts/agentrun --force-conflicts")
        .words("--values hack/manifests/operator-values.yaml")
}

pub fn lease(api: &Api) -> Option<Value> {
    api.get(Kind::Lease, NAMESPACE, NAME)
}

pub fn ready_pods(api: &Api) -> Vec<Value> {
    let mut pods = api.list(Kind::Pod, NAMESPACE, SELECTOR).unwrap_or_default();
    pods.retain(|pod| {
        let ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        pod["metadata"]["deletionTimestamp"].is_null() && list(&pod["status"]["conditions"]).iter().any(ready)
    });
    pods
}

/// The pod of a leader that is seen to renew its Lease.
pub fn wait_for_leader(api: &Api) -> Result<Value, String> {
    let mut first_seen = None;
    wait::within(wait::PATIENCE, "a ready operator to renew the leader's Lease", || {
        let spec = lease(api)?["spec"].take();
        if *first_seen.get_or_insert_with(|| spec["renewTime"].clone()) == spec["renewTime"] {
            return None;
        }
        ready_pods(api).into_iter().find(|pod| text(&spec["holderIdentity"]).starts_with(name_of(pod)))
    })
}

pub(super) fn restore(api: &Api) -> Result<(), String> {
    if api.get(Kind::Deployment, NAMESPACE, NAME).is_none() {
        install().try_run()?;
    }
    let all_ready = || (ready_pods(api).len() == REPLICAS).then_some(());
    wait::within(2 * wait::PATIENCE, "both operator replicas to be ready", all_ready)?;
    wait_for_leader(api).map(drop)
}
