//! The simulated cluster behind the product's reconcile loop. Each method is one request, which may
//! be lost, delayed or repeated on its way.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use agentrun::{
    api::{
        AgentRun, AgentRunDecision, AgentRunDecisionStatus, AgentRunStatus, CheckpointStoreSpec,
        ModelProviderSpec, Notice, Reason, names::LEASE_LABEL,
    },
    journal::Journal,
    k8s::ApiError,
    plan::{self, Action, ChildViews, ParentView, PodView, QueuePosition},
    pod::RuntimeSettings,
    reconcile::{Cached, Cluster, Memory},
    util::ambient::Ambient,
};
use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Pod, PodTemplateSpec},
};
use kube::{ResourceExt, core::Status};
use parking_lot::Mutex;

use crate::{
    cluster::{CONFLICT, Kind, Objects, Reply},
    kubelet, model,
    network::{Access, Link, Trouble},
    operator::Office,
    queue::{self, Holders},
    sabotage::Sabotage,
    tally::Event,
    world::{Clock, NAMESPACE, say},
};

/// How long Kubernetes takes to mark a node as lost.
const NODE_LOST_AFTER: Duration = Duration::from_secs(50);

type Result<T> = std::result::Result<T, ApiError>;

/// One process's view of one run's objects.
pub struct ApiClient<'a> {
    pub link: &'a Link,
    caches: &'a Mutex<Objects>,
    office: &'a Office,
    /// Whether the plan has said that a deletion leaves the journal behind.
    pub has_warned: AtomicBool,
}

fn pods_of(objects: &Objects, lease: &str) -> Vec<Arc<Pod>> {
    objects.pods.values().filter(|pod| pod.labels()[LEASE_LABEL] == lease).cloned().collect()
}

fn api_error(trouble: Trouble) -> ApiError {
    match trouble {
        Trouble::Refused(code) => ApiError::Refused(Status::failure("refused", "").with_code(code).boxed()),
        Trouble::Silence => ApiError::Failed("no answer".into()),
    }
}

impl<'a> ApiClient<'a> {
    pub fn new(link: &'a Link, caches: &'a Mutex<Objects>, office: &'a Office) -> Self {
        Self { link, caches, office, has_warned: AtomicBool::new(false) }
    }

    pub fn clock(&self) -> Clock {
        Clock(self.link.site.world.clone(), self.link.process.machine.clone())
    }

    /// Whether Kubernetes shows as lost the node that a pod has been bound to for so long.
    pub fn is_lost(&self, node: Option<&String>, bound_for: Duration) -> bool {
        let site = &self.link.site;
        bound_for >= NODE_LOST_AFTER
            && site.nodes.iter().any(|it| Some(&it.name) == node && !it.sees_api(&site.world))
    }

    async fn read<T: Send>(
        &self,
        what: &str,
        look: impl Fn(&Objects) -> T + Send + Sync + 'static,
    ) -> Result<T> {
        let serve = move |link: &Link| Ok(look(&link.site.cluster.objects.lock()));
        self.link.ask_api(Access::Read, what, serve).await.map_err(api_error)
    }

    async fn write<T: Send>(
        &self,
        what: &str,
        serve: impl Fn(&Link) -> Reply<T> + Send + Sync + 'static,
    ) -> Result<T> {
        self.link.site.oracle.lock().note_operator_write(self.link);
        self.link.ask_api(Access::Write, what, serve).await.map_err(api_error)
    }

    async fn read_holders(&self) -> Result<Holders> {
        self.read("get the queue", |objects| objects.holders.clone()).await
    }

    /// Adds the run to the holders, or takes it out.
    async fn toggle_place(&self, run: &AgentRun, seen: Holders) -> Result<()> {
        let new = &seen ^ &Holders::from([run.owner_id().to_owned()]);
        self.write("write the queue", move |link| link.site.world.swap_holders(&seen, &new)).await
    }
}

#[async_trait]
impl Cluster for ApiClient<'_> {
    fn now(&self) -> Timestamp {
        self.clock().now()
    }

    fn jitter(&self) -> f64 {
        self.link.site.world.dice.between(70, 100) as f64 / 100.0
    }

    fn memory(&self) -> &Memory {
        &self.office.memory
    }

    fn cached(&self, run: &AgentRun) -> Cached {
        let (caches, lease) = (self.caches.lock(), run.lease_name());
        Cached {
            store: if caches.store_is_unready {
                Err(Reason::StoreUnavailable.notice("it is not ready"))
            } else {
                Ok(())
            },
            lease: caches.leases.get(&lease).map(|lease| (**lease).clone()),
            pods: pods_of(&caches, &lease),
            decisions: caches
                .decisions
                .iter()
                .filter(|it| it.is_pending())
                .map(|it| (**it).clone())
                .collect(),
            queue: queue::position(run, &caches.holders),
        }
    }

    fn has_run(&self, _: &str, uid: &str) -> bool {
        self.caches.lock().run.as_ref().is_some_and(|run| run.owner_id() == uid)
    }

    fn cached_children(&self, parent: &str) -> ChildViews {
        self.office.families.children_of(NAMESPACE, parent)
    }

    fn cached_parent(&self, name: &str) -> ParentView {
        let parent = self.office.desk(name).and_then(|desk| desk.caches.lock().run.clone());
        ParentView::of(parent.map(|parent| self.link.site.world.as_seen_by_kin(&parent)).as_ref())
    }

    fn pod_settings(&self) -> Option<(&CheckpointStoreSpec, &RuntimeSettings)> {
        Some((&self.office.pod_settings.0, &self.office.pod_settings.1))
    }

    async fn get_run(&self, name: &str) -> Result<Option<AgentRun>> {
        let site = self.link.site.world.site(name).unwrap();
        let serve = move |link: &Link| {
            let seen = |run: Arc<AgentRun>| match link.site.name == site.name {
                true => Arc::unwrap_or_clone(run),
                false => site.world.as_seen_by_kin(&run),
            };
            Ok(site.cluster.run().map(seen))
        };
        self.link.ask_api(Access::Read, "get a run", serve).await.map_err(api_error)
    }

    async fn get_decision(&self, name: &str) -> Result<Option<AgentRunDecision>> {
        let name = name.to_owned();
        let find =
            move |objects: &Objects| objects.decisions.iter().find(|it| it.name_any() == name).cloned();
        Ok(self.read("get a decision", find).await?.map(Arc::unwrap_or_clone))
    }

    async fn get_lease(&self, name: &str) -> Result<Option<Lease>> {
        let name = name.to_owned();
        self.read("get the Lease", move |objects| objects.leases.get(&name).map(|it| (**it).clone())).await
    }

    async fn get_pod(&self, name: &str) -> Result<Option<Pod>> {
        let name = name.to_owned();
        self.read("get a pod", move |objects| objects.pods.get(&name).map(|it| (**it).clone())).await
    }

    async fn list_pods(&self, lease: &str) -> Result<Vec<Pod>> {
        let lease = lease.to_owned();
        let pods = self.read("list the pods", move |objects| pods_of(objects, &lease)).await?;
        Ok(pods.into_iter().map(Arc::unwrap_or_clone).collect())
    }

    async fn read_log(&self, _: &str, _: Option<String>) -> Result<Vec<u8>> {
        self.read("read the output", |_| b"the last lines".to_vec()).await
    }

    async fn diagnose_slow_start(&self, _: &Pod, view: &mut PodView, bound_for: Duration) {
        view.node_lost |= self.is_lost(view.node.as_ref(), bound_for);
    }

    async fn open_journal(&self, run: &AgentRun) -> std::result::Result<Journal, Notice> {
        Ok(self.link.site.world.journal(Arc::new(self.link.clone()), Arc::new(self.clock()), run.run_id()))
    }

    async fn pod_template(&self, run: &AgentRun) -> Result<std::result::Result<PodTemplateSpec, Notice>> {
        Ok(Ok(run.spec.own_template().unwrap()))
    }

    async fn model_providers(
        &self,
        run: &AgentRun,
    ) -> Result<std::result::Result<Vec<ModelProviderSpec>, Notice>> {
        Ok(Ok(run.spec.gateway.iter().map(|_| model::provider()).collect()))
    }

    async fn write_status(&self, run: &AgentRun, status: AgentRunStatus) -> Result<Option<AgentRun>> {
        if run.status.as_ref() == Some(&status) {
            return Ok(None);
        }
        let (seen, old) = (run.metadata.clone(), run.status.clone());
        let serve = move |link: &Link| {
            let run = link.site.update_run(Some(&seen), |run| run.status = Some(status.clone()))?;
            link.site.oracle.lock().status_written(link, old.as_ref(), &status);
            Ok(Some(Arc::unwrap_or_clone(run)))
        };
        self.write("write the status", serve).await
    }

    async fn write_finalizers(&self, run: &AgentRun, finalizers: Vec<String>) -> Result<AgentRun> {
        let seen = run.metadata.clone();
        let serve = move |link: &Link| {
            link.site.update_run(Some(&seen), |run| run.metadata.finalizers = Some(finalizers.clone()))
        };
        let run = self.write("set the finalizer", serve).await?;
        if run.metadata.deletion_timestamp.is_some() {
            self.link.site.oracle.lock().run_released(&run, self.has_warned.load(Relaxed));
        }
        Ok(Arc::unwrap_or_clone(run))
    }

    async fn create_run(&self, run: &AgentRun) -> Result<AgentRun> {
        let run = run.clone();
        self.write("create a child", move |link| link.site.create_child(&run)).await.map(Arc::unwrap_or_clone)
    }

    async fn delete_run(&self, _: &AgentRun) -> Result<()> {
        unreachable!("no run here has a TTL")
    }

    async fn write_decision_status(
        &self,
        decision: &AgentRunDecision,
        status: &AgentRunDecisionStatus,
    ) -> Result<()> {
        let (uid, status) = (decision.uid(), status.clone());
        let serve = move |link: &Link| {
            link.site.cluster.write(Kind::Decisions, |objects, _| {
                let mut open = objects.decisions.iter_mut().filter(|decision| decision.is_pending());
                let decision = open.find(|it| it.metadata.uid == uid).ok_or(CONFLICT)?;
                Arc::make_mut(decision).status = Some(status.clone());
                if status.reason != "Applied" {
                    link.site.world.count(Event::DecisionRefused);
                }
                Ok(())
            })
        };
        self.write("settle a decision", serve).await
    }

    async fn write_lease(&self, lease: &Lease) -> Result<Lease> {
        let lease = lease.clone();
        self.write("write the Lease", move |link| link.site.write_lease(&lease))
            .await
            .map(Arc::unwrap_or_clone)
    }

    async fn create_pod(&self, pod: &Pod) -> Result<Pod> {
        let pod = pod.clone();
        self.write("create the pod", move |link| kubelet::create_pod(link, &pod))
            .await
            .map(Arc::unwrap_or_clone)
    }

    async fn delete_pod(&self, name: &str, uid: &str) -> Result<Option<Pod>> {
        let (name, uid) = (name.to_owned(), uid.to_owned());
        let left = self.write("delete a pod", move |link| link.site.delete_pod(&name, &uid, false)).await?;
        Ok(left.map(Arc::unwrap_or_clone))
    }

    async fn issue_token(&self, run: &AgentRun) -> Result<std::result::Result<(), Notice>> {
        let uid = run.owner_id().to_owned();
        let issue = move |link: &Link| Ok(link.site.cluster.objects.lock().identities.insert(uid.clone()));
        self.write("issue a token", issue).await.map(|_| Ok(()))
    }

    async fn revoke_token(&self, run: &AgentRun) -> Result<()> {
        let uid = run.owner_id().to_owned();
        let revoke = move |link: &Link| Ok(link.site.cluster.objects.lock().identities.remove(&uid));
        self.write("revoke the token", revoke).await.map(drop)
    }

    async fn queue_position(&self, run: &AgentRun) -> Result<QueuePosition> {
        let holders =
            if run.spec.concurrency.is_some() { self.read_holders().await? } else { Holders::new() };
        Ok(queue::position(run, &holders))
    }

    async fn take_place(&self, run: &AgentRun) -> Result<(QueuePosition, Option<Notice>)> {
        let holders = self.read_holders().await?;
        let mut place = queue::position(run, &holders);
        if place.free && !place.held {
            self.toggle_place(run, holders).await?;
            place.held = true;
        }
        Ok((QueuePosition { may_change_unseen: true, ..place }, None))
    }

    async fn give_up_places(&self, run: &AgentRun) -> Result<()> {
        if self.link.site.world.suffers(Sabotage::Place) && !self.link.site.children().is_empty() {
            return Ok(());
        }
        let holders = self.read_holders().await?;
        if holders.contains(run.owner_id()) { self.toggle_place(run, holders).await } else { Ok(()) }
    }

    async fn publish(&self, _: &AgentRun, event: plan::Event) {
        say!(self.link.site.world, self.link.process, "Event {}", event.reason);
    }

    fn on_action(&self, action: &Action) {
        if !matches!(action, Action::Save(_) | Action::Rest(..) | Action::Append { .. }) {
            say!(self.link.site.world, self.link.process, "{}: {action:?}", self.link.site.name);
        }
        match action {
            Action::Begin { .. } | Action::Append { .. } | Action::Purge => {
                self.link.site.oracle.lock().note_operator_write(self.link);
            }
            Action::RemoveFinalizer { warning } => self.has_warned.store(warning.is_some(), Relaxed),
            _ => {}
        }
    }
}
