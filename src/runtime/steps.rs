//! Steps and effects: work whose result is recorded once, and replayed from then on.

use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    begin::{self, Ask, Begun, Purpose},
    canonical,
    capped::{Counters, List},
    error::{CallError, check_name},
    failures::{self, Doubt},
    limits::usage_entry,
    replays,
    session::{LONGEST_MESSAGE, Reply, Session, duration, excerpt, reply},
    token::{Token, Try},
};
use crate::{
    ambient::Id,
    journal::{
        Caller, EffectKind, FailedCall, Failure, Halt, History, Outcome, Outruns, Record, RecordedStep,
        RequestKind, SavedWith, ValueId,
    },
    text,
};

pub(super) const DEEPEST_INPUT: usize = 128;
/// For each list of keys or ids in a `begin`.
const MOST_LISTED: usize = 64;
const LARGEST_NOTE: usize = 8 << 10;
pub(crate) const LARGEST_ERROR: usize = 1 << 20;
/// How often a call that waits for an effect's timeout looks whether the effect has ended after all.
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// How long parallel work may take to come by an effect that it made before, and how often to look.
const CATCH_UP: (Duration, Duration) = (Duration::from_secs(10), Duration::from_millis(20));

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Begin<'a> {
    key: String,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    effect: Option<EffectKind>,
    timeout: Option<Box<RawValue>>,
    idempotent_for: Option<Box<RawValue>>,
    max_age: Option<Box<RawValue>>,
    uses: Option<List<String>>,
    sensitive: Option<bool>,
    within: Option<Id>,
    task: Option<String>,
    answers: Option<List<Id>>,
    follows: Option<List<Id>>,
    outruns: Option<Rivals>,
    cannot_replay: Option<Id>,
    diverged: Option<Id>,
    peek: Option<bool>,
    watch: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rivals {
    keys: List<String>,
    within: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CompleteStep<'a> {
    token: String,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    note: Option<&'a RawValue>,
    usage: Option<Counters>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FailStep {
    pub(super) token: String,
    #[serde(default)]
    pub(super) message: String,
    pub(super) usage: Option<Counters>,
    pub(super) outcome: Option<Claimed>,
    pub(super) error: Option<Box<RawValue>>,
    pub(super) exit_code: Option<i32>,
    pub(super) interrupted: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Claimed {
    NotApplied,
    Unknown,
}

pub fn input_digest(input: Option<&RawValue>) -> Result<Id, CallError> {
    canonical::digest("input", input.unwrap_or(RawValue::NULL), DEEPEST_INPUT)
}

pub fn replay_reply(result: Bytes, note: Option<&String>) -> Reply {
    replay_with(result, &replays::note_field(note))
}

/// Each of `fields` ends in a comma.
fn replay_with(result: Bytes, fields: &str) -> Reply {
    vec![format!(r#"{{"action":"replay",{fields}"result":"#).into(), result, "}".into()]
}

impl Begin<'_> {
    fn check(self, run: Id) -> Result<Ask, CallError> {
        check_name("key", &self.key)?;
        let uses = self.uses.unwrap_or_default().0;
        let answers = self.answers.unwrap_or_default().0;
        let follows = self.follows.unwrap_or_default().0;
        let outruns = self.outruns.map(|Rivals { keys, within }| Box::new(Outruns { keys: keys.0, within }));
        let rivals = outruns.as_ref().map(|outruns| &outruns.keys[..]).unwrap_or_default();
        let mistakes = [
            (
                self.effect == Some(EffectKind::Reconcile) && self.timeout.is_none(),
                "an effect of the kind reconcile needs a timeout",
            ),
            (
                self.idempotent_for.is_some() && self.effect != Some(EffectKind::Idempotent),
                "idempotentFor is for effects of the kind idempotent",
            ),
            (
                self.max_age.is_some() && self.effect.is_some(),
                "maxAge is for observations, which have no effect",
            ),
            (!uses.is_empty() && self.effect.is_none(), "uses is for effects"),
            (
                answers.len() + follows.len() + rivals.len() > 0 && self.effect.is_none(),
                "answers, follows and outruns are for effects",
            ),
        ];
        if let Some((_, mistake)) = mistakes.into_iter().find(|(made, _)| *made) {
            return Err(CallError::BadRequest(mistake.into()));
        }
        let lists = [
            ("uses", "keys", uses.len()),
            ("answers", "ids", answers.len()),
            ("follows", "ids", follows.len()),
            ("outruns", "keys", rivals.len()),
        ];
        if let Some((field, items, _)) = lists.into_iter().find(|(.., len)| *len > MOST_LISTED) {
            return Err(CallError::TooLarge(format!(
                "{field} has too many {items}; the limit is {MOST_LISTED}"
            )));
        }
        rivals.iter().try_for_each(|key| check_name("a key in outruns", key))?;
        uses.iter().try_for_each(|key| check_name("a key in uses", key))?;
        self.task.iter().try_for_each(|task| check_name("task", task))?;
        Ok(Ask {
            caller: Caller::new(self.within, self.task.as_deref()),
            declined: self.diverged.map(|id| (id, true)).or(self.cannot_replay.map(|id| (id, false))),
            input: input_digest(self.input)?,
            excerpt: self.input.filter(|_| self.sensitive != Some(true)).and_then(excerpt),
            timeout: duration("timeout", self.timeout)?,
            idempotent_for: duration("idempotentFor", self.idempotent_for)?,
            max_age: duration("maxAge", self.max_age)?,
            key: self.key,
            effect: self.effect,
            run,
            uses,
            answers,
            follows,
            outruns,
        })
    }
}

impl Session {
    pub async fn begin(&self, request: Begin<'_>, call: Option<Id>) -> Result<Reply, CallError> {
        let (sensitive, input) = (request.sensitive, request.input.unwrap_or(RawValue::NULL));
        let (peek, watch) = (request.peek == Some(true), request.watch == Some(true));
        let ask = request.check(call.unwrap_or_else(|| self.writer.journal().ambient().random_id()))?;

        self.note_sensitive(sensitive).await?;
        let replay = |result| replay_reply(result, None);
        if peek {
            let moment = self.moment();
            return Ok(match self.writer.look(|history| begin::plan(history, &ask, &moment).1) {
                Begun::Replay(result) => self.replay(result).await?,
                Begun::ReplayText(result) => replay(Bytes::copy_from_slice(result.as_bytes())),
                _ => reply(json!({"action": "absent"})),
            });
        }
        let patience = tokio::time::Instant::now() + CATCH_UP.0;
        while self.writer.look(|history| self.failures.awaits_fallback(history, &ask))
            && tokio::time::Instant::now() < patience
        {
            tokio::time::sleep(CATCH_UP.1).await;
        }
        let (precedent, this_try) = self.writer.look(|history| {
            let next = self.failures.next(history, &ask);
            (next.0, Try::new(history, &ask, next))
        });
        loop {
            let (asked, moment) = (ask.clone(), self.moment());
            let plan = move |history: &History| {
                let planned = begin::plan(history, &asked, &moment);
                failures::overrule(history, &asked.key, precedent, planned, &moment)
            };
            return Ok(
                match self
                    .decide_saving(self.intent_saves(&ask.key), format!("step/{}", ask.key), plan)
                    .await?
                {
                    Begun::Replay(result) => {
                        self.note_replayed(|| SavedWith::Step(ask.key.clone())).await;
                        self.replay(result).await?
                    }
                    Begun::ReplayText(result) => replay(Bytes::copy_from_slice(result.as_bytes())),
                    Begun::Failed(id) => vec![
                        self.writer
                            .look(|history| failures::reply(history, &ask.key, id))
                            .map_err(Halt::from)?,
                    ],
                    Begun::Go(purpose, idempotency_key) => {
                        self.activity.step_begun(ask.run);
                        self.redone.note_new_work();
                        self.failures.note_begun(ask.run, self.writer.look(|history| history.head.slot));
                        let action = if matches!(purpose, Purpose::Probe(_)) { "reconcile" } else { "run" };
                        let replayable = matches!(purpose, Purpose::Plain { max_age_ms: None });
                        let sent = replayable.then(|| replays::digest_as_sent(input.get()));
                        let outrun_by = self.writer.look(|history| {
                            let effect = history.effects.outrunning(&ask.key)?;
                            Some(json!({"key": effect.key, "within": effect.outruns.as_ref()?.within}))
                        });
                        let token = self.seal(&Token {
                            key: ask.key,
                            input: ask.input,
                            sent,
                            run: ask.run,
                            purpose,
                            this_try,
                        });
                        let mut go = json!({"action": action, "token": token, "idempotencyKey": idempotency_key, "id": this_try.id});
                        if watch && let Ok(port) = self.workers.port() {
                            go["watchPort"] = port.into();
                        }
                        if let Some(effect) = outrun_by {
                            go["outrunBy"] = effect;
                        }
                        reply(go)
                    }
                    Begun::NotBefore(time) => {
                        self.sleep_until(time, LOOK_AGAIN).await?;
                        continue;
                    }
                    Begun::Stale(keys) => reply(json!({"action": "stale", "keys": keys})),
                    Begun::Stop => self.stop_reply(),
                    Begun::Refused(why) => return Err(CallError::BadRequest(why)),
                },
            );
        }
    }

    async fn replay(&self, result: ValueId) -> Result<Reply, Halt> {
        let fields = self.writer.look(|history| {
            let (note, is_after) =
                (history.notes.get(&result), history.failures.is_after_retried_command(result));
            // Only a client that keeps notes can tell whether the result depends on that command.
            replays::note_field(note)
                + if is_after && note.is_some() { r#""afterFailure":true,"# } else { "" }
        });
        Ok(replay_with(self.writer.read(result).await?, &fields))
    }

    /// Of two runs of one step at the same time, the first to complete is the one that is replayed.
    pub async fn complete_step(&self, request: CompleteStep<'_>, body: &Bytes) -> Result<Reply, CallError> {
        let Token { key, input, sent, run, purpose, this_try } = self.unseal(&request.token)?;
        if request.note.is_some_and(|note| note.get().len() > LARGEST_NOTE) {
            return Err(CallError::TooLarge(format!("note is over the limit of {} KiB", LARGEST_NOTE >> 10)));
        }
        let note = request.note.map(|note| note.get().to_owned());
        let usage = self.writer.look(|history| usage_entry(history, request.usage.unwrap_or_default().0))?;
        let result = request
            .result
            .map_or(Bytes::from_static(b"null"), |result| body.slice_ref(result.get().as_bytes()));
        let staged = self.writer.stage(result, None).await?;
        let (subject, moment) = (format!("step/{key}"), self.moment());
        let began = self.failures.note_ended(run);
        let plan = move |history: &History| {
            if let Some(first) = history.calls.get(&run) {
                return (vec![], *first == 1);
            }
            if let Some(doubt) = this_try.repeats {
                let asks = failures::escalate(history, &key, this_try.id, doubt, &moment).0;
                return (
                    usage.iter().cloned().chain([Record::Call(run).into()]).chain(asks).collect(),
                    false,
                );
            }
            let (key, note) = (key.clone(), note.clone());
            let began = began.filter(|began| history.failures.has_any_after(*began));
            let closes = Some(this_try.id).filter(|id| history.failures.has_any_within(*id));
            let entry = match purpose {
                Purpose::Plain { max_age_ms } => {
                    let expired = |step: &RecordedStep| {
                        max_age_ms.is_some_and(|age| moment.since(step.at) > Duration::from_millis(age))
                    };
                    let open = history.stale.contains(&key)
                        || history.steps.get(&key).is_none_or(|step| step.input != input || expired(step));
                    open.then(|| {
                        staged.entry(|result| Record::Step {
                            key,
                            input,
                            sent,
                            run,
                            result,
                            max_age_ms,
                            began,
                            closes,
                            note,
                        })
                    })
                }
                Purpose::Effect | Purpose::Probe(_) => {
                    let effect = history.effects.get(&key).filter(|effect| effect.intent.input == input);
                    let open = effect.is_some_and(|effect| {
                        matches!(effect.outcome, Outcome::Unknown { .. } | Outcome::NotApplied)
                    });
                    open.then(|| staged.entry(|result| Record::Applied { key, run, result, closes, note }))
                }
            };
            // What the loser of a race has used is spent all the same.
            let recorded = entry.is_some();
            let entry = entry.or_else(|| usage.is_some().then(|| Record::Call(run).into()));
            (usage.iter().cloned().chain(entry).collect(), recorded)
        };
        let recorded = self.record(subject, plan).await?;

        self.activity.step_ended(run);
        Ok(reply(json!({"recorded": recorded})))
    }

    pub async fn fail_step(&self, request: FailStep) -> Result<Reply, CallError> {
        let Token { key, input, run, purpose, this_try, .. } = self.unseal(&request.token)?;
        if request.error.as_ref().is_some_and(|error| error.get().len() > LARGEST_ERROR) {
            return Err(CallError::TooLarge(format!(
                "error is over the limit of {} MiB",
                LARGEST_ERROR >> 20
            )));
        }
        let usage = self.writer.look(|history| usage_entry(history, request.usage.unwrap_or_default().0))?;
        let (message, moment) = (text::head(&request.message, LONGEST_MESSAGE), self.moment());
        let call = Id::digest(&[&run.0, b"fail"]);
        let not_applied = request.outcome == Some(Claimed::NotApplied);
        // A probe with an error has passed it on to the agent, and may be asked again.
        let is_probes_answer = matches!(purpose, Purpose::Probe(_)) && request.error.is_none();
        let stops = is_probes_answer && !not_applied;
        let is_stopping =
            self.is_draining() || (request.error.is_none() && self.writer.look(super::limits::is_over));
        let Try { id, caller, round, position, repeats, .. } = this_try;
        let hidden = is_probes_answer || repeats.is_some();
        let interrupted = request.interrupted.unwrap_or_default() || is_stopping;
        let error = request.error.filter(|_| !hidden).map(|error| error.get().to_owned());
        let failed = FailedCall {
            id,
            input,
            caller,
            round,
            position,
            error,
            exit_code: request.exit_code,
            interrupted,
            hidden,
        };
        let failed_with = request.exit_code;
        let may_stop = stops || repeats.is_some();
        let noted = self.writer.commit(format!("step/{key}"), move |history| {
            if history.calls.contains_key(&call) {
                return (vec![], ());
            }
            let failed = Record::StepFailed {
                key: key.clone(),
                run,
                message: message.clone(),
                call: Some(Box::new(failed.clone())),
            };
            let mut entries: Vec<_> =
                usage.iter().cloned().chain([Record::Call(call).into(), failed.into()]).collect();
            let effect = history.effects.get(&key).filter(|effect| effect.is_unknown());
            let speaks_for_it = effect.is_some_and(|effect| match purpose {
                // That a repeat did nothing says nothing of the try before it.
                Purpose::Effect => effect.intent.run == run && !effect.repeated,
                Purpose::Probe(intent) => effect.intent.run == intent,
                Purpose::Plain { .. } => false,
            });
            if speaks_for_it && not_applied {
                entries.push(Record::NotApplied { key: key.clone() }.into());
            } else if speaks_for_it && stops {
                entries.extend(
                    begin::escalate(history, RequestKind::UnknownEffect, (&key, input, None), &moment).0,
                );
            }
            let differs = |it: &Failure| {
                failures::are_of_different_types(&it.message, &message)
                    || it.exit_code.zip(failed_with).is_some_and(|(before, now)| before != now)
            };
            if let Some(doubt) = repeats.filter(|doubt| *doubt == Doubt::NotRebuilt && !interrupted)
                && history.failures.get(&key, id).is_some_and(differs)
            {
                entries.extend(failures::escalate(history, &key, id, doubt, &moment).0);
            }
            (entries, ())
        });
        noted.await?;
        self.failures.note_ended(run);
        self.activity.step_ended(run);
        Ok(if may_stop && self.writer.look(super::limits::is_over) {
            self.stop_reply()
        } else {
            reply(json!({}))
        })
    }
}
