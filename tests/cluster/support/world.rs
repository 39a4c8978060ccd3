//! What one test has to itself: a namespace, a bucket and a witness.

use std::thread;

use parking_lot::{RecursiveRwLock, RecursiveRwLockReadGuard, RecursiveRwLockWriteGuard};
use serde_json::{Value, json};

use super::{
    Agent, Bucket, Command, Kind, Run,
    api::Api,
    bucket::PREFIX,
    cluster::{self, Faults},
    list, merged, report, text, wait,
    witness::Witness,
};

/// Readers of this lock do not queue behind a waiting writer, so a test may hold two shared worlds.
static CLUSTER: RecursiveRwLock<()> = RecursiveRwLock::new(());

enum Access {
    Shared { _guard: RecursiveRwLockReadGuard<'static, ()> },
    Exclusive { _guard: RecursiveRwLockWriteGuard<'static, ()> },
}

/// Dropping it prints the namespace's state if the test failed, repairs the cluster if the test had
/// it alone, and deletes the namespace.
pub struct World {
    /// Also the name of the bucket.
    pub namespace: String,
    pub api: Api,
    pub witness: Witness,
    access: Access,
}

impl World {
    /// For a test that disturbs no other. Its store `default` is Ready.
    pub fn shared() -> Self {
        Self::without_store().with_default_store()
    }

    /// For a test that breaks a node, a service or the operator. Its store `default` is Ready.
    pub fn exclusive() -> Self {
        Self::new(Access::Exclusive { _guard: CLUSTER.write() }).with_default_store()
    }

    /// A shared world with nothing in its namespace.
    pub fn without_store() -> Self {
        Self::new(Access::Shared { _guard: CLUSTER.read() })
    }

    fn new(access: Access) -> Self {
        let namespace = namespace_for(thread::current().name().unwrap_or("test"));
        let world = Self { api: Api::connect(), witness: Witness::start(&namespace), namespace, access };
        world.apply(&json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": world.namespace, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
        }));
        wait::until("the default ServiceAccount", || world.get(Kind::ServiceAccount, "default").is_some());
        world
    }

    fn with_default_store(self) -> Self {
        self.apply_credentials(json!({}));
        self.apply_store(json!({}));
        self.wait_for_store("True");
        self
    }

    pub fn faults(&self) -> Faults {
        assert!(matches!(self.access, Access::Exclusive { .. }), "faults need World::exclusive()");
        Faults(())
    }

    pub fn bucket(&self) -> Bucket {
        Bucket::of(&self.namespace)
    }

    /// kubectl in this namespace.
    pub fn kubectl(&self, words: &str) -> Command {
        cluster::kubectl("--namespace").arg(&self.namespace).words(words)
    }

    /// The `kubectl apply` of a manifest, not yet run.
    pub fn applying(&self, manifest: &Value) -> Command {
        self.kubectl("apply --filename -").input(manifest)
    }

    #[track_caller]
    pub fn apply(&self, manifest: &Value) {
        self.applying(manifest).run();
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<Value> {
        self.api.get(kind, &self.namespace, name)
    }

    pub fn list(&self, kind: Kind, selector: &str) -> Option<Vec<Value>> {
        self.api.list(kind, &self.namespace, selector)
    }

    pub fn manifest(&self, agent: &Agent) -> Value {
        agent.clone().manifest(&self.witness.url_for(&agent.name))
    }

    /// Creates the run, or edits the one of that name.
    #[track_caller]
    pub fn submit(&self, agent: &Agent) -> Run<'_> {
        self.apply(&self.manifest(agent));
        self.run(&agent.name)
    }

    pub fn run(&self, name: &str) -> Run<'_> {
        Run { name: name.into(), world: self }
    }

    /// The Secret `s3`: the cluster's keys, with `changes` merged in.
    #[track_caller]
    pub fn apply_credentials(&self, changes: Value) {
        let keys = json!({
            "AWS_ACCESS_KEY_ID": cluster::setting("S3_ACCESS_KEY"),
            "AWS_SECRET_ACCESS_KEY": cluster::setting("S3_SECRET_KEY"),
        });
        let data = merged(keys, changes);
        self.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3"}, "stringData": data}),
        );
    }

    /// The store `default` on this world's bucket, with `changes` merged into `spec.s3`.
    pub fn store(&self, changes: Value) -> Value {
        let s3 = json!({
            "bucket": self.namespace,
            "prefix": PREFIX,
            "endpoint": cluster::setting("S3_ENDPOINT"),
            "forcePathStyle": true,
            "createBucket": true,
            "credentialsSecretRef": {"name": "s3"},
        });
        json!({
            "apiVersion": "agentrun.dev/v1alpha1",
            "kind": "CheckpointStore",
            "metadata": {"name": "default"},
            "spec": {"s3": merged(s3, changes)},
        })
    }

    #[track_caller]
    pub fn apply_store(&self, changes: Value) {
        self.apply(&self.store(changes));
    }

    /// Waits for the store `default` to be probed with the verdict `ready`, and gives the reason.
    #[track_caller]
    pub fn wait_for_store(&self, ready: &str) -> String {
        wait::for_some(&format!("the store to have Ready={ready}"), || {
            let store = self.get(Kind::Store, "default")?;
            let current = store["status"]["observedGeneration"] == store["metadata"]["generation"];
            let condition =
                list(&store["status"]["conditions"]).iter().find(|found| found["type"] == "Ready")?;
            (current && condition["status"] == ready).then(|| text(&condition["reason"]).to_owned())
        })
    }

    /// Has new pods refused, by the ResourceQuota `no-pods`.
    #[track_caller]
    pub fn forbid_pods(&self) {
        self.kubectl("create quota no-pods --hard pods=0").run();
        wait::until("the quota to be in force", || {
            self.get(Kind::Quota, "no-pods").is_some_and(|quota| quota["status"]["used"]["pods"].is_string())
        });
    }

    #[track_caller]
    pub fn allow_pods(&self) {
        self.kubectl("delete quota no-pods").run();
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", report::describe(self));
        }
        let repaired = match self.access {
            Access::Shared { .. } => Ok(()),
            Access::Exclusive { .. } => cluster::repair(&self.api),
        };
        let deleted = cluster::kubectl("delete namespace --wait=false --ignore-not-found")
            .arg(&self.namespace)
            .try_run();
        if let Err(problem) = repaired.and(deleted) {
            // A second panic would abort every test.
            assert!(thread::panicking(), "cannot clean up: {problem}");
            eprintln!("cannot clean up: {problem}");
        }
    }
}

/// The start of the test's name, and a random part.
fn namespace_for(test: &str) -> String {
    let name: String = test.rsplit("::").next().unwrap_or(test).replace('_', "-").chars().take(40).collect();
    format!("{}-{:06x}", name.trim_end_matches('-'), rand::random_range(0..1 << 24))
}
