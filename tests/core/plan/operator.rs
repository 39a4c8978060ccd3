//! Runs the reconcile loop on the world, which holds the views of pods and Leases and not the objects.

use std::{convert::Infallible, ops::ControlFlow, time::Duration};

use agentrun::{
    api::{AgentRun, names::FINALIZER},
    journal::Head,
    plan::{Action, JournalState, LeaseState, LeaseView, Observed},
    reconcile::{Executor, Outcome, journal_actions, run_until_rest},
};
use jiff::Timestamp;

use super::world::{SECOND, World};
use crate::support::run::{assignment, commit_step};

pub const OUTPUT: &str = "Traceback: the last lines";

#[derive(Default)]
pub struct Operator {
    /// It dies once it has applied this many more actions, and another takes its place.
    pub dies_after: Option<usize>,
    pub decisions: Vec<Decision>,
    pub warnings: Vec<String>,
    pub cached_head: Option<Head>,
}

pub struct Decision {
    pub run: AgentRun,
    pub seen: Observed,
    pub now: Timestamp,
    pub action: Action,
}

fn head_in(seen: &Observed) -> Head {
    let JournalState::Read(head) = &seen.journal else { panic!("the journal has not been read") };
    head.clone()
}

struct Pass<'a> {
    world: &'a mut World,
    seen: Observed,
}

impl Executor for Pass<'_> {
    type Error = Infallible;

    fn state(&self) -> (&AgentRun, &Observed, Timestamp) {
        (&self.world.run, &self.seen, self.world.now())
    }

    async fn apply(&mut self, action: Action) -> Result<ControlFlow<()>, Infallible> {
        let Self { world, seen } = self;
        let made =
            Decision { run: world.run.clone(), seen: seen.clone(), now: world.now(), action: action.clone() };
        world.operator.decisions.push(made);
        world.apply(action, seen).await;
        world.look_at_cluster(seen);
        Ok(if world.dies_now() || world.run_is_gone {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    }
}

impl World {
    /// Decides and acts until told to rest, and returns how soon it asks to be woken.
    pub async fn pass(&mut self) -> Option<Duration> {
        let cached = self.operator.cached_head.clone().map_or(JournalState::Unread, JournalState::Read);
        let store = self.store_outage.clone().map_or(Ok(()), Err);
        let mut seen = Observed::new(false, store, cached, LeaseState::Free);
        if self.run_is_gone {
            return None;
        }
        self.look_at_cluster(&mut seen);
        let mut pass = Pass { world: self, seen };
        let (Ok(outcome), Pass { seen, .. }) = (run_until_rest(&mut pass).await, pass);
        match outcome {
            Outcome::Gone => None,
            Outcome::Rest(wake) => {
                self.operator.cached_head = match seen.journal {
                    JournalState::Read(head) => Some(head),
                    _ => None,
                }
                .filter(|head| seen.pods.iter().any(|pod| pod.attempt == head.ledger.attempt));
                wake
            }
            Outcome::Unfinished => {
                let last = &self.operator.decisions[self.operator.decisions.len() - 4..];
                panic!(
                    "the pass does not end: {:#?}",
                    last.iter().map(|made| &made.action).collect::<Vec<_>>()
                );
            }
        }
    }

    fn dies_now(&mut self) -> bool {
        let dies = self.operator.dies_after == Some(1);
        self.operator.dies_after = self.operator.dies_after.map(|left| left - 1).filter(|_| !dies);
        if dies {
            self.operator.cached_head = None;
            if let Some((_, lease)) = &mut self.lease {
                lease.silent_for = Duration::ZERO;
            }
        }
        dies
    }

    fn look_at_cluster(&self, seen: &mut Observed) {
        let owner = self.run.owner_id();
        seen.place = self.place;
        seen.decisions = self.decisions.iter().filter(|decision| decision.is_pending()).cloned().collect();
        seen.lease = match &self.lease {
            _ if self.lease_is_foreign => LeaseState::Foreign,
            Some((uid, lease)) if uid == owner => LeaseState::Own(lease.clone()),
            _ => LeaseState::Free,
        };
        let views = |own| {
            let pods = self.pods.iter().filter(move |pod| (pod.assignment.owner == owner) == own);
            pods.map(|pod| pod.view.clone()).collect()
        };
        (seen.pods, seen.strangers) = (views(true), views(false));
    }

    async fn apply(&mut self, action: Action, seen: &mut Observed) {
        match action {
            Action::Observe => {
                seen.live = true;
                match self.store_outage.as_ref().or(self.journal_denial.as_ref()) {
                    Some(notice) => {
                        (seen.journal, seen.input_differs) =
                            (JournalState::Unavailable(notice.clone()), false)
                    }
                    None => journal_actions::read(&self.run, &self.journal(), seen).await,
                }
            }
            Action::Save(status) | Action::Rest(status, _) => self.run.status = Some(*status),
            Action::AddFinalizer => self.run.metadata.finalizers = Some(vec![FINALIZER.into()]),
            Action::RemoveFinalizer { warning } => {
                self.run.metadata.finalizers = None;
                self.operator.warnings.extend(warning);
                self.run_is_gone = self.run.metadata.deletion_timestamp.is_some();
            }
            Action::SetLease { holder, takeover } => {
                let report = self.lease.take().and_then(|(_, old)| old.report).filter(|_| takeover.is_some());
                let lease = LeaseView { holder, takeover, report, ..LeaseView::default() };
                self.lease = Some((self.run.owner_id().to_owned(), lease));
            }
            Action::Begin { .. } | Action::Append { .. } | Action::Purge => {
                if self.agent_is_busy {
                    let key = format!("step-{}", self.operator.decisions.len());
                    let is_marked = matches!(action, Action::Append { mark: true, .. });
                    self.agent_is_busy =
                        !is_marked && commit_step(&self.agent().session, &key, "1").await.is_ok();
                }
                journal_actions::on_journal(action, &self.run, &self.journal(), seen).await;
            }
            Action::ReadOutput { .. } => seen.output = Some(OUTPUT.into()),
            Action::CreatePod if self.pod_refusal.is_some() => seen.refusal = self.pod_refusal.clone(),
            Action::CreatePod if head_in(seen).ledger.attempt.0 <= self.names_taken => {
                seen.taken_pod_name = Some(self.run.pod_name(head_in(seen).ledger.attempt.0));
            }
            Action::CreatePod => {
                assert!(self.place.held || self.run.spec.concurrency.is_none(), "a pod without a place");
                let head = head_in(seen);
                self.journal().write_input(&head, &self.run).await.unwrap();
                self.add_pod(assignment(self.run.owner_id(), head.ledger.attempt.0, head.known(), None));
            }
            Action::DeletePod { uid, .. } => {
                let deadline = self.now() + 30 * SECOND;
                self.pods.iter_mut().find(|pod| pod.view.uid == uid).unwrap().view.deleting = Some(deadline);
            }
            Action::Settle { uid, status } => {
                let decision = self.decisions.iter_mut().find(|it| it.metadata.uid.as_ref() == Some(&uid));
                decision.unwrap().status = Some(status);
            }
            Action::DeleteRun => panic!("no test here has a TTL"),
            Action::TakePlace => self.place.held = self.place.free,
            Action::GiveUpPlaces => self.place.held = false,
            Action::DropIdentity => seen.identity_dropped = true,
        }
    }
}
