//! Carries out one action, and notes its result for the next decision.

use std::ops::ControlFlow;

use jiff::Timestamp;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{
    Resource, ResourceExt,
    api::{DeleteParams, ListParams, LogParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::json;

use super::{files_container, identity, lease_object, observe::Pass, pod, publish};
use crate::{
    access::API_UNAVAILABLE,
    api::{
        AgentRun,
        names::{FINALIZER, LEASE_LABEL},
    },
    enact,
    handoff::{Assignment, Notice},
    journal::{EndReason, Head, Journal},
    k8s::{ApiError, call, call_within, unless},
    plan::{Action, Event, Finding, JournalState, LeaseState},
    text,
};

/// Output is a courtesy, for which a retry should not wait long.
const OUTPUT_DEADLINE: std::time::Duration = std::time::Duration::from_secs(3);

impl Pass<'_> {
    /// Breaks if the run is gone.
    pub async fn apply(&mut self, action: Action) -> Result<ControlFlow<()>, ApiError> {
        match action {
            Action::Observe => return self.observe_afresh().await,
            Action::Save(status) | Action::Rest(status, _) => self.save(*status).await?,
            Action::AddFinalizer => self.set_finalizer(true).await?,
            Action::RemoveFinalizer { warning } => {
                self.set_finalizer(false).await?;
                if let Some(warning) = warning {
                    let event = Event::new(true, "JournalLeftBehind", &warning);
                    publish::event(self.context, &self.run.object_ref(&()), event).await;
                }
                if self.run.metadata.deletion_timestamp.is_some() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Action::SetLease { holder, takeover } => self.set_lease(holder, takeover).await?,
            Action::Begin { .. } | Action::Append { .. } | Action::Purge => {
                if let Some(journal) = &self.journal {
                    enact::on_journal(action, &self.run, journal, &mut self.seen).await;
                }
            }
            Action::ReadOutput { pod } => self.seen.output = Some(self.read_output(&pod).await),
            Action::TakePlace => self.take_place().await?,
            Action::GiveUpPlaces => self.give_up_places().await?,
            Action::CreatePod => self.create_pod().await?,
            Action::DeletePod { name, uid } => self.delete_pod(&name, uid).await?,
            Action::Settle { uid, status } => self.settle(&uid, status).await?,
            Action::DeleteRun => {
                let preconditions = Some(Preconditions {
                    uid: self.run.uid(),
                    resource_version: self.run.resource_version(),
                });
                call(self.api::<AgentRun>().delete(
                    &self.run.name_any(),
                    &DeleteParams { preconditions, ..DeleteParams::background() },
                ))
                .await?;
                return Ok(ControlFlow::Break(()));
            }
            Action::DropIdentity => {
                identity::revoke(self).await?;
                self.seen.identity_dropped = true;
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn open(&self) -> Option<(Journal, Head)> {
        match (&self.journal, &self.seen.journal) {
            (Some(journal), JournalState::Read(head)) => Some((journal.clone(), head.clone())),
            _ => None,
        }
    }

    async fn set_finalizer(&mut self, present: bool) -> Result<(), ApiError> {
        let patch = finalizer_patch(&self.run.metadata, present);
        self.run =
            call(self.api::<AgentRun>().patch(&self.run.name_any(), &PatchParams::default(), &patch)).await?;
        Ok(())
    }

    async fn set_lease(&mut self, holder: Option<String>, takeover: Option<Finding>) -> Result<(), ApiError> {
        let silent_for = match &self.seen.lease {
            LeaseState::Own(lease) => lease.silent_for,
            _ => Default::default(),
        };
        let lease =
            lease_object::next(&self.run, self.lease.as_ref(), holder, takeover.as_ref(), Timestamp::now());
        let (leases, params) = (self.api::<Lease>(), PostParams::default());
        let written = match self.lease {
            Some(_) => call(leases.replace(&self.run.lease_name(), &params, &lease)).await,
            None => call(leases.create(&params, &lease)).await,
        };
        if let Some(notice) = written.as_ref().err().filter(|_| self.lease.is_none()).and_then(refusal) {
            self.seen.refusal = Some(notice);
            return Ok(());
        }
        if takeover.is_some() && written.as_ref().is_err_and(|error| error.code() == Some(409)) {
            let present = call(leases.get_opt(&self.run.lease_name())).await?;
            if lease_object::is_only_renewed(self.lease.as_ref(), present.as_ref()) {
                self.note_lease(present);
                return Ok(());
            }
        }
        self.note_lease(Some(written?));
        if let Some(Finding { attempt, cause, .. }) = takeover {
            tracing::info!(%attempt, reason = %cause.reason, cause = cause.message, "took the Lease");
            match cause.reason {
                EndReason::NodeLost | EndReason::RuntimeStopped => {
                    self.context.metrics.note_disruption(self.run.owner_id(), silent_for)
                }
                // Its agent ran until now, whenever the last renewal was.
                EndReason::PodDeleted | EndReason::Evicted => {
                    self.context.metrics.note_disruption(self.run.owner_id(), Default::default())
                }
                _ => {}
            }
            if matches!(cause.reason, EndReason::NodeLost | EndReason::NotPickedUp) {
                self.context.suspects.add(cause.node);
            }
        }
        Ok(())
    }

    async fn read_output(&self, pod: &str) -> String {
        let container =
            self.seen.pods.iter().find(|view| view.name == pod).map(|view| view.telling_container.clone());
        let params = LogParams {
            container,
            tail_lines: Some(text::OUTPUT_LINES as i64),
            limit_bytes: Some(1 << 20),
            ..LogParams::default()
        };
        let pods = self.api::<Pod>();
        let read = async {
            let mut bytes = Vec::new();
            let logs = std::pin::pin!(pods.log_stream(pod, &params).await?);
            futures::io::copy_buf(logs, &mut bytes).await.map_err(kube::Error::ReadEvents)?;
            Ok(bytes)
        };
        match call_within(OUTPUT_DEADLINE, read).await {
            Ok(bytes) => text::last_lines(&bytes),
            Err(error) => {
                tracing::warn!(pod, %error, "cannot read the agent's output");
                String::new()
            }
        }
    }

    async fn create_pod(&mut self) -> Result<(), ApiError> {
        let (Some((journal, head)), Some(store)) = (self.open(), self.store.clone()) else { return Ok(()) };
        let template = match self.template().await? {
            Ok(template) => template,
            Err(notice) => {
                self.seen.refusal = Some(notice);
                return Ok(());
            }
        };
        let assignment = match Assignment::prepare(&self.run, &journal, &head).await {
            Ok(assignment) => assignment,
            Err(error) => {
                self.seen.journal = Err(error).into();
                return Ok(());
            }
        };
        let avoid = self.context.suspects.for_run(&head.ledger);
        let pod = match pod::build(
            &self.run,
            template,
            &store.spec,
            assignment,
            &self.context.settings.runtime,
            &avoid,
        ) {
            Ok(pod) => pod,
            Err(why) => {
                self.seen.refusal = Some(Notice::new("InvalidSpec", why));
                return Ok(());
            }
        };
        // Whatever keeps the pod from being made is shown, and so counts towards the start timeout.
        self.seen.refusal = match self.submit_pod(&pod).await {
            Ok(refusal) => refusal,
            Err(error) if error.code() == Some(409) => return Err(error),
            Err(error) => refusal(&error)
                .or(Some(Notice::new(API_UNAVAILABLE, format!("cannot create the pod: {error}")))),
        };
        Ok(())
    }

    async fn submit_pod(&mut self, pod: &Pod) -> Result<Option<Notice>, ApiError> {
        if let Err(taken) = identity::ensure(self).await? {
            return Ok(Some(taken));
        }
        let (pods, name) = (self.api::<Pod>(), pod.name_any());
        match call(pods.create(&PostParams::default(), pod)).await {
            Ok(pod) => {
                tracing::info!(pod = name, "created the pod");
                self.note_pod(&pod).await;
                let workspace = self.run.spec.workspace.as_ref();
                for note in workspace.map(|it| files_container::overlaps(&pod, it)).unwrap_or_default() {
                    let event = Event::new(true, "WorkspaceOverlap", &note);
                    publish::event(self.context, &self.run.object_ref(&()), event).await;
                }
            }
            Err(error) if error.code() == Some(409) => {
                let named = ListParams::default().fields(&format!("metadata.name={name}"));
                let there = call(pods.list(&named)).await?.items.pop().ok_or(error)?;
                // An earlier request may have made it. One without its label would never be found again.
                if identity::belongs_to(&self.run, &there)
                    && there.labels().get(LEASE_LABEL) == Some(&self.run.lease_name())
                {
                    self.note_pod(&there).await;
                } else {
                    self.seen.taken_pod_name = Some(name);
                }
            }
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    async fn delete_pod(&mut self, name: &str, uid: String) -> Result<(), ApiError> {
        let preconditions = Some(Preconditions { uid: Some(uid.clone()), resource_version: None });
        let params = DeleteParams { preconditions, ..DeleteParams::default() };
        let deleted = unless(&[404, 409], call(self.api::<Pod>().delete(name, &params)).await)?;
        tracing::info!(pod = name, "deleted the pod");
        let deadline = deleted.and_then(|reply| reply.left()?.metadata.deletion_timestamp);
        for pod in self.seen.pods.iter_mut().filter(|pod| pod.uid == uid) {
            pod.deleting = Some(deadline.as_ref().map_or_else(Timestamp::now, |deadline| deadline.0));
        }
        Ok(())
    }
}

pub fn finalizer_patch(metadata: &kube::core::ObjectMeta, present: bool) -> Patch<serde_json::Value> {
    let others = metadata.finalizers.iter().flatten().map(String::as_str).filter(|name| *name != FINALIZER);
    let finalizers: Vec<&str> = others.chain(present.then_some(FINALIZER)).collect();
    Patch::Merge(
        json!({"metadata": {"resourceVersion": metadata.resource_version, "finalizers": finalizers}}),
    )
}

/// A no from the API server that a person can do something about.
pub(super) fn refusal(error: &ApiError) -> Option<Notice> {
    let message = error.to_string();
    match error.code()? {
        403 if message.contains("exceeded quota") => Some(Notice::new("QuotaExceeded", message)),
        400 | 403 | 413 | 422 => Some(Notice::new("PodRefused", message)),
        500 if message.contains("webhook") => Some(Notice::new("PodRefused", message)),
        _ => None,
    }
}
