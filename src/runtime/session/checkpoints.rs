//! Checkpoints: the agent's whole state, stored as a delta of the previous checkpoint.

use bytes::Bytes;

use super::Session;
use crate::{
    journal::{Entry, Halt, History, Record, RecordedCheckpoint},
    protocol::{CallError, CheckpointReply, CheckpointRequest, check_name},
    util::ambient::Id,
};

/// A larger state does not stay in memory beside the next one.
const LARGEST_KEPT_BASE: usize = 16 << 20;

impl Session {
    /// Reads the last checkpoint and its state. The state stays in memory, as the base of the next delta.
    pub(crate) async fn last_checkpoint(&self) -> Result<Option<(RecordedCheckpoint, Bytes)>, Halt> {
        let Some(checkpoint) = self.writer.look(|history| history.checkpoints.last().cloned()) else {
            return Ok(None);
        };
        let state = self.writer.read_and_keep(checkpoint.state).await?;
        Ok(Some((checkpoint, state)))
    }

    /// Commits a checkpoint. `call` is the call's id, if the agent may resend it.
    pub async fn save_checkpoint(
        &self,
        request: CheckpointRequest,
        call: Option<Id>,
    ) -> Result<CheckpointReply, CallError> {
        let _call = self.enter_plain_work().await?;
        let CheckpointRequest { step, state, usage } = request;
        check_name("step", &step)?;
        let usage = self.reported_usage(usage)?;
        let (reports_usage, keeps) = (usage.is_some(), !state.pins_a_larger_buffer());
        let (number, _) =
            self.save(step, (state.into_bytes(), keeps), usage.into_iter().collect(), call).await?;
        Ok(CheckpointReply { number, action: self.stop_after_save(reports_usage).await? })
    }

    /// Commits `before` and the checkpoint together. Returns the checkpoint's number, and whether this call
    /// wrote it. `keeps` is whether the state may stay in memory.
    pub(super) async fn save(
        &self,
        step: String,
        (state, keeps): (Bytes, bool),
        before: Vec<Entry>,
        call: Option<Id>,
    ) -> Result<(u64, bool), CallError> {
        let answered = move |history: &History| history.calls.get(&call?).copied();
        let mut turn = self.checkpointing.lock().await;
        if let Some(number) = self.writer.look(answered) {
            return Ok((number, false));
        }
        let is_same = |(last, same): &(RecordedCheckpoint, Bytes)| last.step == step && *same == state;
        let mut last = self.last_checkpoint().await?;
        let is_outdated = |last: &(RecordedCheckpoint, Bytes)| last.0.number < turn.number;
        if last
            .take_if(|last| is_outdated(last) && (is_same(last) || self.may_be_pruned(last.0.state)))
            .is_some()
        {
            self.flush().await?;
            last = self.last_checkpoint().await?;
        }
        let base = last.as_ref().map(|(last, _)| last.state);
        // Uncache the old state, so that it is freed as soon as the delta has been computed.
        let kept = base.filter(|_| self.may_lag() && state.len() <= LARGEST_KEPT_BASE);
        let unneeded = std::mem::replace(&mut turn.base, kept).into_iter().chain(base);
        unneeded.filter(|id| Some(*id) != kept).for_each(|id| self.writer.forget(id));
        let (repeats, acknowledged) = (last.as_ref().is_some_and(is_same), turn.number);
        let staged = self
            .writer
            .stage(state.clone(), last.map(|(checkpoint, state)| (checkpoint.state, state)))
            .await?;
        let keep = self.assignment.keep_checkpoints.map(|keep| keep as usize);
        let plan = move |history: &History| {
            if let Some(number) = answered(history) {
                return (vec![], (number, false));
            }
            let number =
                history.head.ledger.last_number(&history.head.progress).max(acknowledged).saturating_add(1);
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
        let (number, wrote) = self.record(("checkpoint".into(), self.lag_name(call)), plan).await?;
        turn.number = turn.number.max(number);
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
