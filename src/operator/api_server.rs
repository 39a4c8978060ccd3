//! The real cluster behind the reconcile loop: the operator's caches, and requests to the API server.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        coordination::v1::Lease,
        core::v1::{Pod, PodTemplateSpec},
    },
};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ListParams, PatchParams, PostParams, Preconditions},
    runtime::reflector::ObjectRef,
};

use super::{attempt_log, context::Context, identity, notify, publish, slow_start, store_controller};
use crate::{
    api::{
        AgentRun, AgentRunDecision, AgentRunDecisionStatus, AgentRunStatus, CheckpointStore,
        CheckpointStoreSpec, Guarded, ModelProviderSpec, Notice, names::LEASE_LABEL,
    },
    journal::{EndReason, Journal},
    k8s::{ApiError, call},
    plan::{self, ChildViews, Event, Finding, ParentView, PodView, QueuePosition},
    pod::RuntimeSettings,
    reconcile::{Cached, Cluster, Memory},
    util::ambient::System,
};

/// The cluster for one pass over one run.
pub struct ApiServer<'a> {
    context: &'a Context,
    namespace: String,
    /// The run's store, as it was cached when the pass began.
    store: Option<Arc<CheckpointStore>>,
}

impl<'a> ApiServer<'a> {
    pub fn new(context: &'a Context, run: &AgentRun) -> Self {
        let namespace = run.namespace_name().to_owned();
        let store = context.caches.stores.get(&ObjectRef::new(&run.spec.store_ref.name).within(&namespace));
        Self { context, namespace, store }
    }

    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        self.context.api(&self.namespace)
    }
}

/// A random factor for a delay. See [`Cluster::jitter`].
pub fn jitter() -> f64 {
    rand::random_range(0.7..1.0)
}

#[async_trait]
impl Cluster for ApiServer<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn jitter(&self) -> f64 {
        jitter()
    }

    fn memory(&self) -> &Memory {
        &self.context.memory
    }

    fn cached(&self, run: &AgentRun) -> Cached {
        let (caches, lease) = (&self.context.caches, run.lease_name());
        Cached {
            store: store_controller::readiness(&run.spec.store_ref.name, self.store.as_deref()),
            lease: caches.leases.group(&self.namespace, &lease).pop().and_then(|it| it.unpack().readable()),
            pods: caches.pods.group(&self.namespace, &lease),
            decisions: caches.pending_decisions(run),
            queue: self.context.queue_position(run, None),
        }
    }

    fn has_run(&self, name: &str, uid: &str) -> bool {
        self.context.caches.has_run(&self.namespace, name, uid)
    }

    fn cached_children(&self, parent: &str) -> ChildViews {
        self.context.families.children_of(&self.namespace, parent)
    }

    fn cached_parent(&self, name: &str) -> ParentView {
        self.context
            .caches
            .run(&self.namespace, name)
            .map(|parent| ParentView::of(Some(&parent)))
            .unwrap_or_default()
    }

    fn pod_settings(&self) -> Option<(&CheckpointStoreSpec, &RuntimeSettings)> {
        Some((&self.store.as_ref()?.spec, &self.context.settings.runtime))
    }

    async fn get_run(&self, name: &str) -> Result<Option<AgentRun>, ApiError> {
        call(self.api::<Guarded<AgentRun>>().get_opt(name)).await.map(|found| found?.readable())
    }

    async fn get_decision(&self, name: &str) -> Result<Option<AgentRunDecision>, ApiError> {
        call(self.api::<Guarded<AgentRunDecision>>().get_opt(name)).await.map(|found| found?.readable())
    }

    async fn get_lease(&self, name: &str) -> Result<Option<Lease>, ApiError> {
        call(self.api().get_opt(name)).await
    }

    /// Uses a list request, since the operator has no right to `get` pods.
    async fn get_pod(&self, name: &str) -> Result<Option<Pod>, ApiError> {
        let named = ListParams::default().fields(&format!("metadata.name={name}"));
        Ok(call(self.api::<Pod>().list(&named)).await?.items.pop())
    }

    async fn list_pods(&self, lease: &str) -> Result<Vec<Pod>, ApiError> {
        let labelled = ListParams::default().labels(&format!("{LEASE_LABEL}={lease}"));
        Ok(call(self.api::<Pod>().list(&labelled)).await?.items)
    }

    async fn read_log(&self, pod: &str, container: Option<String>) -> Result<Vec<u8>, ApiError> {
        attempt_log::read(self.api(), pod, container).await
    }

    async fn has_stop_event(&self, pod: &Pod, container: &str) -> bool {
        let uid = pod.uid().unwrap_or_default();
        let about = format!(
            "involvedObject.uid={uid},involvedObject.fieldPath=spec.containers{{{container}}},reason=Killing"
        );
        let events =
            call(self.api::<k8s_openapi::api::core::v1::Event>().list(&ListParams::default().fields(&about)))
                .await;
        events
            .inspect_err(|error| tracing::warn!(%error, "cannot read the pod's Events"))
            .is_ok_and(|events| !events.items.is_empty())
    }

    async fn diagnose_slow_start(&self, pod: &Pod, view: &mut PodView, bound_for: Duration) {
        slow_start::diagnose(self.context, pod, view, bound_for).await;
    }

    async fn open_journal(&self, run: &AgentRun) -> Result<Journal, Notice> {
        let store =
            self.store.as_ref().ok_or_else(|| store_controller::not_found(&run.spec.store_ref.name))?;
        let opened = self
            .context
            .stores
            .open(&self.context.client, &self.context.settings.workload_identity, store)
            .await?;
        let journal = Journal::new(
            opened.bucket,
            Arc::new(System),
            store.spec.backend().bare_prefix(),
            &self.namespace,
            run.run_id(),
        );
        Ok(journal.encrypted(opened.keyring))
    }

    async fn pod_template(&self, run: &AgentRun) -> Result<Result<PodTemplateSpec, Notice>, ApiError> {
        self.context.pod_template(run).await
    }

    async fn model_providers(
        &self,
        run: &AgentRun,
    ) -> Result<Result<Vec<ModelProviderSpec>, Notice>, ApiError> {
        self.context.model_providers(run).await
    }

    /// The notifications that the change calls for are stored in the same write.
    async fn write_status(
        &self,
        run: &AgentRun,
        mut status: AgentRunStatus,
    ) -> Result<Option<AgentRun>, ApiError> {
        let (context, old) = (self.context, run.status.clone().unwrap_or_default());
        let (subject, new) =
            (notify::Subject::of_run(run), plan::notifications(run, &old, &status, Timestamp::now()));
        notify::update_outbox(context, &subject.namespace, &mut status.notifications, new);
        if old == status {
            notify::start_deliveries(context, &subject, &status.notifications);
            return Ok(None);
        }
        let saved = publish::replace_status(context, run, &status).await?;
        notify::start_deliveries(context, &subject, &status.notifications);
        context.metrics.note_change(saved.owner_id(), &old, &status);
        // Update the queue before the watch does, so that no later run overtakes one that has just joined it.
        context.queues.note(saved.owner_id(), Some(&saved)).inspect(|queue| context.wake_next(queue));
        Ok(Some(saved))
    }

    async fn write_finalizers(&self, run: &AgentRun, finalizers: Vec<String>) -> Result<AgentRun, ApiError> {
        let patch = publish::finalizer_patch(&run.metadata, finalizers);
        call(self.api().patch(&run.name_any(), &PatchParams::default(), &patch)).await
    }

    async fn create_run(&self, run: &AgentRun) -> Result<AgentRun, ApiError> {
        call(self.api().create(&PostParams::default(), run)).await
    }

    async fn delete_run(&self, run: &AgentRun) -> Result<(), ApiError> {
        let preconditions = Some(Preconditions { uid: run.uid(), resource_version: run.resource_version() });
        let params = DeleteParams { preconditions, ..DeleteParams::background() };
        call(self.api::<AgentRun>().delete(&run.name_any(), &params)).await.map(drop)
    }

    async fn write_decision_status(
        &self,
        decision: &AgentRunDecision,
        status: &AgentRunDecisionStatus,
    ) -> Result<(), ApiError> {
        publish::replace_status(self.context, decision, status).await.map(drop)
    }

    async fn write_lease(&self, lease: &Lease) -> Result<Lease, ApiError> {
        let (leases, params) = (self.api::<Lease>(), PostParams::default());
        match lease.metadata.resource_version {
            Some(_) => call(leases.replace(&lease.name_any(), &params, lease)).await,
            None => call(leases.create(&params, lease)).await,
        }
    }

    async fn create_pod(&self, pod: &Pod) -> Result<Pod, ApiError> {
        call(self.api().create(&PostParams::default(), pod)).await
    }

    async fn delete_pod(&self, name: &str, uid: &str) -> Result<Option<Pod>, ApiError> {
        let preconditions = Some(Preconditions { uid: Some(uid.to_owned()), resource_version: None });
        let params = DeleteParams { preconditions, ..DeleteParams::default() };
        Ok(call(self.api::<Pod>().delete(name, &params)).await?.left())
    }

    async fn issue_token(&self, run: &AgentRun) -> Result<Result<(), Notice>, ApiError> {
        identity::issue_token(self.context, run).await
    }

    async fn revoke_token(&self, run: &AgentRun) -> Result<(), ApiError> {
        identity::revoke_token(self.context, run).await
    }

    async fn queue_position(&self, run: &AgentRun) -> Result<QueuePosition, ApiError> {
        let lease = match run.queue_name() {
            Some(name) => self.get_lease(&name).await?,
            None => None,
        };
        Ok(self.context.queue_position(run, Some(lease)))
    }

    async fn take_place(&self, run: &AgentRun) -> Result<(QueuePosition, Option<Notice>), ApiError> {
        self.context.take_place(run).await
    }

    async fn give_up_places(&self, run: &AgentRun) -> Result<(), ApiError> {
        self.context.give_up_places(run).await
    }

    async fn publish(&self, run: &AgentRun, event: Event) {
        publish::event(self.context, &run.object_ref(&()), event).await;
    }

    fn on_takeover(&self, run: &AgentRun, finding: &Finding, silent_for: Duration) {
        let down_for = match finding.cause.reason {
            EndReason::NodeLost | EndReason::RuntimeStopped => silent_for,
            // The pod's agent ran until now, whenever the last renewal was.
            EndReason::PodDeleted | EndReason::Evicted => Duration::ZERO,
            _ => return,
        };
        self.context.metrics.note_disruption(run.owner_id(), down_for);
    }

    fn on_store_error(&self) {
        self.store.iter().for_each(|store| store_controller::request_probe(self.context, store));
    }
}
