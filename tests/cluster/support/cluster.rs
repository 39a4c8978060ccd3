//! The test cluster: where it is, how to break it, and how to mend it.

use serde_json::{Value, json};

use super::{BUSYBOX, Command, Kind, api::Api, list, operator, text, wait};

/// The nodes that may be broken. The operator runs on n1.
pub const WORKERS: [&str; 2] = ["n2", "n3"];

/// The variable `AGENTRUN_TEST_<name>`, which `hack/cluster exec` sets.
pub fn setting(name: &str) -> String {
    std::env::var(format!("AGENTRUN_TEST_{name}")).unwrap_or_else(|_| {
        panic!(
            "AGENTRUN_TEST_{name} is not set. This needs the test cluster: use `make test-cluster` or `make bench`."
        )
    })
}

/// A client of the test cluster. Outside it this panics, so no other kube context is ever used.
pub fn client(program: &str) -> Command {
    setting("CLUSTER");
    Command::new(program)
}

pub fn kubectl(words: &str) -> Command {
    client("kubectl").words(words)
}

fn harness(words: &str) -> Command {
    Command::new(setting("CLUSTER")).words(words)
}

#[derive(Clone, Copy)]
pub enum Service {
    ApiServer,
    S3,
}

impl Service {
    fn name(self) -> &'static str {
        match self {
            Self::ApiServer => "apiserver",
            Self::S3 => "s3",
        }
    }
}

/// What a node can be cut off from.
#[derive(Clone, Copy)]
pub enum Peer {
    ApiServer,
    Everything,
}

/// The faults that reach other tests. Only an exclusive world hands these out.
pub struct Faults(pub(super) ());

impl Faults {
    pub fn power_off(&self, node: &str) {
        harness("power-off").arg(node).run();
    }

    pub fn power_on(&self, node: &str) {
        harness("power-on").arg(node).run();
    }

    pub fn freeze(&self, node: &str) {
        harness("freeze").arg(node).run();
    }

    pub fn thaw(&self, node: &str) {
        harness("thaw").arg(node).run();
    }

    pub fn cut(&self, node: &str, from: Peer) {
        let peer = match from {
            Peer::ApiServer => "api",
            Peer::Everything => "all",
        };
        harness("cut").arg(node).arg(peer).run();
    }

    pub fn stop(&self, service: Service) {
        harness("stop").arg(service.name()).run();
    }

    pub fn start(&self, service: Service) {
        harness("start").arg(service.name()).run();
    }
}

/// A container as its node sees it, whatever the API server believes.
pub struct Container {
    pub node: String,
    id: String,
}

impl Container {
    /// `None` until the pod's status shows the container running.
    pub fn of(pod: &Value, name: &str) -> Option<Self> {
        let status = &pod["status"];
        let mut statuses =
            list(&status["containerStatuses"]).iter().chain(list(&status["initContainerStatuses"]));
        let found =
            statuses.find(|status| status["name"] == name && status["state"]["running"].is_object())?;
        let id = text(&found["containerID"]).strip_prefix("containerd://")?;
        Some(Self { node: text(&pod["spec"]["nodeName"]).into(), id: id.into() })
    }

    pub fn kill(&self) {
        self.tasks("kill --signal SIGKILL").arg(&self.id).run();
    }

    pub fn is_running(&self) -> bool {
        self.tasks("list").run().lines().any(|task| task.starts_with(&self.id) && task.contains("RUNNING"))
    }

    /// The most bytes that the container's first process has had resident.
    pub fn peak_memory(&self) -> u64 {
        let second_word = |text: String, first: &str| {
            let line = text.lines().find(|line| line.starts_with(first)).unwrap();
            line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
        };
        let process = second_word(self.tasks("list").run(), &self.id);
        let status = harness("on").arg(&self.node).arg("cat").arg(format!("/proc/{process}/status")).run();
        second_word(status, "VmHWM:") * 1024
    }

    fn tasks(&self, words: &str) -> Command {
        harness("on").arg(&self.node).words("ctr --namespace k8s.io tasks").words(words)
    }
}

/// Undoes every fault, and returns once the cluster works again.
pub(super) fn repair(api: &Api) -> Result<(), String> {
    harness("repair").try_run()?;
    kubectl("uncordon").words(&WORKERS.join(" ")).try_run()?;
    run_a_pod_on_each_worker(api)?;
    operator::restore(api)
}

/// A node is Ready well before its kubelet, or the scheduler, has reconnected its watches.
fn run_a_pod_on_each_worker(api: &Api) -> Result<(), String> {
    let canaries = WORKERS.map(|node| {
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"generateName": "canary-"},
            "spec": {
                "nodeSelector": {"kubernetes.io/hostname": node},
                "restartPolicy": "Never",
                "containers": [{"name": "canary", "image": BUSYBOX, "command": ["true"]}],
            },
        })
    });
    let created = kubectl("create --namespace default --output name --filename -")
        .input(json!({"apiVersion": "v1", "kind": "List", "items": canaries}))
        .try_run()?;
    let has_run = |pod: &str| {
        let pod = api.get(Kind::Pod, "default", pod.trim_start_matches("pod/"));
        pod.is_some_and(|pod| pod["status"]["containerStatuses"][0]["state"]["terminated"].is_object())
    };
    let ran = wait::within(wait::PATIENCE, "a pod to run on each worker", || {
        created.lines().all(has_run).then_some(())
    });
    kubectl("delete --namespace default --wait=false").words(&created).try_run()?;
    ran
}
