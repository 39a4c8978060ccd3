//! Manifests of runs whose agents are shell scripts.

use serde_json::{Value, json};

use super::{cluster::WORKERS, merged};

pub const BUSYBOX: &str = "agentrun.local/busybox:test";

/// Does a step and a checkpoint several times a second, until the gate `finish` opens.
pub const STEADY: &str = r#"
    resume
    until opened finish; do
        n=$((n + 1))
        work "step-$n"
        save "$n"
        sleep 0.2
    done
    agentrun complete "{\"steps\": $n}"
"#;

/// A run that passes the restricted Pod Security level, retries after a second, and keeps off the
/// operator's node. The methods that take JSON merge it in.
#[derive(Clone)]
#[must_use]
pub struct Agent {
    pub name: String,
    manifest: Value,
}

impl Agent {
    /// `script` runs under `sh -eu`, with the functions of `agent.sh`.
    pub fn new(script: &str) -> Self {
        let script = format!("{}{script}", include_str!("agent.sh"));
        // Kubernetes expands `$(NAME)` in a command, and reads `$$` as `$`.
        let agent = Self::container_running("agent", &["sh", "-euc", &script.replace('$', "$$")]);
        let workers = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": WORKERS});
        let manifest = json!({
            "apiVersion": "agentrun.dev/v1alpha1",
            "kind": "AgentRun",
            "spec": {
                "backoff": {"initial": "1s", "max": "1s"},
                "template": {"spec": {
                    "containers": [agent],
                    "terminationGracePeriodSeconds": 3,
                    "securityContext": {
                        "runAsNonRoot": true,
                        "runAsUser": 1000,
                        "seccompProfile": {"type": "RuntimeDefault"},
                    },
                    "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {
                        "nodeSelectorTerms": [{"matchExpressions": [workers]}],
                    }}},
                }},
            },
        });
        Self { name: "run".into(), manifest }
    }

    pub fn container_running(name: &str, command: &[&str]) -> Value {
        json!({
            "name": name,
            "image": BUSYBOX,
            "command": command,
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        })
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn spec(self, patch: Value) -> Self {
        Self { manifest: merged(self.manifest, json!({"spec": patch})), ..self }
    }

    pub fn pod(self, patch: Value) -> Self {
        self.spec(json!({"template": {"spec": patch}}))
    }

    /// Changes the agent's container.
    pub fn container(mut self, patch: Value) -> Self {
        let agent = self.containers().last_mut().unwrap();
        *agent = merged(agent.take(), patch);
        self
    }

    /// Puts another container before the agent's.
    pub fn after(mut self, container: Value) -> Self {
        self.containers().insert(0, container);
        self
    }

    pub fn lease_seconds(self, seconds: u64) -> Self {
        self.spec(json!({"leaseDuration": format!("{seconds}s")}))
    }

    pub fn grace_seconds(self, seconds: u64) -> Self {
        self.pod(json!({"terminationGracePeriodSeconds": seconds}))
    }

    pub fn only_on(self, node: &str) -> Self {
        self.pod(json!({"nodeSelector": {"kubernetes.io/hostname": node}}))
    }

    pub(super) fn manifest(mut self, witness: &str) -> Value {
        if let Some(agent) = self.containers().last_mut() {
            agent["env"] = json!([{"name": "WITNESS", "value": witness}]);
        }
        merged(self.manifest, json!({"metadata": {"name": self.name}}))
    }

    fn containers(&mut self) -> &mut Vec<Value> {
        self.manifest["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap()
    }
}
