//! A cluster in miniature: one run, its Lease and pods, a kubelet, and real runtimes on a real journal.

use std::{sync::Arc, time::Duration};

use agentrun::{
    api::{AgentRun, AgentRunDecision, AgentRunStatus, Notice, Phase},
    handoff::{Assignment, Report},
    journal::{Cause, EndReason, Halt, Head, Journal},
    plan::{AgentState, LeaseView, PodView, QueuePosition},
    store::MemoryStore,
    util::ambient::{Ambient, Id, System},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::operator::Operator;
use crate::support::{
    agent::Agent,
    run::{OWNER, RUN_ID, commit_step, from_json, journal_with, session},
    scene::merged,
};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);

struct Clock(Mutex<Timestamp>);

impl Ambient for Clock {
    fn now(&self) -> Timestamp {
        *self.0.lock()
    }

    fn random_id(&self) -> Id {
        System.random_id()
    }
}

pub struct Pod {
    pub view: PodView,
    pub assignment: Assignment,
    /// Its node is lost: nothing about it changes any more.
    pub frozen: bool,
}

pub struct World {
    pub run: AgentRun,
    pub run_is_gone: bool,
    /// With the UID of the object that it belongs to.
    pub lease: Option<(String, LeaseView)>,
    pub lease_is_foreign: bool,
    pub pods: Vec<Pod>,
    pub store: Arc<MemoryStore>,
    /// One that the store's status shows.
    pub store_outage: Option<Notice>,
    /// What the operator and running pods are told by a store, whatever its status.
    pub journal_denial: Option<Notice>,
    pub pod_blockage: Option<Notice>,
    /// Strangers have the pod names of the attempts up to this one.
    pub names_taken: u32,
    /// What the API server says to a new pod.
    pub pod_refusal: Option<Notice>,
    pub starts_pods: bool,
    pub decisions: Vec<AgentRunDecision>,
    /// The agent gets in before each of the operator's writes, until a takeover is marked.
    pub agent_is_busy: bool,
    /// Under the run's concurrency key, if it has one.
    pub place: QueuePosition,
    /// The attempt of every pod that was ever created.
    pub created: Vec<u32>,
    pub operator: Operator,
    /// Every runtime that ever bound an attempt. They outlive their pods, as on a partitioned node.
    agents: Vec<Agent>,
    clock: Arc<Clock>,
}

fn agent_run(uid: &str, mut spec: Value) -> AgentRun {
    spec["runId"] = json!(RUN_ID);
    spec["template"] = json!({"spec": {"containers": [{"name": "agent", "image": "agent"}]}});
    from_json(json!({
        "apiVersion": "agentrun.dev/v1alpha1",
        "kind": "AgentRun",
        "metadata": {"name": "orders", "namespace": "team", "uid": uid, "generation": 1},
        "spec": spec,
    }))
}

fn exit(reason: EndReason, code: i32) -> AgentState {
    let mut cause = Cause::new(reason, format!("the agent exited with code {code}"));
    cause.exit_code = Some(code);
    AgentState::Exited(cause)
}

impl World {
    pub fn new(spec: Value) -> Self {
        Self {
            run: agent_run(OWNER, spec),
            run_is_gone: false,
            lease: None,
            lease_is_foreign: false,
            pods: Vec::new(),
            store: Arc::default(),
            store_outage: None,
            journal_denial: None,
            pod_blockage: None,
            names_taken: 0,
            pod_refusal: None,
            starts_pods: true,
            decisions: Vec::new(),
            agent_is_busy: false,
            place: QueuePosition { free: true, ..QueuePosition::default() },
            created: Vec::new(),
            operator: Operator::default(),
            agents: Vec::new(),
            clock: Arc::new(Clock(Mutex::new("2030-01-01T00:00:00Z".parse().unwrap()))),
        }
    }

    /// The first attempt is running, and has saved a checkpoint.
    pub async fn running(spec: Value) -> Self {
        let mut world = Self::new(spec);
        world.until_running(1).await;
        world.agent().checkpoint("plan", json!("saved")).await;
        world
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn journal(&self) -> Journal {
        journal_with(self.store.clone(), self.clock.clone())
    }

    pub async fn head(&self) -> Head {
        self.journal().head(None).await.unwrap().unwrap()
    }

    pub fn status(&self) -> &AgentRunStatus {
        self.run.status.as_ref().unwrap()
    }

    pub fn phase(&self) -> Option<Phase> {
        self.run.status.as_ref()?.phase
    }

    /// The phase and the reason, as `kubectl get` shows them.
    pub fn shown(&self) -> String {
        format!("{:?} {}", self.phase().unwrap(), self.status().reason.as_deref().unwrap())
    }

    pub fn message(&self) -> &str {
        self.status().message.as_deref().unwrap()
    }

    /// Failures, disruptions and deferrals, in the journal.
    pub async fn spent(&self) -> [u32; 3] {
        let spent = self.head().await.ledger.spent;
        [spent.failures, spent.disruptions, spent.deferrals]
    }

    pub async fn endings(&self) -> Vec<EndReason> {
        self.head().await.ledger.past.iter().map(|past| past.ending.cause.reason).collect()
    }

    pub fn agent(&self) -> &Agent {
        self.agents.last().unwrap()
    }

    pub fn pod(&mut self) -> &mut Pod {
        self.pods.last_mut().unwrap()
    }

    pub fn exit_as(&mut self, reason: EndReason, code: i32) {
        let view = &mut self.pod().view;
        (view.agent, view.active) = (exit(reason, code), false);
    }

    pub fn exit(&mut self, code: i32) {
        self.exit_as(if code == 0 { EndReason::Completed } else { EndReason::Error }, code);
    }

    /// Replaces top-level fields of the spec.
    pub fn edit(&mut self, fields: Value) {
        let mut spec = json!(self.run.spec);
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.run.spec = from_json(spec);
        *self.run.metadata.generation.as_mut().unwrap() += 1;
    }

    /// Makes a decision with these fields, on the token that the status shows.
    pub fn decide(&mut self, fields: Value) {
        let uid = format!("decision-{}", self.decisions.len());
        let spec =
            json!({"runRef": {"name": "orders"}, "by": "ada", "request": self.status().decision_token});
        self.decisions
            .push(from_json(json!({"metadata": {"name": uid, "uid": uid}, "spec": merged(spec, fields)})));
    }

    /// The reason of each decision's status, or nothing while it is pending.
    pub fn verdicts(&self) -> Vec<&str> {
        self.decisions.iter().map(|it| it.status.as_ref().map_or("", |status| &status.reason)).collect()
    }

    pub fn delete_run(&mut self) {
        self.run.metadata.deletion_timestamp = Some(Time(self.now()));
    }

    /// Another object takes the run's place, and the garbage collector deletes the old one's pods.
    pub fn recreate_run(&mut self, uid: &str) {
        (self.run, self.run_is_gone) = (agent_run(uid, json!({})), false);
        let deadline = self.now() + 30 * SECOND;
        self.pods.iter_mut().for_each(|pod| pod.view.deleting = Some(deadline));
    }

    pub fn add_pod(&mut self, assignment: Assignment) {
        let attempt = assignment.attempt;
        let name = self.run.pod_name(attempt.0);
        let view = PodView {
            uid: name.clone(),
            name,
            attempt,
            recipe: Some(self.run.pod_spec_hash()),
            lease_duration: self.run.spec.lease_duration.get(),
            node: Some("node-a".into()),
            active: true,
            ..PodView::default()
        };
        self.created.push(attempt.0);
        self.pods.push(Pod { view, assignment, frozen: false });
    }

    pub fn advance(&mut self, time: Duration) {
        *self.clock.0.lock() += time;
        if let Some((_, lease)) = &mut self.lease {
            lease.silent_for += time;
        }
    }

    /// What the kubelets and the runtimes do between two of the operator's passes.
    async fn let_nodes_act(&mut self) {
        self.pods.retain(|pod| pod.frozen || pod.view.deleting.is_none());
        let (journal, now) = (self.journal(), self.now());
        for pod in self.pods.iter_mut().filter(|pod| !pod.frozen && pod.view.active) {
            let lease = self.lease.as_mut().map(|(_, lease)| lease);
            let Some(lease) = lease.filter(|lease| lease.holder.as_ref() == Some(&pod.view.name)) else {
                if pod.view.agent.is_running() {
                    (pod.view.agent, pod.view.active) = (exit(EndReason::Error, 137), false);
                }
                continue;
            };
            if pod.view.agent == AgentState::NotStarted && self.starts_pods {
                let session = session(journal.clone(), pod.assignment.clone(), &pod.view.uid).await.unwrap();
                for earlier in &self.agents {
                    let write = commit_step(&earlier.session, "zombie", "1").await;
                    assert!(matches!(write, Err(Halt::Fenced(_))), "two attempts can write: {write:?}");
                }
                self.agents.push(Agent::of(session).await);
                pod.view.agent = AgentState::Running { since: Some(now) };
            }
            if pod.view.agent.is_running() {
                lease.silent_for = Duration::ZERO;
                let report = self.agents.last().unwrap().session.report();
                lease.report = Some(Report { blocked: self.pod_blockage.clone(), ..report });
            }
        }
    }

    pub async fn tick(&mut self, time: Duration) {
        self.advance(time);
        self.let_nodes_act().await;
        self.pass().await;
    }

    /// Lets `time` go by, with sixty passes in it.
    pub async fn wait(&mut self, time: Duration) {
        for _ in 0..60 {
            self.tick(time / 60).await;
        }
    }

    pub async fn until(&mut self, holds: impl Fn(&Self) -> bool) {
        self.pass().await;
        for _ in 0..600 {
            if holds(self) {
                return;
            }
            self.tick(SECOND).await;
        }
        panic!("the run is stuck at {:#?}", self.run.status);
    }

    pub async fn until_running(&mut self, attempt: u32) {
        self.until(|world| world.phase() == Some(Phase::Running) && world.status().attempt == Some(attempt))
            .await;
    }
}
