//! Each answer of a model is recorded before it is given and is paid for once, and its tool calls are
//! released only as their rules allow.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use agentrun::{
    api::{AgentRunStatus, DecisionAction},
    journal::{Escalation, ModelAnswer, Record, RequestKind, TOOL_KEY_PREFIX, Usage},
};
use serde_json::Value;

use super::{Book, Oracle};
use crate::{
    machine::{Process, Tenant},
    model::{self, DONE, OUTPUT_TOKENS, calls_in},
    program::{COUNTER, Op},
    tally::Event,
    world::{Invariant::*, Site},
};

/// What has passed between a run's agents and the model.
#[derive(Default)]
pub(super) struct Talk {
    /// An answer's input tokens are its number, so that its usage names it.
    last_answer: u64,
    /// For each answer in a slot, the pod that recorded it.
    recorded: BTreeMap<u64, String>,
    /// The key of the effect and the approval for each operation.
    keys: BTreeMap<usize, String>,
    given: BTreeSet<String>,
    /// An agent has gone without a reply, and so may have had one request answered twice.
    has_missed_reply: bool,
}

/// A journal's tokens.
#[derive(Clone, Default)]
pub(super) struct Meter {
    counted: f64,
    /// What its answers have cost, and the estimates for its failed tries.
    due: f64,
    /// The estimates for tries whose agent has hung up, each with its process and its turn.
    provisional: Vec<(Arc<str>, u64, f64)>,
}

fn tokens(usage: &Usage) -> f64 {
    usage.get(COUNTER).copied().unwrap_or_default()
}

impl Meter {
    /// The end of a try replaces its estimate.
    fn settle(&mut self, writer: &Process, turn: u64, cost: f64) {
        let is_own = |(by, of, _): &mut (Arc<str>, u64, f64)| Arc::ptr_eq(by, &writer.name) && *of == turn;
        self.due += cost - self.provisional.extract_if(.., is_own).map(|(.., cost)| cost).sum::<f64>();
    }
}

impl Oracle {
    pub fn bill(&mut self) -> u64 {
        self.talk.last_answer += 1;
        self.talk.last_answer
    }

    pub fn reply_missed(&mut self) {
        self.talk.has_missed_reply = true;
    }

    pub(super) fn enter_for_gateway(&mut self, book: &mut Book, writer: &Process, records: &[Record]) {
        if self.world.settings.script.is_none() {
            return;
        }
        let meter = &mut book.meter;
        for record in records {
            match record {
                Record::Usage(usage) => meter.counted += tokens(usage),
                Record::ModelAnswer(answer) => {
                    meter.settle(writer, answer.turn.0, self.enter_answer(writer, answer))
                }
                Record::ModelFailed(failure) => {
                    let (turn, cost) = (failure.turn.0, tokens(&failure.usage));
                    meter.settle(writer, turn, cost);
                    meter.provisional.extend(failure.provisional.then(|| (writer.name.clone(), turn, cost)));
                    self.world.count(if failure.provisional {
                        Event::HungUpOnModel
                    } else {
                        Event::ModelFailed
                    });
                }
                Record::Asked { request, .. } if request.kind == RequestKind::UnknownEffect => {
                    self.world.count(Event::ToolInDoubt);
                }
                Record::Stop(stop) if stop.escalation == Some(Escalation::ReplayDiverged) => {
                    self.require(self.talk.has_missed_reply, Conversation, || {
                        format!("the agent has had every reply, and is stopped: {}", stop.message)
                    });
                }
                _ => {}
            }
        }
        let Meter { counted, due, .. } = meter;
        self.require(counted == due, ExactAccounts, || {
            format!("{counted} tokens are counted, and {due} are due")
        });
    }

    /// Returns what the provider has billed for it.
    fn enter_answer(&mut self, writer: &Process, answer: &ModelAnswer) -> f64 {
        let number = answer.usage["inputTokens"] as u64;
        let is_new = self.talk.recorded.insert(number, writer.pod.as_ref().unwrap().uid.clone()).is_none();
        self.require(is_new && number <= self.talk.last_answer && !answer.estimated, ExactAccounts, || {
            format!("answer {number} is recorded twice, or not as it was billed")
        });
        for call in &answer.calls {
            let key = format!("{TOOL_KEY_PREFIX}{}/{}", call.name, call.signature.short(6));
            self.talk.keys.insert(model::op_of(&call.id), key);
        }
        self.world.count(Event::ModelAnswered);
        (number + OUTPUT_TOKENS) as f64
    }

    /// `history` is what the agent has sent.
    pub fn answer_given(&self, pod: &Tenant, number: u64, history: &[Value]) {
        let by = self.talk.recorded.get(&number);
        self.require(by.is_some(), Durability, || {
            format!("{} is given answer {number}, which is in no slot", pod.uid)
        });
        let first = history.iter().flat_map(calls_in).next();
        if by != Some(&pod.uid) {
            self.world.count(Event::AnswerReplayed);
        } else if first.is_some_and(|call| model::op_of(call["id"].as_str().unwrap()) > 0) {
            self.world.count(Event::TurnsSpliced);
        }
    }

    /// Returns the key of the payment, if the call is for one.
    pub fn tool_given(&mut self, site: &Site, pod: &Tenant, call: &str) -> Option<String> {
        let op = model::op_of(call);
        if !self.talk.given.insert(call.to_owned()) {
            self.world.count(Event::ToolReleasedAgain);
        }
        let key = self.talk.keys.get(&op).filter(|_| !matches!(site.program[op], Op::Steps(_)))?.clone();
        self.told_to_perform(pod, &key);
        if let Op::AskAndPay(_) = site.program[op] {
            // The approvals of a call's repeats have its key, and a number.
            let mut answers = self.books[&pod.journal].answers.iter();
            let is_approved =
                answers.any(|(of, answer)| of.starts_with(&key) && *answer == DecisionAction::Approve);
            self.require(is_approved, HonestResult, || {
                format!("{} is given {key}, which nobody has approved", pod.uid)
            });
            self.world.count(Event::ToolApproved);
        }
        Some(key)
    }

    /// The model has been told that the first `count` operations are done.
    pub fn require_tools_ran(&self, site: &Site, pod: &Tenant, count: usize) {
        let payments =
            site.program.iter().take(count).enumerate().filter(|(_, op)| !matches!(op, Op::Steps(_)));
        for (op, _) in payments {
            let key = self.talk.keys.get(&op).map_or("a payment that no answer has", String::as_str);
            site.provider.lock().require_paid(&self.world, pod.journal, key);
        }
    }

    pub fn conversation_ended(&mut self, site: &Site, pod: &Tenant, text: &str) {
        if text == DONE {
            self.require_tools_ran(site, pod, site.program.len());
            self.world.count(Event::ConversationEnded);
        } else {
            let is_rejected =
                self.books[&pod.journal].answers.values().any(|it| *it == DecisionAction::Reject);
            self.require(is_rejected, HonestResult, || {
                format!("nothing is rejected, and the agent is told {text:?}")
            });
            self.world.count(Event::RejectionTold);
        }
        self.agent_finished(pod);
    }

    pub(super) fn check_usage_shown(&self, status: &AgentRunStatus, book: &Book) {
        let (shown, due) = (status.spent.as_ref().map_or(0.0, |spent| tokens(&spent.usage)), book.meter.due);
        self.require(self.world.settings.script.is_none() || shown == due, ExactAccounts, || {
            format!("the status has {shown} tokens, and {due} are due")
        });
    }
}
