//! Carries out one action on a cluster, and notes its result for the next decision.

use std::ops::ControlFlow;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{cluster::Cluster, journal_actions, pass::Pass, run_lease};
use crate::{
    api::{
        AgentRunDecision, AgentRunDecisionStatus, AgentRunStatus, DecisionPhase, Notice, Reason,
        names::{LEASE_LABEL, finalizers},
    },
    handoff::GatewayAssignment,
    journal::{Decision, EndReason, LogTail, PastAttempt, Record},
    k8s::{ApiError, belongs_to, ignore_codes},
    plan::{self, Action, Event, Finding, JournalState, LeaseState, QueuePosition},
    pod,
};

impl<C: Cluster> Pass<C> {
    /// Carries out one action. Breaks if the run is gone.
    pub(super) async fn carry_out(&mut self, action: Action) -> Result<ControlFlow<()>, ApiError> {
        match action {
            Action::Observe => return self.observe_afresh().await,
            Action::Save(status) => self.save(*status).await?,
            Action::Rest(status, _) => {
                if plan::is_blocked(&status) {
                    self.cluster.on_store_error();
                }
                if !self.cluster.memory().puts_off(&self.run, &status) {
                    self.save(*status).await?;
                }
            }
            Action::AddFinalizer => self.set_finalizer(true).await?,
            Action::RemoveFinalizer { warning } => {
                self.set_finalizer(false).await?;
                if let Some(warning) = warning {
                    self.cluster
                        .publish(&self.run, Event::warning(Reason::JournalLeftBehind, &warning))
                        .await;
                }
                if self.run.metadata.deletion_timestamp.is_some() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Action::SetLease { holder, takeover } => self.set_lease(holder, takeover).await?,
            Action::Append { record: Record::Message(message), .. }
                if !self.is_still_pending(&message).await? => {}
            Action::Begin { .. }
                if self.run.spec.fork_from.is_some()
                    && let Some(journal) = &self.journal =>
            {
                let fork = || journal_actions::on_journal(action, &self.run, journal, &mut self.seen);
                self.cluster.memory().forks.0.take(fork).await;
            }
            Action::Begin { .. } | Action::Append { .. } | Action::Purge => {
                if let Some(journal) = &self.journal {
                    let is_purge = matches!(action, Action::Purge);
                    journal_actions::on_journal(action, &self.run, journal, &mut self.seen).await;
                    if let Some(versions) = journal.store.versions().filter(|_| is_purge && self.seen.purged)
                    {
                        let note = format!(
                            "the journal of {} is deleted, but {}",
                            self.run.run_id(),
                            versions.describe()
                        );
                        self.cluster.publish(&self.run, Event::warning(Reason::VersionsKept, &note)).await;
                    }
                }
            }
            Action::ReadOutput { pod } => self.read_output(&pod).await,
            Action::TakePlace => {
                let (place, refusal) = self.cluster.take_place(&self.run).await?;
                self.seen.place = QueuePosition { held_elsewhere: self.seen.place.held_elsewhere, ..place };
                self.seen.refusal = refusal.or(self.seen.refusal.take());
            }
            Action::GiveUpPlaces => {
                self.cluster.give_up_places(&self.run).await?;
                (self.seen.place.held, self.seen.place.held_elsewhere) = (false, false);
            }
            // Whatever keeps the pod from being made is shown, and so counts towards the start timeout.
            Action::CreatePod => self.seen.refusal = self.create_pod().await?,
            Action::DeletePod { name, uid } => self.delete_pod(&name, &uid).await?,
            Action::Settle { uid, status } => self.settle(&uid, &status).await?,
            Action::DeleteRun => {
                self.cluster.delete_run(&self.run).await?;
                return Ok(ControlFlow::Break(()));
            }
            Action::DropIdentity => {
                self.cluster.revoke_token(&self.run).await?;
                self.seen.identity_dropped = true;
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Stores the status, and only then publishes the Events for its change.
    async fn save(&mut self, status: AgentRunStatus) -> Result<(), ApiError> {
        let Some(saved) = self.cluster.write_status(&self.run, status).await? else { return Ok(()) };
        let old = std::mem::replace(&mut self.run, saved).status.unwrap_or_default();
        for event in self.run.status.iter().flat_map(|new| plan::events(&old, new)).collect::<Vec<_>>() {
            self.cluster.publish(&self.run, event).await;
        }
        Ok(())
    }

    async fn set_finalizer(&mut self, present: bool) -> Result<(), ApiError> {
        self.run = self.cluster.write_finalizers(&self.run, finalizers(&self.run.metadata, present)).await?;
        Ok(())
    }

    /// Reads a message again, now that the journal's head has been read, and drops it if it has been settled.
    ///
    /// Only its UID keeps a message from being accepted twice, and the ledger remembers few of those. But one that it
    /// has forgotten was settled before that head was written.
    async fn is_still_pending(&mut self, message: &Decision) -> Result<bool, ApiError> {
        let is_it = |decision: &AgentRunDecision| decision.uid().as_ref() == Some(&message.uid);
        let is_pending =
            self.cluster.get_decision(&message.name).await?.is_some_and(|it| is_it(&it) && it.is_pending());
        self.seen.decisions.retain(|decision| is_pending || !is_it(decision));
        Ok(is_pending)
    }

    /// Gives a decision its final status.
    async fn settle(&mut self, uid: &str, status: &AgentRunDecisionStatus) -> Result<(), ApiError> {
        let settled: Vec<_> =
            self.seen.decisions.extract_if(.., |decision| decision.uid().as_deref() == Some(uid)).collect();
        for decision in settled {
            ignore_codes(&[404], self.cluster.write_decision_status(&decision, status).await)?;
            let note = format!("{}: {}", decision.name_any(), status.message);
            let event = match status.phase {
                DecisionPhase::Refused => Event::warning(Reason::DecisionRefused, &note),
                // A conversation would crowd out the run's other Events.
                _ if decision.spec.is_message() => continue,
                _ => Event::normal(Reason::DecisionApplied, &note),
            };
            self.cluster.publish(&self.run, event).await;
        }
        Ok(())
    }

    async fn set_lease(&mut self, holder: Option<String>, takeover: Option<Finding>) -> Result<(), ApiError> {
        let silent_for = match &self.seen.lease {
            LeaseState::Own(lease) => lease.silent_for,
            _ => Default::default(),
        };
        let lease =
            run_lease::next(&self.run, self.lease.as_ref(), holder, takeover.as_ref(), self.cluster.now());
        let written = self.cluster.write_lease(&lease).await;
        if let Some(notice) = written.as_ref().err().filter(|_| self.lease.is_none()).and_then(refusal) {
            self.seen.refusal = Some(notice);
            return Ok(());
        }
        if takeover.is_some() && written.as_ref().is_err_and(|error| error.code() == Some(409)) {
            let present = self.cluster.get_lease(&self.run.lease_name()).await?;
            if run_lease::is_only_renewed(self.lease.as_ref(), present.as_ref()) {
                self.note_lease(present);
                return Ok(());
            }
        }
        self.note_lease(Some(written?));
        if let Some(finding @ Finding { attempt, cause, .. }) = &takeover {
            tracing::info!(%attempt, reason = %cause.reason, cause = cause.message, "took the Lease");
            self.cluster.on_takeover(&self.run, finding, silent_for);
            if matches!(cause.reason, EndReason::NodeLost | EndReason::NotPickedUp) {
                self.cluster.memory().suspect_nodes.add(cause.node.clone());
            }
        }
        Ok(())
    }

    /// Reads and keeps the log of the container that explains the pod's end. One that cannot be read is empty.
    async fn read_output(&mut self, pod: &str) {
        self.seen.output = Some(String::new());
        let view = self.seen.pods.iter().find(|view| view.name == pod);
        let (Some(view), Some(journal)) = (view, &self.journal) else { return };
        match self.cluster.read_log(pod, Some(view.telling_container.clone())).await {
            Ok(log) => {
                journal_actions::keep_log(journal, view.attempt, &LogTail::of(&log), &mut self.seen).await
            }
            Err(error) => tracing::warn!(pod, %error, "cannot read the agent's output"),
        }
    }

    /// Creates the current attempt's pod. Returns the obstacle, if something prevents that.
    async fn create_pod(&mut self) -> Result<Option<Notice>, ApiError> {
        let (Some(journal), JournalState::Read(head), Some((store, runtime))) =
            (&self.journal, &self.seen.journal, self.cluster.pod_settings())
        else {
            return Ok(None);
        };
        let avoid = self.cluster.memory().suspect_nodes.for_run(&head.ledger, self.cluster.now());
        let mut runtime = runtime.clone();
        // A hook hides why a pod does not start, so the pod after one that did not has a probe.
        let never_started =
            |last: &PastAttempt| last.bound.is_none() || last.ending.cause.reason == EndReason::Replaced;
        runtime.program.take_if(|_| head.ledger.last().is_some_and(never_started));
        let template = match self.cluster.pod_template(&self.run).await? {
            Ok(template) => template,
            Err(obstacle) => return Ok(Some(obstacle)),
        };
        let providers = match self.cluster.model_providers(&self.run).await? {
            Ok(providers) => providers,
            Err(obstacle) => return Ok(Some(obstacle)),
        };
        let Some(mut assignment) = journal_actions::assign(&self.run, journal, &mut self.seen).await else {
            return Ok(None);
        };
        assignment.gateway = GatewayAssignment::of(&self.run, providers);
        let pod = match pod::build(&self.run, template, store, assignment, &runtime, &avoid) {
            Ok(pod) => pod,
            Err(why) => return Ok(Some(Reason::InvalidSpec.notice(why))),
        };
        match self.submit_pod(&pod).await {
            Err(error) if error.code() != Some(409) => {
                let failure = || Reason::ApiUnavailable.notice(format!("cannot create the pod: {error}"));
                Ok(Some(refusal(&error).unwrap_or_else(failure)))
            }
            submitted => submitted,
        }
    }

    async fn submit_pod(&mut self, pod: &Pod) -> Result<Option<Notice>, ApiError> {
        if let Err(obstacle) = self.cluster.issue_token(&self.run).await? {
            return Ok(Some(obstacle));
        }
        let name = pod.name_any();
        match self.cluster.create_pod(pod).await {
            Ok(pod) => {
                tracing::info!(pod = name, "created the pod");
                self.note_pod(&pod).await;
                let workspace = self.run.spec.workspace.as_ref();
                for note in workspace.map(|it| pod::overlapping_volumes(&pod, it)).unwrap_or_default() {
                    self.cluster.publish(&self.run, Event::warning(Reason::WorkspaceOverlap, &note)).await;
                }
            }
            Err(error) if error.code() == Some(409) => {
                let existing = self.cluster.get_pod(&name).await?.ok_or(error)?;
                // An earlier request may have created this pod. A pod without the Lease's label is not
                // adopted, since no listing would find it again.
                if belongs_to(&self.run, &existing)
                    && existing.labels().get(LEASE_LABEL) == Some(&self.run.lease_name())
                {
                    self.note_pod(&existing).await;
                } else {
                    self.seen.taken_pod_name = Some(name);
                }
            }
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    async fn delete_pod(&mut self, name: &str, uid: &str) -> Result<(), ApiError> {
        let left = ignore_codes(&[404, 409], self.cluster.delete_pod(name, uid).await)?.flatten();
        tracing::info!(pod = name, "deleted the pod");
        let deadline = left.and_then(|pod| pod.metadata.deletion_timestamp);
        for pod in self.seen.pods.iter_mut().filter(|pod| pod.uid == uid) {
            pod.deleting = Some(deadline.as_ref().map_or_else(|| self.cluster.now(), |deadline| deadline.0));
        }
        Ok(())
    }
}

/// A refusal by the API server that a person can do something about.
pub fn refusal(error: &ApiError) -> Option<Notice> {
    let message = error.to_string();
    match error.code()? {
        403 if message.contains("exceeded quota") => Some(Reason::QuotaExceeded.notice(message)),
        400 | 403 | 413 | 422 => Some(Reason::PodRefused.notice(pod::platforms::explain_refusal(message))),
        500 if message.contains("webhook") => Some(Reason::PodRefused.notice(message)),
        _ => None,
    }
}
