//! Spawning a child, and reading the results of those that have ended.

use bytes::Bytes;

use super::{Session, begin_step};
use crate::{
    api::{Phase, Reason},
    journal::{
        ChildEnd, Damage, EffectKind, Escalation, Halt, History, Known, OutputsPlaceholder, Record, Usage,
        ValueId,
    },
    protocol::{BeginRequest, CallError, ChildResult, RawJson, SpawnReply, SpawnRequest, WaitReply},
    runtime::{
        spawn::{self, SpawnCall, SpawnDecision},
        waits::Ended,
    },
};

/// The most outputs in one reply, and in memory for it.
const LARGEST_RESULTS: usize = 64 << 20;

impl Session {
    pub async fn spawn_child(&self, mut request: SpawnRequest) -> Result<SpawnReply, CallError> {
        let _call = self.enter_new_work().await?;
        let effect = BeginRequest {
            key: request.key.clone(),
            effect: Some(EffectKind::Once),
            within: request.within,
            task: request.task.take(),
            answers: std::mem::take(&mut request.answers),
            follows: std::mem::take(&mut request.follows),
            outruns: request.outruns.take(),
            ..BeginRequest::default()
        };
        let place = begin_step::check(effect, self.writer.journal().ambient().random_id())?;
        let mut call =
            self.writer.look(|history| SpawnCall::check(request, place, &self.assignment, history))?;
        call.reuses_key =
            *self.spawn_inputs.lock().entry(call.effect.key.clone()).or_insert(call.effect.input)
                != call.effect.input;
        // A spawn has no failure of its own to replay, but may be the fallback for another's.
        self.writer.look(|history| self.failures.next(history, &call.effect));
        let (result, context) = (self.writer.stage(Bytes::from_static(b"null"), None).await?, self.context());
        let in_tree = match self.writer.look(|history| spawn::plan(history, &call, (0, &result), &context)).1
        {
            SpawnDecision::Known(run_id) => return Ok(SpawnReply::Spawned { run_id }),
            SpawnDecision::New(run_id) if call.shares_its_tree(&self.assignment) => {
                self.join_tree(&run_id).await?
            }
            _ => 0,
        };
        // All spawns have one subject, so that each sees what the others have reserved, and has a slot of its own.
        let plan = move |history: &History| spawn::plan(history, &call, (in_tree, &result), &context);
        match self.commit_work(self.wait_saves(), "children".into(), plan).await? {
            SpawnDecision::Known(run_id) | SpawnDecision::New(run_id) => Ok(SpawnReply::Spawned { run_id }),
            SpawnDecision::Stop => Ok(SpawnReply::Stop(self.stop())),
            SpawnDecision::Refused(why) => Err(CallError::BadRequest(why)),
        }
    }

    async fn join_tree(&self, child: &str) -> Result<usize, Halt> {
        let max = self.assignment.children.as_ref().map_or(0, |limits| limits.max as usize);
        let own = (self.assignment.run_id.clone(), self.assignment.journal.id);
        let (root, id) = self.assignment.lineage.as_ref().map_or(own, |lineage| lineage.root.clone());
        self.writer.unless_halted(self.writer.journal().sibling(&root).join_tree(id, child, max)).await
    }

    pub(super) async fn report_children(&self, ended: Vec<(String, Ended)>) -> Result<WaitReply, CallError> {
        // Children that end together share a record, which is then read once.
        let (mut children, mut last_read, mut size) = (Vec::new(), None::<(ValueId, Vec<ChildEnd>)>, 0);
        for (key, Ended { child, marked }) in ended {
            let mut result = ChildResult {
                key,
                run_id: child.run_id,
                phase: Phase::Succeeded,
                reason: Reason::Completed.to_string(),
                message: "a person has given its outputs".into(),
                outputs: marked.map(|outputs| RawJson::stored(outputs.to_string())).unwrap_or_default(),
                usage: Usage::new(),
            };
            if let Some((at, place)) = child.end {
                let ends = match last_read.take_if(|(read, _)| *read == at) {
                    Some((_, ends)) => ends,
                    None => match self.writer.record_at(at).await? {
                        Some(Record::ChildrenEnded(ends)) => ends,
                        _ => return Err(Halt::Damaged(no_end(at)).into()),
                    },
                };
                let end = ends.get(place).ok_or_else(|| Halt::Damaged(no_end(at)))?.clone();
                last_read = Some((at, ends));
                let placeholder = end.outputs.as_deref().and_then(OutputsPlaceholder::parse);
                size += placeholder
                    .as_ref()
                    .map_or(end.outputs.as_ref().map_or(0, String::len), OutputsPlaceholder::size);
                if size > LARGEST_RESULTS {
                    let limit = LARGEST_RESULTS >> 20;
                    return Err(CallError::TooLarge(format!(
                        "the children's outputs are over the limit of {limit} MiB for one wait"
                    )));
                }
                result.outputs = match (child.outputs, placeholder) {
                    (Some(copy), _) => {
                        RawJson::stored(Bytes::copy_from_slice(&self.writer.read(copy).await?))
                    }
                    (_, Some(placeholder)) => match self.copy_outputs(&end, &placeholder).await? {
                        Some(outputs) => RawJson::stored(outputs),
                        None => return Ok(WaitReply::Stop(self.stop())),
                    },
                    _ => end.outputs.map(RawJson::stored).unwrap_or_default(),
                };
                (result.phase, result.reason, result.message, result.usage) =
                    (end.phase, end.reason, end.message, end.used.usage);
            }
            children.push(result);
        }
        Ok(WaitReply::Joined { children })
    }

    /// Copies large outputs from the child's journal to this one, which then no longer needs the child's. If they
    /// cannot be read, this escalates the run and returns `None`.
    async fn copy_outputs(
        &self,
        end: &ChildEnd,
        placeholder: &OutputsPlaceholder,
    ) -> Result<Option<Bytes>, Halt> {
        let (child, (id, slot)) = (end.child, end.journal.unwrap_or_default());
        let journal = self.writer.journal().sibling(&end.run_id);
        let read = async { Ok(journal.read_outputs(placeholder, Known { id, slot }, &self.scratch).await) };
        match self.writer.unless_halted(read).await? {
            Ok(outputs) => {
                let outputs = Bytes::from(outputs);
                let staged = self.writer.stage_apart(outputs.clone()).await?;
                let plan = move |_: &History| {
                    (vec![staged.entry(|outputs| Record::ChildOutputs { child, outputs })], ())
                };
                self.writer.commit(format!("outputs/{child}"), plan).await.map(|()| Some(outputs))
            }
            Err(error) => {
                let (why, context) =
                    (format!("the child {} has succeeded, but {error:#}", end.run_id), self.context());
                let plan = move |history: &History| {
                    (
                        context
                            .escalate(history, why.clone(), Escalation::PermanentFailure)
                            .into_iter()
                            .collect(),
                        None,
                    )
                };
                self.decide("stop".into(), plan).await
            }
        }
    }
}

fn no_end(at: ValueId) -> Damage {
    Damage::corrupt(&format!("of slot {}", at.0), "holds no end of a child")
}
