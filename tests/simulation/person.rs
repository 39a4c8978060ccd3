//! The run's owner, who sees only its status and the provider's ledger, and answers truthfully.

use std::{sync::Arc, time::Duration};

use agentrun::{
    api::{
        AgentRun, AgentRunDecision, AgentRunDecisionSpec, AgentRunStatus, DecisionAction, LocalRef,
        PendingRequest, Phase, status_time,
    },
    journal::Known,
};
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    cluster::{GRACE, Kind},
    program::SIGNAL,
    settings::Theme,
    tally::Event,
    world::{Invariant, NAMESPACE, PREFIX, Site, say},
};

impl Site {
    pub fn create_run(&self, spec: &Value) {
        let mut run = AgentRun::new(self.name, serde_json::from_value(spec.clone()).unwrap());
        let created = self.cluster.write(Kind::Run, |objects, version| {
            run.metadata.namespace = Some(NAMESPACE.into());
            run.metadata.uid = Some(format!("{}.{version}", self.name));
            (run.metadata.generation, run.metadata.resource_version) = (Some(1), Some(version));
            run.metadata.creation_timestamp = Some(status_time(self.world.now()));
            Ok(objects.run.insert(Arc::new(run)).clone())
        });
        let run = created.unwrap();
        say!(self.world, "person", "creates the run {}", run.owner_id());
        self.oracle.lock().roots.push(format!("{PREFIX}/{NAMESPACE}/{}/", run.run_id()));
    }

    pub fn suspend(self: &Arc<Self>, suspend: bool) {
        let _ = self.update_run(None, |run| {
            run.spec.suspend = suspend;
            *run.metadata.generation.as_mut().unwrap() += 1;
        });
    }

    pub fn decision(&self, action: DecisionAction, request: &str) -> AgentRunDecisionSpec {
        AgentRunDecisionSpec {
            run_ref: LocalRef { name: self.name.into() },
            action,
            request: request.into(),
            by: "the owner".into(),
            comment: None,
            value: None,
            checkpoint: None,
            key: None,
        }
    }

    pub fn early_signal(&self, token: &str) -> AgentRunDecisionSpec {
        AgentRunDecisionSpec { key: Some(SIGNAL.into()), ..self.decision(DecisionAction::Signal, token) }
    }

    pub fn submit(&self, spec: AgentRunDecisionSpec) {
        let uid = format!("decision-{}", self.cluster.objects.lock().decisions.len() + 1);
        say!(self.world, "person", "{uid}: {} on {} {:?}", spec.action, spec.request, spec.checkpoint);
        self.oracle.lock().requests.insert(uid.clone(), spec.request.clone());
        let mut decision = AgentRunDecision::new(&uid, spec);
        decision.metadata.uid = Some(uid);
        let _ = self.cluster.write(Kind::Decisions, |objects, _| {
            objects.decisions.push(Arc::new(decision));
            Ok(())
        });
    }

    fn awaits(&self, action: DecisionAction, request: &str) -> bool {
        let decisions = &self.cluster.objects.lock().decisions;
        decisions.iter().any(|it| it.is_pending() && it.spec.request == request && it.spec.action == action)
    }

    fn answer(&self, status: &AgentRunStatus, request: &PendingRequest) -> Option<DecisionAction> {
        let (journal, mut provider) = (Known::from(status.journal.as_ref()?).id, self.provider.lock());
        Some(match request.kind.as_str() {
            "approval" if self.world.dice.percent(75) => DecisionAction::Approve,
            "approval" => DecisionAction::Reject,
            "signal" => DecisionAction::Signal,
            "divergedEffect" => DecisionAction::MarkApplied,
            "unknownEffect" if provider.has_paid(journal, &request.key) => DecisionAction::MarkApplied,
            "unknownEffect" => {
                provider.bar(journal, &request.key, status.attempt?);
                DecisionAction::MarkNotApplied
            }
            _ => return None,
        })
    }

    fn attend_to(self: &Arc<Self>, status: &AgentRunStatus) {
        let token = status.decision_token.as_deref().unwrap_or_default();
        let escalation = status.reason.as_deref().filter(|_| status.phase == Some(Phase::Escalated));
        let mut wanted: Vec<_> =
            status.pending.iter().filter_map(|it| Some((self.answer(status, it)?, it.id.as_str()))).collect();
        match escalation {
            Some(reason) if reason.starts_with("Checkpoint") => {
                wanted = vec![(DecisionAction::Cancel, token)]
            }
            Some("ResourceBudgetExhausted") if self.is_stormy() => {}
            Some("ResourceBudgetExhausted") => {
                say!(self.world, "person", "removes the budgets for time");
                let _ = self.update_run(None, |run| {
                    (run.spec.budget.deadline, run.spec.budget.active_time) = (None, None);
                    *run.metadata.generation.as_mut().unwrap() += 1;
                });
            }
            Some(reason) if wanted.is_empty() || reason == "Superseded" => {
                wanted = vec![(DecisionAction::Retry, token)]
            }
            _ => {}
        }
        for (action, request) in wanted.into_iter().filter(|(action, request)| !self.awaits(*action, request))
        {
            self.submit(self.decision(action, request));
        }
    }

    /// A run that waits must have no pod running, and cause no writes.
    async fn watch_it_rest(&self) {
        let resting = || {
            let status = self.cluster.run()?.status.clone()?;
            let waits = matches!(status.phase?, Phase::Waiting | Phase::Escalated | Phase::Suspended);
            (waits && status.next_attempt_at.is_none()).then_some((status.phase, status.attempt))
        };
        let Some(before) = resting() else { return };
        sleep(3 * GRACE).await;
        let writes = self.oracle.lock().operator_writes;
        sleep(Duration::from_secs(90)).await;
        if resting() == Some(before) {
            let oracle = self.oracle.lock();
            let (pods, writes) = (oracle.running_pods, oracle.operator_writes - writes);
            self.world.count(Event::RestWatched);
            self.world.require((pods, writes) == (0, 0), Invariant::QuietWaiting, || {
                format!("the run is {:?}, with {pods} pods running and {writes} writes", before.0)
            });
        }
    }
}

pub async fn attend(site: Arc<Site>) {
    let world = &site.world;
    if world.settings.away && !site.spared {
        world.unrest.over().await;
        site.watch_it_rest().await;
    }
    let mut signalled = false;
    loop {
        sleep(world.dice.millis(500, 4_000)).await;
        let Some(run) = site.cluster.run() else { continue };
        let Some(status) = run.status.as_ref().filter(|status| !status.phase.is_some_and(Phase::is_final))
        else {
            continue;
        };
        if run.spec.suspend && (!site.is_stormy() || world.dice.percent(25)) {
            say!(world, "person", "clears spec.suspend");
            site.suspend(false);
        }
        if world.settings.theme == Theme::Runaway && status.step.is_some() {
            let token = status.decision_token.as_deref().unwrap();
            if !std::mem::replace(&mut signalled, true) {
                site.submit(site.early_signal(token));
            } else if !site.awaits(DecisionAction::Cancel, token) {
                site.submit(site.decision(DecisionAction::Cancel, token));
            }
        }
        site.attend_to(status);
    }
}
