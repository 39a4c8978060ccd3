//! Reads from the API server through `kubectl proxy`. Tests poll, and a kubectl process for each
//! look would take the processors that the cluster needs.

use std::{
    io::{BufRead, BufReader},
    process::ChildStdout,
    time::Duration,
};

use serde_json::Value;

use super::{cluster, command::Daemon, list, name_of, text};

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Run,
    Store,
    Decision,
    Pod,
    Lease,
    Event,
    Secret,
    ServiceAccount,
    Quota,
    Deployment,
}

impl Kind {
    fn path(self, namespace: &str) -> String {
        let (group, plural) = match self {
            Self::Run => ("apis/agentrun.dev/v1alpha1", "agentruns"),
            Self::Store => ("apis/agentrun.dev/v1alpha1", "checkpointstores"),
            Self::Decision => ("apis/agentrun.dev/v1alpha1", "agentrundecisions"),
            Self::Pod => ("api/v1", "pods"),
            Self::Lease => ("apis/coordination.k8s.io/v1", "leases"),
            Self::Event => ("api/v1", "events"),
            Self::Secret => ("api/v1", "secrets"),
            Self::ServiceAccount => ("api/v1", "serviceaccounts"),
            Self::Quota => ("api/v1", "resourcequotas"),
            Self::Deployment => ("apis/apps/v1", "deployments"),
        };
        format!("{group}/namespaces/{namespace}/{plural}")
    }
}

pub struct Api {
    url: String,
    client: ureq::Agent,
    _proxy: (Daemon, BufReader<ChildStdout>),
}

impl Api {
    pub fn connect() -> Self {
        let (daemon, output) = cluster::kubectl("proxy --port=0").start();
        let (mut output, mut greeting) = (BufReader::new(output), String::new());
        output.read_line(&mut greeting).unwrap();
        let Some(address) = greeting.trim().strip_prefix("Starting to serve on ") else {
            panic!("kubectl proxy said {greeting:?}");
        };
        let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_secs(20)));
        Self { url: format!("http://{address}"), client: config.build().into(), _proxy: (daemon, output) }
    }

    /// `None` if there is no such object, or no answer.
    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Value> {
        self.read_json(&format!("{}/{name}", kind.path(namespace)))
    }

    /// `None` if there is no answer. An empty selector takes every object.
    pub fn list(&self, kind: Kind, namespace: &str, selector: &str) -> Option<Vec<Value>> {
        let path = format!("{}?labelSelector={}", kind.path(namespace), selector.replace('=', "%3D"));
        Some(list(&self.read_json(&path)?["items"]).to_vec())
    }

    /// Every version that `object` has had since it was read, which must have been recently.
    pub fn versions_after(&self, kind: Kind, object: &Value) -> Vec<Value> {
        let path = format!(
            "{}?watch=true&timeoutSeconds=1&fieldSelector=metadata.name%3D{}&resourceVersion={}",
            kind.path(text(&object["metadata"]["namespace"])),
            name_of(object),
            text(&object["metadata"]["resourceVersion"]),
        );
        let changes = self.read(&path).unwrap();
        changes.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["object"].take()).collect()
    }

    /// Calls the Eviction API, as a node drain or an autoscaler does.
    pub fn evict(&self, namespace: &str, pod: &str) {
        let eviction =
            serde_json::json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let url = format!("{}/{}/{pod}/eviction", self.url, Kind::Pod.path(namespace));
        self.client.post(url).content_type("application/json").send(eviction.to_string()).unwrap();
    }

    fn read_json(&self, path: &str) -> Option<Value> {
        serde_json::from_str(&self.read(path).ok()?).ok()
    }

    fn read(&self, path: &str) -> Result<String, ureq::Error> {
        self.client.get(format!("{}/{path}", self.url)).call()?.body_mut().read_to_string()
    }
}
