//! The names and labels of what belongs to a run.

use kube::ResourceExt;

use super::AgentRun;
use crate::util::ambient::Id;

/// The run's name, on everything that the operator makes for it.
pub const RUN_LABEL: &str = "agentrun.dev/run";
/// On a pod: its attempt, and the Lease that it runs under.
pub const ATTEMPT_LABEL: &str = "agentrun.dev/attempt";
pub const LEASE_LABEL: &str = "agentrun.dev/lease";
/// The run's full name and UID, which stay when an owner reference is removed.
pub const NAME_ANNOTATION: &str = "agentrun.dev/run-name";
pub const UID_ANNOTATION: &str = "agentrun.dev/run-uid";
/// On the Lease that lists the holders of a concurrency key's places: the key.
pub const QUEUE_LABEL: &str = "agentrun.dev/queue";
/// On a pod: the container that was the agent's when it was made, whatever the spec says by now.
pub const AGENT_ANNOTATION: &str = "agentrun.dev/agent-container";
pub const FINALIZER: &str = "agentrun.dev/journal";
/// The longest name of a run that leaves room for a hash and an attempt in a pod's host name.
const WHOLE_NAME: usize = 44;

fn hash(text: &str, bytes: usize) -> String {
    Id::digest(&[text.as_bytes()]).short(bytes)
}

/// An object's finalizers, with ours added or removed.
pub fn finalizers(metadata: &kube::core::ObjectMeta, with_ours: bool) -> Vec<String> {
    let others = metadata.finalizers.iter().flatten().filter(|name| *name != FINALIZER).cloned();
    others.chain(with_ours.then(|| FINALIZER.into())).collect()
}

/// The start of a name, fit to have `-something` added.
pub fn stem(name: &str, limit: usize) -> &str {
    name[..name.floor_char_boundary(limit)].trim_end_matches(['-', '.'])
}

impl AgentRun {
    pub fn owner_id(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// The namespace. `namespace` is taken by kube's `ResourceExt`, which gives an `Option`.
    pub fn namespace_name(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn run_id(&self) -> &str {
        self.spec.run_id.as_deref().unwrap_or(self.owner_id())
    }

    pub fn label(&self) -> String {
        let name = self.name_any();
        if name.len() <= 63 { name } else { format!("{}-{}", stem(&name, 46), hash(&name, 8)) }
    }

    pub fn lease_name(&self) -> String {
        format!("agentrun-{}", hash(self.run_id(), 12))
    }

    /// Of the Lease of its concurrency key.
    pub fn queue_name(&self) -> Option<String> {
        Some(format!("agentrun-queue-{}", hash(&self.spec.concurrency.as_ref()?.key, 10)))
    }

    /// Of the ServiceAccount, Role, RoleBinding and token Secret that the runtime uses.
    pub fn identity_name(&self) -> String {
        format!("agentrun-runtime-{}", hash(self.owner_id(), 10))
    }

    /// An attempt has one name for its pod, so that creating it twice makes one.
    ///
    /// Where that holds the run's whole name, its hash only has to tell runs of one name apart. Any
    /// number of runs can share a name that is cut or has lost its dots, and those get a longer hash.
    /// The first release gave them the short one, so an attempt that it has announced keeps that.
    pub fn pod_name(&self, attempt: u32) -> String {
        let name = self.name_any();
        let with = |stem_length, hash_bytes| {
            format!(
                "{}-{}-{attempt}",
                stem(&name, stem_length).replace('.', "-"),
                hash(self.owner_id(), hash_bytes)
            )
        };
        let short = with(WHOLE_NAME, 3);
        let mut shown = self.status.iter().flat_map(|status| &status.attempts);
        let is_whole = name.len() <= WHOLE_NAME && !name.contains('.');
        if is_whole || shown.any(|shown| shown.pod_name.as_ref() == Some(&short)) {
            short
        } else {
            with(34, 8)
        }
    }

    /// A digest of what an attempt's pod is made from.
    pub fn pod_spec_hash(&self) -> Id {
        let input = self.spec.input.as_ref().map_or("", |input| input.text());
        let agent = self.spec.agent_container.as_deref().unwrap_or_default();
        let workspace = serde_json::to_vec(&self.spec.workspace).unwrap_or_default();
        let named = self.spec.template_ref.as_ref().map_or("", |reference| &reference.name);
        let template = self.spec.template.as_ref().map_or(named, |template| template.0.text());
        Id::digest(&[template.as_bytes(), input.as_bytes(), agent.as_bytes(), &workspace])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::json;

    use super::*;

    const PREFIX: &str = "nightly-customer-report-for-the-emea-region-2026";

    fn run(name: &str, uid: &str) -> AgentRun {
        serde_json::from_value(json!({"metadata": {"name": name, "uid": uid}, "spec": {}})).unwrap()
    }

    #[test]
    fn runs_with_one_long_prefix_have_pod_names_of_their_own() {
        // With 24 bits of hash, about twelve pairs of these would clash.
        let names: HashSet<String> = (0..20_000)
            .map(|number| run(&format!("{PREFIX}-{number}"), &number.to_string()).pod_name(u32::MAX))
            .collect();
        assert_eq!(names.len(), 20_000);
        assert!(names.iter().all(|name| name.len() <= 63));
    }

    #[test]
    fn a_pod_keeps_the_name_that_the_first_release_gave_it() {
        assert_eq!(run("orders", "uid").pod_name(1), format!("orders-{}-1", hash("uid", 3)));

        let (mut long, old) = (run(PREFIX, "uid"), format!("{}-{}-1", &PREFIX[..43], hash("uid", 3)));
        long.status = serde_json::from_value(json!({"attempts": [{"number": 1, "podName": old}]})).unwrap();
        assert_eq!(long.pod_name(1), old);
        assert_eq!(long.pod_name(2), format!("{}-{}-2", &PREFIX[..34], hash("uid", 8)));
    }
}
