//! Checkpoints: the agent's whole state, stored as what changed.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    capped::Counters,
    error::{CallError, check_name},
    limits::usage_entry,
    session::{Reply, Session},
    values::is_most_of,
};
use crate::{
    ambient::Id,
    journal::{Entry, Halt, History, Record, RecordedCheckpoint},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint<'a> {
    step: String,
    #[serde(borrow)]
    state: &'a RawValue,
    usage: Option<Counters>,
}

impl Session {
    /// Its state stays in memory, for the next to be compared with.
    pub(super) async fn last_checkpoint(&self) -> Result<Option<(RecordedCheckpoint, Bytes)>, Halt> {
        let Some(checkpoint) = self.writer.look(|history| history.checkpoints.last().cloned()) else {
            return Ok(None);
        };
        let state = self.writer.read_and_keep(checkpoint.state).await?;
        Ok(Some((checkpoint, state)))
    }

    /// `body` is what `request` was read from. `call` is set if the agent may send it again.
    pub async fn checkpoint(
        &self,
        request: Checkpoint<'_>,
        body: &Bytes,
        call: Option<Id>,
    ) -> Result<Reply, CallError> {
        let Checkpoint { step, state, usage } = request;
        check_name("step", &step)?;
        let usage = self.writer.look(|history| usage_entry(history, usage.unwrap_or_default().0))?;
        let reports_usage = usage.is_some();
        let state = body.slice_ref(state.get().as_bytes());
        let keeps = is_most_of(body, &state);
        let (number, _) = self.save(step, (state, keeps), usage.into_iter().collect(), call).await?;

        self.saved_reply(json!({"number": number}), reports_usage).await
    }

    /// Commits `before` and the checkpoint together. Returns its number, and whether this call wrote it.
    /// `keeps` is whether the state may stay in memory.
    pub(super) async fn save(
        &self,
        step: String,
        (state, keeps): (Bytes, bool),
        before: Vec<Entry>,
        call: Option<Id>,
    ) -> Result<(u64, bool), CallError> {
        let answered = move |history: &History| history.calls.get(&call?).copied();
        let _turn = self.checkpointing.lock().await;
        if let Some(number) = self.writer.look(answered) {
            return Ok((number, false));
        }
        let last = self.last_checkpoint().await?;
        // The old state is let go as soon as it has been compared.
        last.iter().for_each(|(last, _)| self.writer.forget(last.state));
        let repeats = last.as_ref().is_some_and(|(last, same)| last.step == step && *same == state);
        let staged = self
            .writer
            .stage(state.clone(), last.map(|(checkpoint, state)| (checkpoint.state, state)))
            .await?;
        let keep = self.assignment.keep_checkpoints.map(|keep| keep as usize);
        let plan = move |history: &History| {
            if let Some(number) = answered(history) {
                return (vec![], (number, false));
            }
            let number = history.head.ledger.last_number(&history.head.progress).saturating_add(1);
            let dropped = keep
                .and_then(|keep| (history.checkpoints.len() + 1).checked_sub(keep))
                .filter(|dropped| *dropped > 0);
            let keep_from = dropped.map(|dropped| {
                Record::KeepFrom(history.checkpoints.get(dropped).map_or(number, |oldest| oldest.number))
                    .into()
            });
            let checkpoint =
                staged.entry(|state| Record::Checkpoint { number, step: step.clone(), state, call, repeats });
            (before.iter().cloned().chain(keep_from).chain([checkpoint]).collect(), (number, true))
        };
        let (number, wrote) = self.record("checkpoint".into(), plan).await?;
        if let Some(last) = self
            .writer
            .look(|history| history.checkpoints.last().cloned())
            .filter(|last| keeps && last.number == number)
        {
            self.writer.keep(last.state, state);
        }
        self.writer.prune();
        Ok((number, wrote))
    }
}
