//! The earlier release's operator. Its decisions, journal, pods and Leases are its own code. Its loop is bound to a
//! real API server, so this makes the requests of its `src/operator/{observe,apply}.rs`, in their order.

use std::{
    ops::ControlFlow,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use agentrun::{api as present, k8s::ApiError, reconcile::Cluster};
use async_trait::async_trait;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::ResourceExt;
use parking_lot::Mutex;
use released::{
    api::{AgentRun, AgentRunDecisionStatus, AgentRunStatus, CheckpointStoreSpec, names::FINALIZER},
    enact,
    handoff::{Assignment, Notice},
    journal::{Head, Journal},
    lease::{Sight, Stopwatches, heartbeat_of},
    operator::{MOST_ACTIONS, SOON, lease_object, pod, pod_view, settings::Runtime},
    plan::{Action, AgentState, Finding, JournalState, LeaseState, Observed, decide},
};
use serde_json::Value;

use super::{convert, links};
use crate::{
    api_client::ApiClient,
    cluster::owner_of,
    releases::EarlierOperator,
    world::{NAMESPACE, PREFIX, say},
};

type Result<T> = std::result::Result<T, ApiError>;

struct Operator {
    pod_settings: (CheckpointStoreSpec, Runtime),
    sight: Sight,
    stopwatches: Stopwatches,
    /// The journal as last read, with the UID of its run.
    head: Mutex<Option<(String, Head)>>,
}

struct Pass<'a> {
    operator: &'a Operator,
    client: ApiClient<'a>,
    /// The run as the API server has it, and as the release reads it.
    stored: present::AgentRun,
    run: AgentRun,
    seen: Observed,
    lease: Option<Lease>,
    journal: Journal,
}

pub fn earlier_operator(pod_settings: &Value) -> Box<dyn EarlierOperator> {
    let (sight, stopwatches, head) = Default::default();
    Box::new(Operator { pod_settings: convert(pod_settings), sight, stopwatches, head })
}

impl Operator {
    fn silence_of(&self, lease: &Lease) -> Duration {
        self.stopwatches.unchanged_for(&lease.uid().unwrap(), heartbeat_of(lease), &self.sight)
    }
}

#[async_trait]
impl EarlierOperator for Operator {
    fn note_contact(&self, in_contact: bool) {
        if in_contact { self.sight.contact() } else { self.sight.lose() }
    }

    fn note_lease(&self, lease: &Lease) {
        self.silence_of(lease);
    }

    fn forget_journals(&self) {
        *self.head.lock() = None;
    }

    async fn pass(&self, client: ApiClient<'_>, run: &present::AgentRun) -> Option<Duration> {
        let dice = &client.link.site.world.dice;
        Pass::from_caches(self, client, run).drive().await.unwrap_or_else(|error| match error.code() {
            Some(404 | 409) => Some(SOON),
            _ => Some(Duration::from_millis(dice.between(1000, 3000))),
        })
    }
}

impl<'a> Pass<'a> {
    fn from_caches(operator: &'a Operator, client: ApiClient<'a>, stored: &present::AgentRun) -> Self {
        let (run, cached, link): (AgentRun, _, _) = (convert(stored), client.cached(stored), client.link);
        let head = operator.head.lock().clone().filter(|(uid, _)| uid == run.owner_id());
        let head = head.map_or(JournalState::Unread, |(_, head)| JournalState::Read(head));
        let store = cached.store.map_err(|notice| Notice::new("StoreUnavailable", notice.message));
        let mut seen = Observed::new(false, store, head, LeaseState::Free);
        seen.in_sight_for = operator.sight.since().map(|since| since.elapsed()).unwrap_or_default();
        seen.decisions = convert(&cached.decisions);
        let journal =
            Journal::new(Arc::new(link.clone()), Arc::new(client.clock()), PREFIX, NAMESPACE, run.run_id());
        let journal = journal.encrypted(links::keyring(&link.site.world));
        let mut pass = Self { operator, client, stored: stored.clone(), run, seen, lease: None, journal };
        pass.note_lease(cached.lease);
        cached.pods.iter().for_each(|pod| pass.note_pod(pod));
        pass
    }

    async fn drive(mut self) -> Result<Option<Duration>> {
        for _ in 0..MOST_ACTIONS {
            match decide(&self.run, &self.seen, self.client.now()) {
                Action::Rest(status, wake) => {
                    self.save(*status).await?;
                    let is_running =
                        |head: &Head| self.seen.pods.iter().any(|pod| pod.attempt == head.ledger.attempt);
                    *self.operator.head.lock() = match &self.seen.journal {
                        JournalState::Read(head) if is_running(head) => {
                            Some((self.run.owner_id().into(), head.clone()))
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

    fn note_run(&mut self, stored: present::AgentRun) {
        (self.run, self.stored) = (convert(&stored), stored);
    }

    fn note_lease(&mut self, lease: Option<Lease>) {
        let name = self.run.name_any();
        self.seen.lease = match &lease {
            Some(lease) if owner_of(lease) == self.run.owner_id() => {
                LeaseState::Own(lease_object::view(lease, self.operator.silence_of(lease)))
            }
            Some(lease) if self.client.has_run(&name, owner_of(lease)) => LeaseState::Taken { by: name },
            _ => LeaseState::Free,
        };
        self.lease = lease;
    }

    fn note_pod(&mut self, pod: &Pod) {
        let (mut view, operator) = (pod_view::of(pod), self.operator);
        if owner_of(pod) != self.run.owner_id() {
            return self.seen.strangers.push(view);
        }
        if view.agent == AgentState::NotStarted && view.deleting.is_none() {
            let bound_for =
                operator.stopwatches.unchanged_for(&view.uid, view.node.clone().unwrap(), &operator.sight);
            if pod.status.is_none() {
                view.ignored_for = Some(bound_for);
            } else if !matches!(&self.seen.lease, LeaseState::Own(lease) if lease.report.is_some()) {
                view.node_lost |= self.client.is_lost(view.node.as_ref(), bound_for);
            }
        }
        self.seen.pods.push(view);
    }

    async fn observe_afresh(&mut self) -> Result<ControlFlow<()>> {
        let (name, lease_name) = (self.run.name_any(), self.run.lease_name());
        let (run, lease) = tokio::try_join!(self.client.get_run(&name), self.client.get_lease(&lease_name))?;
        let Some(run) = run.filter(|run| run.owner_id() == self.run.owner_id()) else {
            return Ok(ControlFlow::Break(()));
        };
        self.note_run(run);
        let pods = self.client.list_pods(&lease_name).await?;
        self.note_lease(lease);
        (self.seen.pods, self.seen.strangers) = (Vec::new(), Vec::new());
        pods.iter().for_each(|pod| self.note_pod(pod));
        for cached in std::mem::take(&mut self.seen.decisions) {
            let decision = self.client.get_decision(&cached.name_any()).await?;
            self.seen.decisions.extend(decision.filter(|it| it.is_pending()).map(|it| convert(&it)));
        }
        self.seen.journal = match (&self.seen.store, self.seen.known(&self.run)) {
            (Err(notice), None) => JournalState::Unavailable(notice.clone()),
            (_, known) => self.journal.head(known).await.into(),
        };
        self.seen.live = true;
        Ok(ControlFlow::Continue(()))
    }

    async fn apply(&mut self, action: Action) -> Result<ControlFlow<()>> {
        let link = self.client.link;
        if !matches!(action, Action::Save(_) | Action::Append { .. }) {
            say!(link.site.world, link.process, "of the earlier release: {action:?}");
        }
        match action {
            Action::Observe => return self.observe_afresh().await,
            Action::Save(status) | Action::Rest(status, _) => self.save(*status).await?,
            Action::AddFinalizer => self.set_finalizers(vec![FINALIZER.into()]).await?,
            Action::RemoveFinalizer { warning } => {
                self.client.has_warned.store(warning.is_some(), Relaxed);
                self.set_finalizers(Vec::new()).await?;
                if self.run.metadata.deletion_timestamp.is_some() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Action::SetLease { holder, takeover } => self.set_lease(holder, takeover).await?,
            Action::Begin { .. } | Action::Append { .. } | Action::Purge => {
                link.site.oracle.lock().note_operator_write(link);
                enact::on_journal(action, &self.run, &self.journal, &mut self.seen).await;
            }
            Action::ReadOutput { pod } => {
                let output = self.client.read_log(&pod, None).await.unwrap_or_default();
                self.seen.output = Some(String::from_utf8(output).unwrap());
            }
            Action::CreatePod => self.create_pod().await?,
            Action::DeletePod { name, uid } => self.delete_pod(&name, &uid).await?,
            Action::Settle { uid, status } => self.settle(&uid, &status).await?,
            Action::DropIdentity => {
                self.client.revoke_token(&self.stored).await?;
                self.seen.identity_dropped = true;
            }
            Action::TakePlace | Action::GiveUpPlaces | Action::DeleteRun => {
                unreachable!("no run here has a queue or a TTL")
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn save(&mut self, status: AgentRunStatus) -> Result<()> {
        if self.run.status.as_ref() != Some(&status)
            && let Some(run) = self.client.write_status(&self.stored, convert(&status)).await?
        {
            self.note_run(run);
        }
        Ok(())
    }

    async fn set_finalizers(&mut self, names: Vec<String>) -> Result<()> {
        let run = self.client.write_finalizers(&self.stored, names).await?;
        self.note_run(run);
        Ok(())
    }

    async fn set_lease(&mut self, holder: Option<String>, takeover: Option<Finding>) -> Result<()> {
        let lease =
            lease_object::next(&self.run, self.lease.as_ref(), holder, takeover.as_ref(), self.client.now());
        let written = self.client.write_lease(&lease).await;
        if takeover.is_some() && written.as_ref().is_err_and(|error| error.code() == Some(409)) {
            let present = self.client.get_lease(&self.run.lease_name()).await?;
            if lease_object::is_only_renewed(self.lease.as_ref(), present.as_ref()) {
                self.note_lease(present);
                return Ok(());
            }
        }
        self.note_lease(Some(written?));
        Ok(())
    }

    async fn create_pod(&mut self) -> Result<()> {
        let JournalState::Read(head) = &self.seen.journal else { return Ok(()) };
        let assignment = match Assignment::prepare(&self.run, &self.journal, head).await {
            Ok(assignment) => assignment,
            Err(error) => {
                self.seen.journal = Err(error).into();
                return Ok(());
            }
        };
        let ((store, runtime), template) =
            (&self.operator.pod_settings, self.stored.spec.own_template().unwrap());
        let pod = pod::build(&self.run, template, store, assignment, runtime, &[]).unwrap();
        self.client.issue_token(&self.stored).await?.unwrap();
        let pod = self.client.create_pod(&pod).await?;
        self.note_pod(&pod);
        Ok(())
    }

    async fn delete_pod(&mut self, name: &str, uid: &str) -> Result<()> {
        let left = match self.client.delete_pod(name, uid).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => None,
            reply => reply?,
        };
        let deadline =
            left.and_then(|pod| pod.metadata.deletion_timestamp).map_or(self.client.now(), |it| it.0);
        self.seen.pods.iter_mut().filter(|pod| pod.uid == uid).for_each(|pod| pod.deleting = Some(deadline));
        Ok(())
    }

    async fn settle(&mut self, uid: &str, status: &AgentRunDecisionStatus) -> Result<()> {
        let position = self.seen.decisions.iter().position(|decision| decision.uid().unwrap() == uid);
        let decision = self.seen.decisions.remove(position.unwrap());
        self.client.write_decision_status(&convert(&decision), &convert(status)).await
    }
}
