//! Everything that a pass over a run needs from a Kubernetes cluster.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Pod, PodTemplateSpec},
};

use super::memory::Memory;
use crate::{
    api::{
        AgentRun, AgentRunDecision, AgentRunDecisionStatus, AgentRunStatus, CheckpointStoreSpec,
        ModelProviderSpec, Notice,
    },
    journal::Journal,
    k8s::ApiError,
    plan::{Action, ChildViews, Event, Finding, ParentView, PodView, QueuePosition},
    pod::RuntimeSettings,
};

type Result<T> = std::result::Result<T, ApiError>;

/// What the watch caches hold about one run. Each kind may lag behind the API server and the other kinds.
pub struct Cached {
    /// Whether the run's CheckpointStore is Ready.
    pub store: std::result::Result<(), Notice>,
    pub lease: Option<Lease>,
    /// The pods labelled with the run's Lease, which may include those of an earlier AgentRun with the same
    /// run id.
    pub pods: Vec<Arc<Pod>>,
    /// The run's pending decisions, in any order.
    pub decisions: Vec<AgentRunDecision>,
    pub queue: QueuePosition,
}

/// The cluster as one pass over one run sees it.
///
/// Each async method sends requests, and a write that fails may have happened all the same. An implementation
/// decides nothing about the run: it fetches, stores, and reports the API server's answer. An inner `Notice`
/// is an obstacle for a person to remove.
#[async_trait]
pub trait Cluster: Send + Sync {
    fn now(&self) -> Timestamp;
    /// A random factor from 0.7 to 1, which spreads the retries of runs that have failed together.
    fn jitter(&self) -> f64;
    fn memory(&self) -> &Memory;

    fn cached(&self, run: &AgentRun) -> Cached;
    /// Whether the caches have an AgentRun with this name and UID.
    fn has_run(&self, name: &str, uid: &str) -> bool;
    /// The children that the caches have of the run with this name.
    fn cached_children(&self, parent: &str) -> ChildViews;
    /// What the caches have of the run with this name, for a child of it.
    fn cached_parent(&self, name: &str) -> ParentView;
    /// The spec of the run's CheckpointStore if there is one, and the settings of the runtime's container.
    fn pod_settings(&self) -> Option<(&CheckpointStoreSpec, &RuntimeSettings)>;

    /// Reads a run. `None` if it does not exist or cannot be parsed.
    async fn get_run(&self, name: &str) -> Result<Option<AgentRun>>;
    async fn get_decision(&self, name: &str) -> Result<Option<AgentRunDecision>>;
    async fn get_lease(&self, name: &str) -> Result<Option<Lease>>;
    async fn get_pod(&self, name: &str) -> Result<Option<Pod>>;
    /// The pods that are labelled with this Lease's name.
    async fn list_pods(&self, lease: &str) -> Result<Vec<Pod>>;
    /// The end of a container's log. If the log is longer than what a journal keeps, so is this.
    async fn read_log(&self, pod: &str, container: Option<String>) -> Result<Vec<u8>>;
    /// Whether the kubelet has an Event that says that it stopped this container.
    async fn has_stop_event(&self, _pod: &Pod, _container: &str) -> bool {
        false
    }

    /// Adds to `view` why a pod that its kubelet has had for `bound_for` has not renewed its Lease.
    async fn diagnose_slow_start(&self, pod: &Pod, view: &mut PodView, bound_for: Duration);
    async fn open_journal(&self, run: &AgentRun) -> std::result::Result<Journal, Notice>;
    async fn pod_template(&self, run: &AgentRun) -> Result<std::result::Result<PodTemplateSpec, Notice>>;
    /// The spec of each provider of `spec.gateway`, if all of them can be used.
    async fn model_providers(
        &self,
        run: &AgentRun,
    ) -> Result<std::result::Result<Vec<ModelProviderSpec>, Notice>>;

    /// Stores the status by compare-and-swap. `None` if it is the same as before, and nothing was written.
    async fn write_status(&self, run: &AgentRun, status: AgentRunStatus) -> Result<Option<AgentRun>>;
    /// Replaces the run's finalizers, by compare-and-swap.
    async fn write_finalizers(&self, run: &AgentRun, finalizers: Vec<String>) -> Result<AgentRun>;
    async fn create_run(&self, run: &AgentRun) -> Result<AgentRun>;
    async fn delete_run(&self, run: &AgentRun) -> Result<()>;
    async fn write_decision_status(
        &self,
        decision: &AgentRunDecision,
        status: &AgentRunDecisionStatus,
    ) -> Result<()>;
    /// Replaces the Lease by compare-and-swap, or creates it if it has no resource version.
    async fn write_lease(&self, lease: &Lease) -> Result<Lease>;
    async fn create_pod(&self, pod: &Pod) -> Result<Pod>;
    /// Returns the pod if it is still there, in its grace period.
    async fn delete_pod(&self, name: &str, uid: &str) -> Result<Option<Pod>>;
    /// Makes sure that the run's runtime has a token for its Lease.
    async fn issue_token(&self, run: &AgentRun) -> Result<std::result::Result<(), Notice>>;
    async fn revoke_token(&self, run: &AgentRun) -> Result<()>;

    /// The run's position under `spec.concurrency`, with its key's Lease read from the API server.
    async fn queue_position(&self, run: &AgentRun) -> Result<QueuePosition>;
    /// Takes a place if it is the run's turn. The `Notice` says why the API server refused that.
    async fn take_place(&self, run: &AgentRun) -> Result<(QueuePosition, Option<Notice>)>;
    async fn give_up_places(&self, run: &AgentRun) -> Result<()>;

    /// Publishes an Event. One that cannot be stored is dropped, since the status says the same.
    async fn publish(&self, run: &AgentRun, event: Event);
    /// Called before each action, for tracing.
    fn on_action(&self, _: &Action) {}
    /// Called when an attempt's Lease has been taken, after it had gone unrenewed for `silent_for`.
    fn on_takeover(&self, _: &AgentRun, _: &Finding, _silent_for: Duration) {}
    /// Called when the run cannot use a store whose status shows no fault.
    fn on_store_error(&self) {}
}
