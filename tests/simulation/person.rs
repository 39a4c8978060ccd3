//! The run's owner, who sees only its status and the provider's ledger, and answers truthfully.

use std::{sync::Arc, time::Duration};

use agentrun::{
    api::{
        AgentRun, AgentRunDecision, AgentRunDecisionSpec, AgentRunStatus, DecisionAction, LocalRef,
        PendingRequest, Phase,
    },
    journal::Known,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    cluster::{GRACE, Kind},
    program::{self, CHAT, COUNTER, NEVER, SIGNAL},
    settings::Theme,
    tally::Event,
    world::{Invariant, Site, folder_of, say},
};

impl Site {
    pub fn create_run(&self, spec: &Value) {
        let run = AgentRun::new(&self.name, serde_json::from_value(spec.clone()).unwrap());
        self.world.kin.lock().allow(&run.spec);
        let run = self.store_run(self.world.as_stored(run)).unwrap();
        say!(self.world, "person", "creates the run {}", run.owner_id());
        self.oracle.lock().roots.push(folder_of(run.run_id()));
    }

    pub fn suspend(self: &Arc<Self>, suspend: bool) {
        let _ = self.update_run(None, |run| {
            run.spec.suspend = suspend;
            *run.metadata.generation.as_mut().unwrap() += 1;
        });
    }

    pub fn decision(&self, action: DecisionAction, request: &str) -> AgentRunDecisionSpec {
        AgentRunDecisionSpec {
            run_ref: LocalRef { name: self.name.clone() },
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
        let uid = format!("{}-decision-{}", self.name, self.cluster.objects.lock().decisions.len() + 1);
        say!(self.world, "person", "{uid}: {} on {} {:?}", spec.action, spec.request, spec.checkpoint);
        self.oracle.lock().requests.insert(uid.clone(), spec.request.clone());
        let mut decision = AgentRunDecision::new(&uid, spec);
        decision.metadata.uid = Some(uid);
        let _ = self.cluster.write(Kind::Decisions, |objects, _| {
            objects.decisions.push(Arc::new(decision));
            Ok(())
        });
    }

    fn send_message(&self) {
        let text = json!(format!("{} says {}", self.name, self.cluster.objects.lock().decisions.len() + 1));
        self.submit(AgentRunDecisionSpec {
            key: Some(CHAT.into()),
            value: Some(serde_json::from_value(text).unwrap()),
            ..self.decision(DecisionAction::Signal, AgentRunDecisionSpec::MESSAGE)
        });
    }

    /// Sends some messages unasked, all at once, and one more whenever the run waits.
    fn converse(&self, status: &AgentRunStatus, unsent: &mut u64) {
        if *unsent > 0 && self.world.dice.percent(20) {
            let burst = self.world.dice.between(1, *unsent);
            (0..burst).for_each(|_| self.send_message());
            *unsent -= burst;
        } else if status.pending.iter().any(|request| request.kind == "message")
            && !self.awaits(DecisionAction::Signal, AgentRunDecisionSpec::MESSAGE)
        {
            self.send_message();
        }
    }

    fn raise_limits(self: &Arc<Self>) {
        say!(self.world, "person", "removes the budgets for time of {}, and raises the others", self.name);
        let _ = self.update_run(None, |run| {
            (run.spec.budget.deadline, run.spec.budget.active_time) = (None, None);
            run.spec.budget.usage.get_mut(COUNTER).into_iter().for_each(|limit| *limit += 30.0);
            run.spec.children.iter_mut().for_each(|children| children.max += 1);
            *run.metadata.generation.as_mut().unwrap() += 1;
            self.world.kin.lock().allow(&run.spec);
        });
    }

    /// Cancels or deletes a parent whose children would never end.
    fn give_up(self: &Arc<Self>, token: &str) {
        if self.world.dice.percent(50) {
            say!(self.world, "person", "deletes {}", self.name);
            self.delete_run();
        } else if !self.awaits(DecisionAction::Cancel, token) {
            self.submit(self.decision(DecisionAction::Cancel, token));
        }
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
            "signal" if request.key != NEVER => DecisionAction::Signal,
            "divergedEffect" if self.world.settings.script.is_none() => DecisionAction::MarkApplied,
            "unknownEffect" | "divergedEffect" if provider.has_paid(journal, &request.key) => {
                DecisionAction::MarkApplied
            }
            "unknownEffect" | "divergedEffect" => {
                provider.bar(journal, &request.key, status.attempt.unwrap_or_default());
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
        if self.world.settings.theme == Theme::Conversation {
            wanted.truncate(1);
        }
        match escalation {
            Some("ResourceBudgetExhausted") if self.parent().is_some() => {
                wanted = vec![(DecisionAction::Cancel, token)]
            }
            Some(reason) if reason.starts_with("Checkpoint") || reason == "ForkRefused" => {
                wanted = vec![(DecisionAction::Cancel, token)]
            }
            Some("PermanentFailure") if status.summary().contains("has rejected the call") => {
                wanted = vec![(DecisionAction::Cancel, token)]
            }
            Some("ReplayDiverged") if wanted.is_empty() && self.world.settings.script.is_some() => {
                wanted = vec![(DecisionAction::Rewind, token)]
            }
            Some("ResourceBudgetExhausted") if self.is_stormy() => {}
            Some("ResourceBudgetExhausted") => self.raise_limits(),
            Some(reason) if wanted.is_empty() || reason == "Superseded" => {
                wanted = vec![(DecisionAction::Retry, token)]
            }
            _ => {}
        }
        for (action, request) in wanted.into_iter().filter(|(action, request)| !self.awaits(*action, request))
        {
            let checkpoint = (action == DecisionAction::Rewind).then_some(0);
            self.submit(AgentRunDecisionSpec { checkpoint, ..self.decision(action, request) });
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
    if world.settings.away && !site.is_spared() {
        world.unrest.over().await;
        site.watch_it_rest().await;
    }
    let (mut signalled, mut unsent) = (false, program::messages_of(&site.program));
    let is_doomed = site.parent().is_none() && program::fan_of(&site.program).is_some_and(|fan| fan.doomed);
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
        if is_doomed && status.children.is_some() && world.dice.percent(15) {
            site.give_up(status.decision_token.as_deref().unwrap());
        }
        site.converse(status, &mut unsent);
        site.attend_to(status);
    }
}
