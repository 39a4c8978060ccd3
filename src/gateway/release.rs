//! Decides whether the agent gets an answer's tool calls, and hands the answer over.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{
    mistakes::missed_rule,
    reply::Refusal,
    resume::quotes::{quote_of_answer, texts_in},
    rules::{ToolEffect, earlier_twins, key_of},
    state::{Call, Gateway, Mode, Source, stop_entry},
    visits::{Delivered, Waiting},
    wire::{Answer, Request, json},
};
use crate::{
    api::{DecisionAction, OnReject, ToolKind},
    journal::{Entry, Escalation, History, Record, ToolCallMark, TurnId, Usage, ValueId},
    protocol::RawJson,
    runtime::{BeginDecision, CallContext, is_over, plan_approval, plan_once},
    util::ambient::Id,
};

/// The result of a call that a person has marked as applied, and given no value for.
const NO_VALUE: &str = "The call has been made. Its result was not recorded.";

/// An answer that has just come from the provider.
#[derive(Default)]
pub struct Fresh {
    /// The records of the answer, and of its request if that has none yet.
    pub entries: Vec<Entry>,
    pub headers: HeaderMap,
    /// If the agent has been getting the provider's stream: the events that are left.
    pub held: Option<Bytes>,
}

/// A tool call, with what its rule asks for.
struct Ruled {
    mark: ToolCallMark,
    kind: Option<ToolKind>,
    subject: RawJson,
    /// The effect and the `run` of its intent, for a `once` tool.
    effect: Option<(ToolEffect, Id)>,
    /// What a rejection leads to, if the call needs an approval.
    approval: Option<OnReject>,
    twins: u32,
    /// Why its rule cannot be trusted.
    mistake: Option<String>,
}

#[derive(Clone)]
enum Known {
    Recorded(ValueId),
    /// JSON that a person has given.
    Marked(Arc<str>),
}

enum Release {
    /// The agent gets the calls, other than those at these positions, whose results are known.
    Go(Vec<(usize, Known)>),
    /// The agent gets this text in place of the answer.
    Tell(String),
    Stopped,
    HungUp,
}

/// The entries to commit before the agent gets `calls`. The decision is made again if another writer commits first.
fn plan(history: &History, turn: TurnId, calls: &[Ruled], context: &CallContext) -> (Vec<Entry>, Release) {
    let escalate = |message: &str| {
        let stop = stop_entry((history, context), message, Some(Escalation::PermanentFailure), None);
        (stop.into_iter().collect(), Release::Stopped)
    };
    if let Some(mistake) = calls.iter().find_map(|call| call.mistake.as_ref()) {
        return escalate(mistake);
    }
    let (mut intents, mut known, mut doubts) = (Vec::new(), Vec::new(), None::<Vec<Entry>>);
    for (position, call) in calls.iter().enumerate() {
        let Some((effect, run)) = &call.effect else { continue };
        match plan_once(history, (&effect.key, effect.input, *run), &call.subject, context) {
            (_, BeginDecision::Replay(result)) => known.push((position, Known::Recorded(result))),
            (_, BeginDecision::ReplayText(result)) => known.push((position, Known::Marked(result))),
            (intent, BeginDecision::Go(..)) => intents.extend(intent),
            (_, BeginDecision::Refused(why)) => return escalate(&why),
            (asks, _) => doubts.get_or_insert_default().extend(asks),
        }
    }
    if let Some(asks) = doubts {
        return (asks, Release::Stopped);
    }

    // An answer that has been released has had its approvals.
    let is_approved = history.turns.get(turn).is_some_and(|turn| turn.released.is_some());
    let open =
        calls.iter().enumerate().filter(|(at, _)| !is_approved && known.iter().all(|(known, _)| known != at));
    for (call, on_reject) in open.filter_map(|(_, call)| Some((call, call.approval?))) {
        // Each release uses up an approval, so the same call has another key the next time.
        let key = match history.turns.times_released(call.mark.signature) + call.twins {
            0 => key_of(&call.mark),
            earlier => format!("{}#{}", key_of(&call.mark), earlier + 1),
        };
        match plan_approval(history, &key, &call.subject, context) {
            Err(refusal) => return escalate(&format!("the approval {key:?} cannot be asked for: {refusal}")),
            Ok(Err(asks)) => doubts.get_or_insert_default().extend(asks),
            Ok(Ok(decision)) if decision.action == DecisionAction::Approve => {}
            Ok(Ok(decision)) if on_reject == OnReject::Tell => {
                let why = decision
                    .comment
                    .as_ref()
                    .map(|comment| format!(" Their comment: {comment}"))
                    .unwrap_or_default();
                let told =
                    format!("A person has rejected the call of {}, so it was not made.{why}", call.mark.name);
                return (Vec::new(), Release::Tell(told));
            }
            Ok(Ok(decision)) => {
                return escalate(&format!(
                    "{} has rejected the call {key:?}. To let the agent go on without it, give its rule onReject: Tell",
                    decision.by
                ));
            }
        }
    }
    match doubts {
        Some(asks) => (asks, Release::Stopped),
        None if known.len() == calls.len() => (Vec::new(), Release::Go(known)),
        None => (intents.into_iter().chain([Record::Released(turn).into()]).collect(), Release::Go(known)),
    }
}

/// A tool's result as a message holds it: a string, or a list of blocks.
fn content_of(json: &str) -> Value {
    match serde_json::from_str(json).unwrap_or_default() {
        Value::Null => NO_VALUE.into(),
        text @ Value::String(_) => text,
        Value::Array(blocks) if !blocks.is_empty() && blocks.iter().all(is_block) => blocks.into(),
        _ => json.into(),
    }
}

fn is_block(value: &Value) -> bool {
    matches!(
        json::text(&value["type"]),
        "text" | "image" | "document" | "input_text" | "input_image" | "input_file"
    )
}

pub fn marks_of(answer: &Answer) -> Vec<ToolCallMark> {
    let calls = answer.calls.iter();
    calls
        .map(|call| ToolCallMark {
            id: call.id.clone(),
            name: call.name.clone(),
            signature: call.signature(),
        })
        .collect()
}

impl Gateway {
    fn apply_rules(&self, turn: TurnId, answer: &Answer) -> Vec<Ruled> {
        let marks = marks_of(answer);
        let rule = |position: usize| {
            let (rule, twins) = (self.rules.of(&marks[position].name), earlier_twins(&marks, position));
            let kind = self.look(|history| self.rules.kind_of(history, turn, &marks, position));
            let is_once = kind == Some(ToolKind::Once);
            // After a rewind, the model may ask for what has happened already in other words.
            let may_repeat = |history: &History| {
                history.turns.was_rewound(&marks[position].name)
                    && history.effects.get(&key_of(&marks[position])).is_none()
                    && !history.effects.is_to_repeat(&key_of(&marks[position]))
            };
            let asks = rule.is_some_and(|rule| rule.needs_approval())
                || (is_once && (twins > 0 || self.look(may_repeat)));
            Ruled {
                mark: marks[position].clone(),
                kind,
                subject: RawJson::stored(answer.calls[position].subject()),
                effect: is_once.then(|| (ToolEffect::of(turn, &marks, position), self.random_id())),
                approval: asks.then(|| rule.and_then(|rule| rule.on_reject).unwrap_or(OnReject::Escalate)),
                twins,
                mistake: missed_rule(&self.spec.tools, &marks[position].name),
            }
        };
        (0..marks.len()).map(rule).collect()
    }

    /// Commits `first`, and with it the release of the calls if they may go to the agent.
    async fn commit_release(
        &self,
        turn: TurnId,
        calls: Arc<Vec<Ruled>>,
        first: Vec<Entry>,
        gone: CancellationToken,
    ) -> Result<Release, Refusal> {
        let is_guarded = calls.iter().any(|call| call.effect.is_some() || call.approval.is_some());
        let subject = if is_guarded { "gateway".into() } else { format!("model/{}", turn.0) };
        let context = self.session.context();
        let plan = move |history: &History| {
            let (entries, release) = match &calls[..] {
                [] => (Vec::new(), Release::Go(Vec::new())),
                _ if is_over(history) => (Vec::new(), Release::Stopped),
                _ if gone.is_cancelled() => (Vec::new(), Release::HungUp),
                calls => plan(history, turn, calls, &context),
            };
            (first.iter().cloned().chain(entries).collect(), release)
        };
        Ok(self.session.commit_work(false, subject, plan).await?)
    }

    /// Gives the agent a turn's answer, as far as the rules allow. If none of its calls is left to run, this returns
    /// where the next answer is to come from.
    pub(super) async fn deliver(
        &self,
        call: &mut Call<'_>,
        (turn, answer, usage): (TurnId, &Answer, &Usage),
        fresh: Option<Fresh>,
    ) -> Result<Option<Source>, Refusal> {
        let calls = Arc::new(self.apply_rules(turn, answer));
        if self.mode == Mode::Replay && calls.iter().any(|call| call.effect.is_some()) {
            self.stop_on_another_branch().await;
        }
        let no_save = self.saving.read().await;
        let (is_fresh, Fresh { entries, headers, held }) = (fresh.is_some(), fresh.unwrap_or_default());
        let release = self.commit_release(turn, calls.clone(), entries, call.reply.gone.clone()).await?;
        if is_fresh {
            self.remember_request(turn, &call.request);
        }
        let (shown, given) = match release {
            Release::HungUp => return Ok(None),
            Release::Stopped => return Err(self.stopped()),
            // The next attempt gets the text, which cannot follow the part of the answer that the agent has.
            Release::Tell(_) if held.is_some() => {
                return Err(self.stop("the model has repeated a call that was rejected".into(), None).await);
            }
            Release::Tell(text) => (Some(answer.replaced_with_text(&text)), Vec::new()),
            Release::Go(known) if known.is_empty() => (None, Vec::new()),
            Release::Go(known) => {
                let mut given = Vec::new();
                for (position, result) in known {
                    given.push((
                        position,
                        match result {
                            Known::Recorded(value) => {
                                serde_json::from_slice(&self.read(value).await?).unwrap_or_default()
                            }
                            Known::Marked(json) => content_of(&json),
                        },
                    ));
                }
                if given.len() == calls.len() {
                    drop(no_save);
                    return self.go_on_from(call, (turn, answer), &given).await.map(Some);
                }
                (Some(answer.without_calls(&|at| given.iter().any(|(known, _)| *known == at))), given)
            }
        };
        let shown = shown.as_ref().unwrap_or(answer);
        let is_left = |at: &usize| !shown.calls.is_empty() && given.iter().all(|(known, _)| known != at);
        let left: Vec<_> = (0..calls.len()).filter(is_left).map(|at| (at, &calls[at])).collect();
        let effects: Vec<_> = left.iter().filter_map(|(_, call)| call.effect.clone()).collect();

        let is_spliced = !call.is_picked_up
            && self.look(|history| {
                history.turns.get(turn).is_some_and(|it| it.request.history != call.view.history())
            });
        self.session.ensure_running()?;
        {
            // The agent may send its next request at once, and that request waits for this lock.
            let mut visits = self.visits.lock();
            call.is_answered = match held {
                Some(events) => call.reply.send_last_events(&headers, events),
                None if call.view.streams() => {
                    call.reply.send_last_events(&headers, shown.stream(call.view.wants_usage()).into())
                }
                None => call.reply.send(StatusCode::OK, headers, shown.body.clone()),
            };
            if call.is_answered {
                let call_ids = left.iter().map(|(_, call)| call.mark.id.clone()).collect();
                let lacks_turns = is_spliced || !given.is_empty();
                let delivered = Delivered { turn, setup: call.view.setup, call_ids, is_spliced, given };
                if let Some(id) = answer.stored_ids().first().filter(|id| !id.is_empty()) {
                    visits.delivered.insert(
                        Request::link_to(id),
                        vec![Delivered { is_spliced: false, ..delivered.clone() }],
                    );
                }
                visits.delivered.entry(call.view.history()).or_default().push(delivered);
                visits.has_skipped |= lacks_turns;
                visits
                    .quotes
                    .extend((is_spliced && left.is_empty()).then(|| quote_of_answer(shown)).flatten());
                visits.waiting.extend(left.iter().map(|(position, call)| Waiting {
                    turn,
                    position: *position,
                    id: call.mark.id.clone(),
                    kind: call.kind,
                    effect: call.effect.clone(),
                    is_spliced: lacks_turns,
                    texts: match lacks_turns && call.kind == Some(ToolKind::Stateful) {
                        true => texts_in(&answer.calls[*position].arguments),
                        false => Vec::new(),
                    },
                }));
                self.session.note_metered(usage);
                for (effect, run) in &effects {
                    self.session.set_under_way(*run, true);
                    self.observer.iter().for_each(|observer| observer.released(&effect.key));
                }
            }
        }
        if !call.is_answered {
            // The agent hung up during the commit, so it is certain not to have run these.
            let undone = move |_: &History| {
                (
                    effects
                        .iter()
                        .map(|(effect, _)| Record::NotApplied { key: effect.key.clone() }.into())
                        .collect(),
                    (),
                )
            };
            self.session.decide("gateway".into(), undone).await?;
        }
        Ok(None)
    }
}
