//! The agent gets no credentials, and the runtime's token is good for one Lease.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::{Agent, Command, Kind, Run, World, assert_mentions, cluster, list, name_of, wait};

fn token_of(world: &World, run: &Run) -> String {
    let secret = wait::for_some("the runtime's token", || {
        run.owned(Kind::Secret)?.into_iter().find(|secret| secret["data"]["token"].is_string())
    });
    world
        .kubectl("get secret")
        .arg(name_of(&secret))
        .arg("--output=go-template={{.data.token | base64decode}}")
        .run()
}

/// kubectl with a token and no other identity.
struct Bearer(NamedTempFile);

impl Bearer {
    fn new(world: &World, token: &str) -> Self {
        let config = cluster::kubectl("config view --minify --flatten --output json").run();
        let mut config: Value = serde_json::from_str(&config).unwrap();
        config["users"][0]["user"] = json!({"token": token});
        config["contexts"][0]["context"]["namespace"] = json!(world.namespace);
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, config.to_string()).unwrap();
        Self(file)
    }

    fn kubectl(&self, words: &str) -> Command {
        cluster::kubectl("--kubeconfig").arg(self.0.path()).words(words)
    }

    fn update(&self, object: &Value) -> Command {
        // The items of a list do not say what they are.
        let mut lease = object.clone();
        (lease["apiVersion"], lease["kind"]) = ("coordination.k8s.io/v1".into(), "Lease".into());
        self.kubectl("replace --dry-run=server --validate=false --filename -").input(&lease)
    }
}

#[test]
fn the_agent_sees_neither_the_buckets_keys_nor_a_token() {
    let world = World::shared();
    let script = r#"
        {
            env
            find / \( -path /proc -o -path /sys -o -path /dev -o -path /tmp \) -prune -o -type f -size -64k -print |
                while read -r file; do echo "$file"; tr -d '\000' <"$file" || true; done
        } | report visible
        gate finish
    "#;
    let run = world.submit(&Agent::new(script));

    let visible = run.heard("visible").body;
    assert_mentions(&visible, &["AGENTRUN_URL=", "nameserver"]);
    for secret in [cluster::setting("S3_SECRET_KEY"), token_of(&world, &run), "serviceaccount".into()] {
        assert!(!visible.contains(&secret), "the agent can read {secret}");
    }

    let spec = run.pod()["spec"].take();
    assert!(!spec.to_string().contains(&cluster::setting("S3_SECRET_KEY")), "the pod's spec holds the key");
    for mount in list(&spec["containers"][0]["volumeMounts"]) {
        let volume = list(&spec["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
        assert!(volume["secret"].is_null() && volume["projected"].is_null(), "the agent mounts {volume}");
    }
    run.finish();
}

#[test]
fn a_template_that_asks_for_its_service_accounts_token_gets_it() {
    let world = World::shared();
    let script = "report token </var/run/secrets/kubernetes.io/serviceaccount/token; gate finish";
    let run = world.submit(&Agent::new(script).pod(json!({"automountServiceAccountToken": true})));

    let agent = Bearer::new(&world, &run.heard("token").body);

    let account = format!("system:serviceaccount:{}:default", world.namespace);
    assert_mentions(&agent.kubectl("auth whoami").run(), &[&account]);
    assert_mentions(&agent.update(&run.lease()).refusal(), &["Forbidden"]);
    run.finish();
}

#[test]
fn the_runtimes_token_reaches_only_its_own_lease_and_log_and_ends_with_the_run() {
    let world = World::shared();
    let [run, other] = ["run", "other"].map(|name| world.submit(&Agent::new("gate finish").named(name)));
    let pod = run.pod();
    let other_pod = other.pod();
    let runtime = Bearer::new(&world, &token_of(&world, &run));

    // A renewal between the read and the update is a conflict.
    wait::until("the token to update its Lease", || runtime.update(&run.lease()).try_run().is_ok());
    assert_mentions(&runtime.update(&other.lease()).refusal(), &["Forbidden", "cannot update"]);
    let log_of = |pod| {
        runtime.kubectl(&format!(
            "get --raw /api/v1/namespaces/{}/pods/{}/log?container=agentrun",
            world.namespace,
            name_of(pod)
        ))
    };
    wait::until("the token to read its pod's log", || log_of(&pod).try_run().is_ok());
    assert_mentions(&log_of(&other_pod).refusal(), &["Forbidden"]);
    let lease = run.lease();
    for words in [
        "get leases",
        &format!("delete lease {} --dry-run=server", name_of(&lease)),
        "get secrets",
        "get secret s3",
        "get pods",
        &format!("get pod {}", name_of(&pod)),
        "get agentrun run",
    ] {
        assert_mentions(&runtime.kubectl(words).refusal(), &["Forbidden"]);
    }

    run.finish();
    wait::until("the ServiceAccount to go", || {
        run.owned(Kind::ServiceAccount).is_some_and(|found| found.is_empty())
    });
    wait::until("the token to be refused", || {
        let answer = runtime.kubectl("get --raw /api").try_run();
        answer.is_err_and(|refusal| refusal.contains("must be logged in"))
    });
}
