//! One pass over a run: the requests of `src/operator/{observe,apply}.rs`, in their order, around
//! the real decision function and the real views of pods and Leases.

use std::{
    ops::ControlFlow,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use agentrun::{
    api::{
        AgentRun, AgentRunDecisionStatus, AgentRunStatus,
        names::{FINALIZER, LEASE_LABEL},
    },
    enact,
    handoff::{Assignment, Notice},
    journal::Journal,
    lease::heartbeat_of,
    operator::{MOST_ACTIONS, SOON, lease_object, pod_view},
    plan::{Action, AgentState, Finding, JournalState, LeaseState, Observed, decide},
};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::ResourceExt;

use crate::{
    cluster::{CONFLICT, Kind, Objects, Reply, owner_of},
    kubelet,
    network::{Access, Link, Trouble},
    operator::Desk,
    tally::Event,
    world::{Clock, say},
};

/// How long Kubernetes takes to mark a node as lost.
const NODE_LOST_AFTER: Duration = Duration::from_secs(50);

pub struct Pass<'a> {
    desk: &'a Desk,
    link: &'a Link,
    run: Arc<AgentRun>,
    seen: Observed,
    lease: Option<Arc<Lease>>,
    journal: Journal,
}

fn pods_of(objects: &Objects, lease: &str) -> Vec<Arc<Pod>> {
    objects.pods.values().filter(|pod| pod.labels()[LEASE_LABEL] == lease).cloned().collect()
}

impl<'a> Pass<'a> {
    pub fn from_caches(desk: &'a Desk, run: Arc<AgentRun>) -> Self {
        let (link, caches) = (&desk.link, desk.caches.lock());
        let head = desk.head.lock().clone().filter(|(uid, _)| uid == run.owner_id());
        let head = head.map_or(JournalState::Unread, |(_, head)| JournalState::Read(head));
        let unready = caches.store_is_unready.then(|| Notice::new("StoreUnavailable", "it is not ready"));
        let mut seen = Observed::new(false, unready.map_or(Ok(()), Err), head, LeaseState::Free);
        seen.in_sight_for = desk.sight.since().map(|since| since.elapsed()).unwrap_or_default();
        seen.decisions =
            caches.decisions.iter().filter(|it| it.is_pending()).map(|it| (**it).clone()).collect();
        let name = run.lease_name();
        let (lease, pods) = (caches.leases.get(&name).cloned(), pods_of(&caches, &name));
        drop(caches);
        let clock = Arc::new(Clock(link.site.world.clone(), link.process.machine.clone()));
        let journal = link.site.world.journal(Arc::new(link.clone()), clock, run.run_id());
        let mut pass = Self { desk, link, run, seen, lease: None, journal };
        pass.note_lease(lease);
        pods.iter().for_each(|pod| pass.note_pod(pod));
        pass
    }

    /// Returns how soon it asks to be woken.
    pub async fn drive(mut self) -> Reply<Option<Duration>> {
        for _ in 0..MOST_ACTIONS {
            match decide(&self.run, &self.seen, self.journal.ambient().now()) {
                Action::Rest(status, wake) => {
                    self.save(*status).await?;
                    let wake = if matches!(self.seen.journal, JournalState::Unavailable(_)) {
                        wake.map(|_| self.desk.delay_after_failure(&self.run))
                    } else {
                        self.desk.failures.store(0, Relaxed);
                        wake
                    };
                    *self.desk.head.lock() = match self.seen.journal {
                        JournalState::Read(head)
                            if self.seen.pods.iter().any(|pod| pod.attempt == head.ledger.attempt) =>
                        {
                            Some((self.run.owner_id().to_owned(), head))
                        }
                        _ => None,
                    };
                    return Ok(wake);
                }
                action => {
                    if self.apply(action).await?.is_break() {
                        return Ok(None);
                    }
                }
            }
        }
        Ok(Some(SOON))
    }

    fn note_lease(&mut self, lease: Option<Arc<Lease>>) {
        let desk = self.desk;
        self.seen.lease = match (lease.as_deref(), &desk.caches.lock().run) {
            (Some(lease), _) if owner_of(lease) == self.run.owner_id() => {
                let silence =
                    desk.stopwatches.unchanged_for(&lease.uid().unwrap(), heartbeat_of(lease), &desk.sight);
                LeaseState::Own(lease_object::view(lease, silence))
            }
            (Some(lease), Some(other)) if owner_of(lease) == other.owner_id() => {
                LeaseState::Taken { by: other.name_any() }
            }
            _ => LeaseState::Free,
        };
        self.lease = lease;
    }

    fn note_pod(&mut self, pod: &Pod) {
        let (mut view, site) = (pod_view::of(pod), &self.link.site);
        if owner_of(pod) != self.run.owner_id() {
            return self.seen.strangers.push(view);
        }
        if view.agent == AgentState::NotStarted && view.deleting.is_none() {
            let node = view.node.clone().unwrap();
            let bound_for = self.desk.stopwatches.unchanged_for(&view.uid, node.clone(), &self.desk.sight);
            if pod.status.is_none() {
                view.ignored_for = Some(bound_for);
            } else if !matches!(&self.seen.lease, LeaseState::Own(lease) if lease.report.is_some()) {
                let silent = site.nodes.iter().any(|it| it.name == node && !it.sees_api(&site.world));
                view.node_lost |= silent && bound_for >= NODE_LOST_AFTER;
            }
        }
        self.seen.pods.push(view);
    }

    async fn read<T: Send>(
        &self,
        what: &str,
        look: impl Fn(&Objects) -> T + Send + Sync + 'static,
    ) -> Reply<T> {
        self.link.ask_api(Access::Read, what, move |link| Ok(look(&link.site.cluster.objects.lock()))).await
    }

    async fn write<T: Send>(
        &self,
        what: &str,
        serve: impl Fn(&Link) -> Reply<T> + Send + Sync + 'static,
    ) -> Reply<T> {
        self.link.site.oracle.lock().note_operator_write(self.link);
        self.link.ask_api(Access::Write, what, serve).await
    }

    async fn observe_afresh(&mut self) -> Reply<ControlFlow<()>> {
        let (name, again) = (self.run.lease_name(), self.run.lease_name());
        let (run, lease) = tokio::try_join!(
            self.read("get the run", |objects| objects.run.clone()),
            self.read("get the Lease", move |objects| objects.leases.get(&name).cloned()),
        )?;
        let Some(run) = run.filter(|run| run.owner_id() == self.run.owner_id()) else {
            return Ok(ControlFlow::Break(()));
        };
        self.run = run;
        let pods = self.read("list the pods", move |objects| pods_of(objects, &again)).await?;
        self.note_lease(lease);
        (self.seen.pods, self.seen.strangers) = (Vec::new(), Vec::new());
        pods.iter().for_each(|pod| self.note_pod(pod));
        for cached in std::mem::take(&mut self.seen.decisions) {
            let find = move |objects: &Objects| {
                objects.decisions.iter().find(|it| it.metadata.uid == cached.metadata.uid).cloned()
            };
            let decision = self.read("get a decision", find).await?.filter(|it| it.is_pending());
            self.seen.decisions.extend(decision.map(Arc::unwrap_or_clone));
        }
        self.seen.journal = match (&self.seen.store, self.seen.known(&self.run)) {
            (Err(notice), None) => JournalState::Unavailable(notice.clone()),
            (_, known) => self.journal.head(known).await.into(),
        };
        enact::compare_input(&self.run, &self.journal, &mut self.seen).await;
        self.seen.live = true;
        Ok(ControlFlow::Continue(()))
    }

    async fn apply(&mut self, action: Action) -> Reply<ControlFlow<()>> {
        let (world, who) = (&self.link.site.world, &self.link.process);
        if !matches!(action, Action::Save(_) | Action::Append { .. }) {
            say!(world, who, "{action:?}");
        }
        match action {
            Action::Observe => return self.observe_afresh().await,
            Action::Save(status) | Action::Rest(status, _) => self.save(*status).await?,
            Action::AddFinalizer => self.set_finalizers(vec![FINALIZER.into()]).await?,
            Action::RemoveFinalizer { warning } => {
                self.set_finalizers(Vec::new()).await?;
                if self.run.metadata.deletion_timestamp.is_some() {
                    self.link.site.oracle.lock().run_released(&self.run, warning.is_some());
                    return Ok(ControlFlow::Break(()));
                }
            }
            Action::SetLease { holder, takeover } => self.set_lease(holder, takeover).await?,
            Action::Begin { .. } | Action::Append { .. } | Action::Purge => {
                self.link.site.oracle.lock().note_operator_write(self.link);
                enact::on_journal(action, &self.run, &self.journal, &mut self.seen).await;
            }
            Action::ReadOutput { .. } => {
                let output = self.read("read the output", |_| "the last lines".to_owned()).await;
                self.seen.output = Some(output.unwrap_or_default());
            }
            Action::CreatePod => self.create_pod().await?,
            Action::DeletePod { name, uid } => self.delete_pod(name, uid).await?,
            Action::Settle { uid, status } => self.settle(uid, status).await?,
            Action::DropIdentity => {
                let uid = self.run.owner_id().to_owned();
                let revoke = move |link: &Link| Ok(link.site.cluster.objects.lock().identities.remove(&uid));
                self.write("revoke the token", revoke).await?;
                self.seen.identity_dropped = true;
            }
            Action::TakePlace | Action::GiveUpPlaces | Action::DeleteRun => {
                unreachable!("no run here has a queue or a TTL")
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn save(&mut self, status: AgentRunStatus) -> Reply<()> {
        if self.run.status.as_ref() != Some(&status) {
            let seen = self.run.clone();
            let serve = move |link: &Link| {
                let run =
                    link.site.update_run(Some(&seen.metadata), |run| run.status = Some(status.clone()))?;
                link.site.oracle.lock().status_written(link, seen.status.as_ref(), &status);
                Ok(run)
            };
            self.run = self.write("write the status", serve).await?;
        }
        Ok(())
    }

    async fn set_finalizers(&mut self, names: Vec<String>) -> Reply<()> {
        let seen = self.run.clone();
        let serve = move |link: &Link| {
            link.site.update_run(Some(&seen.metadata), |run| run.metadata.finalizers = Some(names.clone()))
        };
        self.run = self.write("set the finalizer", serve).await?;
        Ok(())
    }

    async fn set_lease(&mut self, holder: Option<String>, takeover: Option<Finding>) -> Reply<()> {
        let now = self.journal.ambient().now();
        let lease = lease_object::next(&self.run, self.lease.as_deref(), holder, takeover.as_ref(), now);
        let written = self.write("write the Lease", move |link| link.site.write_lease(&lease)).await;
        if takeover.is_some() && written.as_ref().err() == Some(&CONFLICT) {
            let name = self.run.lease_name();
            let present =
                self.read("get the Lease", move |objects| objects.leases.get(&name).cloned()).await?;
            if lease_object::is_only_renewed(self.lease.as_deref(), present.as_deref()) {
                self.note_lease(present);
                return Ok(());
            }
        }
        self.note_lease(Some(written?));
        Ok(())
    }

    async fn create_pod(&mut self) -> Reply<()> {
        let JournalState::Read(head) = &self.seen.journal else { return Ok(()) };
        let assignment = match Assignment::prepare(&self.run, &self.journal, head).await {
            Ok(assignment) => assignment,
            Err(error) => {
                self.seen.journal = Err(error).into();
                return Ok(());
            }
        };
        let (uid, run) = (self.run.owner_id().to_owned(), self.run.clone());
        let issue = move |link: &Link| Ok(link.site.cluster.objects.lock().identities.insert(uid.clone()));
        self.write("issue a token", issue).await?;
        let pod =
            self.write("create the pod", move |link| kubelet::create_pod(link, &run, &assignment)).await?;
        self.note_pod(&pod);
        Ok(())
    }

    async fn delete_pod(&mut self, name: String, uid: String) -> Reply<()> {
        let which = uid.clone();
        let left =
            match self.write("delete a pod", move |link| link.site.delete_pod(&name, &which, false)).await {
                Err(Trouble::Refused(404 | 409)) => None,
                reply => reply?,
            };
        let deadline = left.and_then(|pod| pod.metadata.deletion_timestamp.clone());
        for pod in self.seen.pods.iter_mut().filter(|pod| pod.uid == uid) {
            pod.deleting =
                Some(deadline.as_ref().map_or(self.journal.ambient().now(), |deadline| deadline.0));
        }
        Ok(())
    }

    async fn settle(&mut self, uid: String, status: AgentRunDecisionStatus) -> Reply<()> {
        self.seen.decisions.retain(|decision| decision.metadata.uid.as_ref() != Some(&uid));
        let serve = move |link: &Link| {
            link.site.cluster.write(Kind::Decisions, |objects, _| {
                let mut open = objects.decisions.iter_mut().filter(|decision| decision.is_pending());
                let decision = open.find(|it| it.metadata.uid.as_ref() == Some(&uid)).ok_or(CONFLICT)?;
                Arc::make_mut(decision).status = Some(status.clone());
                if status.reason != "Applied" {
                    link.site.world.count(Event::DecisionRefused);
                }
                Ok(())
            })
        };
        self.write("settle a decision", serve).await
    }
}
