//! Checkpoints: the agent's whole state, stored as what changed.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    error::{CallError, check_name},
    session::{Reply, Session, reply},
};
use crate::{
    ambient::Id,
    journal::{Halt, Record, RecordedCheckpoint, ValueId},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint<'a> {
    step: String,
    #[serde(borrow)]
    state: &'a RawValue,
}

impl Session {
    pub(super) async fn last_checkpoint(
        &self,
        cached: &mut Option<(ValueId, Bytes)>,
    ) -> Result<Option<(RecordedCheckpoint, Bytes)>, Halt> {
        let Some(checkpoint) = self.writer.look(|history| history.checkpoint.clone()) else {
            return Ok(None);
        };
        let state = match cached.take().filter(|(id, _)| *id == checkpoint.state) {
            Some((_, state)) => state,
            None => self.writer.read(checkpoint.state).await?,
        };
        *cached = Some((checkpoint.state, state.clone()));
        Ok(Some((checkpoint, state)))
    }

    /// `body` is what `request` was read from. `call` is set if the agent may send it again.
    pub async fn checkpoint(
        &self,
        request: Checkpoint<'_>,
        body: &Bytes,
        call: Option<Id>,
    ) -> Result<Reply, CallError> {
        let Checkpoint { step, state } = request;
        check_name("step", &step)?;
        let state = body.slice_ref(state.get().as_bytes());
        let answered = move |history: &crate::journal::History| *history.calls.get(&call?)?;

        // Checkpoints replace each other, so they take turns, each building on the one before.
        let mut cached = self.state.lock().await;
        if let Some(number) = self.writer.look(answered) {
            return Ok(reply(json!({"number": number})));
        }
        let last = self.last_checkpoint(&mut cached).await?;
        let repeats = last.as_ref().is_some_and(|(last, same)| last.step == step && *same == state);
        let base = last.map(|(checkpoint, state)| (checkpoint.state, state));
        let staged = self.writer.stage(state.clone(), base).await?;
        let number = self.writer.commit("checkpoint".into(), move |history| {
            if let Some(number) = answered(history) {
                return (vec![], number);
            }
            let number = history.checkpoint.as_ref().map_or(0, |last| last.number) + 1;
            (
                vec![staged.entry(|state| Record::Checkpoint {
                    number,
                    step: step.clone(),
                    state,
                    call,
                    repeats,
                })],
                number,
            )
        });
        let number = number.await?;
        if let Some(last) =
            self.writer.look(|history| history.checkpoint.clone()).filter(|last| last.number == number)
        {
            *cached = Some((last.state, state));
        }
        Ok(reply(json!({"number": number})))
    }
}
