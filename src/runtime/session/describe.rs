//! Tells the agent about its run: the input, the last checkpoint, and what is left of the budget.

use super::Session;
use crate::{
    journal::History,
    protocol::{BudgetLeft, CallError, Checkpoint, HeartbeatReply, Parent, RawJson, Resume, Run},
};

const MAX_CROSSED: usize = 1000;

impl Session {
    /// Without `with_state`, the checkpoint's state is given as null and is not read.
    pub async fn get_run(&self, with_state: bool) -> Result<Run, CallError> {
        let _call = self.enter_to_read().await?;
        let checkpoint = if with_state {
            let _turn = self.checkpointing.lock().await;
            let last = self.last_checkpoint().await?;
            last.iter().for_each(|(checkpoint, _)| self.failures.note_state_read(checkpoint.state));
            last.map(|(checkpoint, state)| (checkpoint, RawJson::stored(state)))
        } else {
            self.writer.look(|history| history.checkpoints.last().cloned()).zip(Some(RawJson::default()))
        };
        Ok(self.writer.look(|history| Run {
            run_id: self.assignment.run_id.clone(),
            attempt: self.assignment.attempt.0,
            input: RawJson::stored(self.input.clone()),
            checkpoint: checkpoint.map(|(it, state)| Checkpoint { number: it.number, step: it.step, state }),
            resume: resume(history),
            budget: self.budget_left(history),
            parent: self.assignment.lineage.clone().map(|it| Parent {
                run_id: it.parent_run_id,
                key: it.key,
                depth: it.depth,
            }),
            linger_seconds: self.assignment.linger_ms.map(|ms| ms as f64 / 1e3),
            crossed_effects: Some(history.effects.crossed().take(MAX_CROSSED).cloned().collect::<Vec<_>>())
                .filter(|keys| !keys.is_empty()),
            draining: self.is_draining(),
        }))
    }

    /// Handles a heartbeat, which shows that the agent is not hung.
    pub fn keep_alive(&self) -> Result<HeartbeatReply, CallError> {
        self.enter().map(|_| HeartbeatReply { draining: self.is_draining() })
    }

    fn budget_left(&self, history: &History) -> BudgetLeft {
        let (head, budget, context) = (&history.head, &self.assignment.budget, self.context());
        let taken = context.taken(history);
        let counter_left = |(counter, limit): (&String, &f64)| {
            (counter.clone(), (limit - taken.usage.get(counter).unwrap_or(&0.0)).max(0.0))
        };
        BudgetLeft {
            failures: budget.failures.saturating_sub(head.ledger.spent.failures),
            disruptions: budget.disruptions.saturating_sub(head.ledger.spent.disruptions),
            deferrals: budget.deferrals.saturating_sub(head.ledger.streak.deferrals),
            active_seconds: (budget.active_time.as_ref()).map(|limit| {
                limit.get().saturating_sub(std::time::Duration::from_millis(taken.active_ms)).as_secs()
            }),
            deadline_seconds: self.assignment.deadline.map(|end| seconds(end.duration_since(context.now))),
            usage: budget.usage.iter().map(counter_left).collect(),
        }
    }
}

/// How the last attempt that started an agent ended. Attempts that never started one mean nothing to the
/// agent.
fn resume(history: &History) -> Option<Resume> {
    let ledger = &history.head.ledger;
    let past = ledger.past.iter().rfind(|past| past.bound.is_some())?;
    let pause =
        ledger.bound.as_ref().zip(history.paused_since).map(|(now, then)| now.at.duration_since(then));
    Some(Resume { reason: past.ending.cause.reason, paused_seconds: pause.map_or(0, seconds) })
}

/// Whole seconds, and 0 for a negative duration.
fn seconds(duration: jiff::SignedDuration) -> u64 {
    duration.as_secs().try_into().unwrap_or_default()
}
