//! The operator's copies of the objects that it watches.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{
    ResourceExt,
    runtime::reflector::{self, ObjectRef, Store, store::Writer},
};
use serde::{Deserialize, Deserializer};

use super::{cache::Cache, packed::Packed};
use crate::api::{
    AgentRun, AgentRunDecision, AgentRunQueue, CheckpointStore, CronAgentRun, Guarded, Phase, Reason,
    names::LEASE_LABEL, status_of,
};

pub type WatchedRun = Guarded<AgentRun>;
pub type CachedRun = Packed<AgentRun, RunSummary>;
pub type WatchedCron = Guarded<CronAgentRun>;

/// What the metrics and a change of a store need to know of every run.
#[derive(Clone, Debug, Default)]
pub struct RunSummary {
    pub store: Box<str>,
    pub phase: Option<Phase>,
    pub reason: Box<str>,
    pub awaits_approval_since: Option<Timestamp>,
    /// For each notification that is owed, its endpoint.
    pub owed_to: Box<[String]>,
}

pub fn pack_run(run: &WatchedRun) -> CachedRun {
    let summary = RunSummary { reason: Reason::InvalidSpec.as_str().into(), ..RunSummary::default() };
    let run = match run {
        Guarded::Readable(run) => run,
        Guarded::Unreadable { metadata, why } => {
            return Packed::unreadable(metadata.clone(), why.clone(), summary);
        }
    };
    let status = status_of(run);
    let summary = RunSummary {
        store: run.spec.store_ref.name.as_str().into(),
        phase: status.phase,
        reason: status.reason.as_deref().unwrap_or(Reason::New.as_str()).into(),
        awaits_approval_since: status.since().filter(|_| status.has_reason(Reason::AwaitingApproval)),
        owed_to: status.notifications.iter().flat_map(|it| it.endpoints.iter().cloned()).collect(),
    };
    Packed::new(run, summary)
}

/// kube's controller asks for this.
impl<'de> Deserialize<'de> for CachedRun {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        WatchedRun::deserialize(deserializer).map(|run| pack_run(&run))
    }
}

pub struct Caches {
    pub runs: Store<CachedRun>,
    pub stores: Store<CheckpointStore>,
    /// Neither this nor `caps` is waited for, so that runs go on where their CRDs are not installed yet.
    pub crons: Store<WatchedCron>,
    /// AgentRunQueues, in one group for each namespace.
    pub caps: Cache<AgentRunQueue>,
    /// Pods, grouped by the name of their run's Lease.
    pub pods: Cache<Pod>,
    pub leases: Cache<Packed<Lease>>,
    /// The Leases of `spec.concurrency`, in one group for each namespace.
    pub queues: Cache<Lease>,
    /// Decisions, grouped by the name of their run.
    pub decisions: Cache<Guarded<AgentRunDecision>>,
}

/// The reflectors' write handles for [`Caches::runs`], [`Caches::stores`] and [`Caches::crons`].
pub struct Writers(pub Writer<CachedRun>, pub Writer<CheckpointStore>, pub Writer<WatchedCron>);

impl Caches {
    pub fn new() -> (Arc<Self>, Writers) {
        let ((runs, run_writer), (stores, store_writer)) = (reflector::store(), reflector::store());
        let (crons, cron_writer) = reflector::store();
        let pods = Cache::new(|pod: &Pod| pod.labels().get(LEASE_LABEL).cloned().unwrap_or_default());
        let decisions = Cache::new(|decision| match decision {
            Guarded::<AgentRunDecision>::Readable(decision) => decision.spec.run_ref.name.clone(),
            Guarded::Unreadable { .. } => String::new(),
        });
        (
            Arc::new(Self {
                runs,
                stores,
                crons,
                caps: Cache::new(|_| String::new()),
                pods,
                decisions,
                leases: Cache::new(ResourceExt::name_any),
                queues: Cache::new(|_| String::new()),
            }),
            Writers(run_writer, store_writer, cron_writer),
        )
    }

    /// The run with this name, unless it cannot be read.
    pub fn run(&self, namespace: &str, name: &str) -> Option<AgentRun> {
        self.runs.get(&ObjectRef::new(name).within(namespace))?.unpack().readable()
    }

    /// Whether there is a run with this name and UID.
    pub fn has_run(&self, namespace: &str, name: &str, uid: &str) -> bool {
        self.runs
            .get(&ObjectRef::new(name).within(namespace))
            .is_some_and(|run| run.uid().as_deref() == Some(uid))
    }

    /// The decisions about a run that have no final status yet.
    pub fn pending_decisions(&self, run: &AgentRun) -> Vec<AgentRunDecision> {
        let all = self.decisions.group(run.namespace_name(), &run.name_any());
        let pending = all.iter().filter_map(|decision| match &**decision {
            Guarded::Readable(decision) if decision.is_pending() => Some(decision.clone()),
            _ => None,
        });
        pending.collect()
    }

    /// Returns once every cache has had its initial listing.
    pub async fn filled(&self) {
        // These waits fail only if the watches have ended, and then the process exits too.
        let _ = (self.runs.wait_until_ready().await, self.stores.wait_until_ready().await);
        for filled in [&self.pods.filled, &self.leases.filled, &self.queues.filled, &self.decisions.filled] {
            let _ = filled.subscribe().wait_for(|filled| *filled).await;
        }
    }

    pub fn are_filled(&self) -> bool {
        futures::FutureExt::now_or_never(self.filled()).is_some()
    }
}
