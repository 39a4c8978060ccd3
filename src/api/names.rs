//! The names and labels of what belongs to a run.

use std::collections::BTreeMap;

use kube::ResourceExt;

use super::AgentRun;
use crate::util::ambient::Id;

/// The label with the run's name, on every object that the operator creates for the run.
pub const RUN_LABEL: &str = "agentrun.dev/run";
/// The label with a pod's attempt number.
pub const ATTEMPT_LABEL: &str = "agentrun.dev/attempt";
/// The label with the name of the Lease that a pod runs under.
pub const LEASE_LABEL: &str = "agentrun.dev/lease";
/// The annotation with the run's full name. It stays when an owner reference is removed.
pub const NAME_ANNOTATION: &str = "agentrun.dev/run-name";
/// The annotation with the run's UID. It stays when an owner reference is removed.
pub const UID_ANNOTATION: &str = "agentrun.dev/run-uid";
/// The label with a concurrency key, on the Lease that lists the runs which hold a place under that key.
pub const QUEUE_LABEL: &str = "agentrun.dev/queue";
/// The annotation that names a pod's agent container as of the pod's creation, despite later spec edits.
pub const AGENT_ANNOTATION: &str = "agentrun.dev/agent-container";
/// The annotation of a Rewind, with the journal's count of effects as its author last saw it.
pub const EFFECTS_SEEN_ANNOTATION: &str = "agentrun.dev/effects-seen";
/// The label with the name of the CronAgentRun that a run belongs to.
pub const CRON_LABEL: &str = "agentrun.dev/cron";
/// The annotation with the time of a run's tick. A run that was triggered by hand has none.
pub const TICK_ANNOTATION: &str = "agentrun.dev/scheduled-at";
/// The label with the name of a child's parent.
pub const PARENT_LABEL: &str = "agentrun.dev/parent";
/// The label with the name of the run at the top of a child's tree.
pub const ROOT_LABEL: &str = "agentrun.dev/root";
/// The annotation that ties a child to the record that spawned it.
pub const LINEAGE_ANNOTATION: &str = "agentrun.dev/lineage";
pub const FINALIZER: &str = "agentrun.dev/journal";
/// The longest name of a run that leaves room for a hash and an attempt in a pod's host name.
const MAX_UNTRUNCATED_NAME: usize = 44;

fn hash(text: &str, bytes: usize) -> String {
    Id::digest(&[text.as_bytes()]).short(bytes)
}

/// The name of the Lease for a concurrency key.
pub fn queue_name(key: &str) -> String {
    format!("agentrun-queue-{}", hash(key, 10))
}

/// An object's finalizers, with ours added or removed.
pub fn finalizers(metadata: &kube::core::ObjectMeta, with_ours: bool) -> Vec<String> {
    let others = metadata.finalizers.iter().flatten().filter(|name| *name != FINALIZER).cloned();
    others.chain(with_ours.then(|| FINALIZER.into())).collect()
}

/// Truncates a name to `limit` bytes, and trims it so that `-suffix` can be appended.
pub fn stem(name: &str, limit: usize) -> &str {
    name[..name.floor_char_boundary(limit)].trim_end_matches(['-', '.'])
}

/// Any text as a DNS label of at most `limit` bytes, which is empty if it has no letter or digit.
pub fn dns_label(text: &str, limit: usize) -> String {
    let name = text.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    stem(name.trim_start_matches('-'), limit).to_owned()
}

impl AgentRun {
    /// The object's UID, which identifies it as the owner of a journal.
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

    /// The value of [`RUN_LABEL`]: the run's name, shortened with a hash if it is too long for a label.
    pub fn label(&self) -> String {
        let name = self.name_any();
        if name.len() <= 63 { name } else { format!("{}-{}", stem(&name, 46), hash(&name, 8)) }
    }

    /// The value of [`ROOT_LABEL`] on the run's children.
    pub fn root_label(&self) -> String {
        self.labels().get(ROOT_LABEL).cloned().unwrap_or_else(|| self.label())
    }

    /// The labels that a child or a fork takes over. Ours are left out, and so are those by which a deployment tool
    /// claims an object, and would prune it.
    pub fn inheritable_labels(&self) -> BTreeMap<String, String> {
        let claims = [
            "agentrun.dev/",
            "argoproj.io/",
            "fluxcd.io/",
            "helm.sh/",
            "applyset.kubernetes.io/",
            "app.kubernetes.io/instance",
            "app.kubernetes.io/managed-by",
        ];
        let mut labels = self.labels().clone();
        labels.retain(|name, _| !claims.iter().any(|claim| name.contains(claim)));
        labels
    }

    pub fn lease_name(&self) -> String {
        format!("agentrun-{}", hash(self.run_id(), 12))
    }

    /// The name of the Lease for the run's concurrency key, if the run has a key.
    pub fn queue_name(&self) -> Option<String> {
        Some(queue_name(&self.spec.concurrency.as_ref()?.key))
    }

    /// The name of the ServiceAccount, Role, RoleBinding and token Secret that the runtime uses.
    pub fn identity_name(&self) -> String {
        format!("agentrun-runtime-{}", hash(self.owner_id(), 10))
    }

    /// The name of an attempt's pod. It is deterministic, so that a repeated create makes only one pod.
    ///
    /// If the pod name holds the run's whole name, a short hash is enough to tell runs of that name apart.
    /// Any number of runs can share a name that is truncated or has lost its dots, so those get a longer
    /// hash. The first release always used the short hash, so a pod name that is in the status already is
    /// kept.
    pub fn pod_name(&self, attempt: u32) -> String {
        let name = self.name_any();
        let with = |stem_length, hash_bytes| {
            format!(
                "{}-{}-{attempt}",
                stem(&name, stem_length).replace('.', "-"),
                hash(self.owner_id(), hash_bytes)
            )
        };
        let short = with(MAX_UNTRUNCATED_NAME, 3);
        let mut shown = self.status.iter().flat_map(|status| &status.attempts);
        let is_whole = name.len() <= MAX_UNTRUNCATED_NAME && !name.contains('.');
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
        let hash = Id::digest(&[template.as_bytes(), input.as_bytes(), agent.as_bytes(), &workspace]);
        // Pods of the first release have the hash without these fields.
        let hash = match (&self.spec.gateway, &self.spec.resume_command[..]) {
            (None, []) => hash,
            later => Id::digest(&[&hash.0, &serde_json::to_vec(&later).unwrap_or_default()]),
        };
        let runtime = self.spec.runtime.as_ref().and_then(|runtime| serde_json::to_vec(runtime).ok());
        runtime.map_or(hash, |runtime| Id::digest(&[&hash.0, &runtime]))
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
