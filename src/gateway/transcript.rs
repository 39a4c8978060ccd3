//! Reads a run's calls to models back from its journal, for a person.

use std::{collections::HashMap, fmt::Write};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    pricing::COST,
    wire::{
        Answer, Role, dialect_of,
        lines::{Line, write_item, write_line},
    },
};
use crate::{
    api::ExactIntegers,
    journal::{History, Journal, ModelApi, ModelRequest, Record, TurnId, Usage, ValueId},
    util::{ambient::Id, text::printable},
};

/// The APIs' words for an answer that the model has not finished.
const CUT_SHORT: [&str; 6] =
    ["length", "max_tokens", "model_context_window_exceeded", "incomplete", "content_filter", "refusal"];

/// `transcript` prints this as JSON, so fields may be added and none may change.
#[derive(Serialize)]
pub struct Transcript {
    calls: Vec<ModelCall>,
    /// The run's counters, which include what its agent has reported beside these calls.
    usage: Usage,
}

/// One try at a provider. A replayed answer is no new try.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct ModelCall {
    number: usize,
    /// The call whose conversation this one goes on with. Without one, `messages` is all that was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<usize>,
    time: Timestamp,
    attempt: u32,
    provider: String,
    api: ModelApi,
    model: String,
    /// The system prompt, where it is new.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Value>,
    /// The earlier call that has this one's system prompt, if that is not the one that it goes on from.
    #[serde(skip_serializing_if = "Option::is_none")]
    system_as: Option<usize>,
    /// The conversation has had a system prompt, and now has none.
    #[serde(skip)]
    lost_system: bool,
    /// A digest of the system prompt and the tools.
    #[serde(skip)]
    setup: Id,
    /// The messages that no earlier call has, as the API has them.
    messages: Vec<Value>,
    /// The answer, as the items of a request.
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// Why the model did not get to the end of its answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    cut_short: Option<String>,
    usage: Usage,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    estimated: bool,
    /// The agent has not been given the answer's tool calls.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    withheld: bool,
    #[serde(skip)]
    is_open: bool,
}

async fn read_items(
    journal: &Journal,
    history: &History,
    body: ValueId,
    (start, end): (usize, usize),
) -> anyhow::Result<Vec<Value>> {
    let part = journal.read_part(history, body, start..end).await?;
    Ok(serde_json::from_value(ExactIntegers::parse_for_display(&format!("[{}]", str::from_utf8(&part)?))?)?)
}

async fn read_request(
    journal: &Journal,
    history: &History,
    request: ModelRequest,
    body: ValueId,
) -> anyhow::Result<ModelCall> {
    let mut system = Vec::new();
    for part in request.system {
        system.extend(read_items(journal, history, body, part).await?);
    }
    let mut messages = read_items(journal, history, body, request.news).await?;
    messages.retain(|item| dialect_of(request.api).role(item) != Role::System);
    Ok(ModelCall {
        number: 0,
        after: None,
        time: Timestamp::UNIX_EPOCH,
        attempt: 0,
        provider: request.provider,
        api: request.api,
        model: request.model,
        system,
        messages,
        system_as: None,
        lost_system: false,
        setup: request.setup,
        cut_short: None,
        answer: None,
        error: None,
        usage: Usage::new(),
        estimated: false,
        withheld: false,
        is_open: true,
    })
}

impl ModelCall {
    /// Drops what the `earlier` calls show already. `first` is the position of the first call with this setup.
    fn leave_out_repeats(&mut self, earlier: &[Self], first: usize) {
        let before = self.after.and_then(|after| earlier.get(after - 1));
        if let Some(first) = earlier.get(first) {
            self.system.clear();
            self.system_as = (!first.system.is_empty()).then_some(first.number);
        }
        match before {
            Some(before) if before.setup == self.setup => self.system_as = None,
            Some(before) => {
                let had_system = earlier.iter().any(|it| it.setup == before.setup && !it.system.is_empty());
                self.lost_system = had_system && self.system.is_empty() && self.system_as.is_none();
            }
            None => return,
        }
        // The request repeats the answer before it. Whatever the agent has rewritten or added stays.
        let mut answered = Vec::new();
        before
            .iter()
            .flat_map(|it| it.answer.iter().flatten())
            .for_each(|it| write_item(&mut answered, "assistant", it));
        let is_echo = |item: &&Value| {
            let mut lines = Vec::new();
            write_item(&mut lines, "assistant", item);
            let is_known = lines.iter().all(|line| answered.iter().any(|known| known.is_same_as(line)));
            item["type"] == "item_reference"
                || (dialect_of(self.api).role(item) == Role::Assistant && is_known)
        };
        self.messages.drain(..self.messages.iter().take_while(is_echo).count());
    }

    fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        self.system_as
            .iter()
            .for_each(|call| write_line(&mut lines, "system", &format!("(as in call {call})")));
        write_line(&mut lines, "system", if self.lost_system { "(none any more)" } else { "" });
        self.system.iter().for_each(|part| write_item(&mut lines, "system", part));
        self.messages.iter().for_each(|item| write_item(&mut lines, "user", item));
        self.answer.iter().flatten().for_each(|item| write_item(&mut lines, "assistant", item));
        self.cut_short.iter().for_each(|reason| write_line(&mut lines, "cut short", reason));
        self.error.iter().for_each(|error| write_line(&mut lines, "failed", error));
        lines
    }
}

impl Transcript {
    pub async fn read(journal: &Journal, history: &History) -> anyhow::Result<Self> {
        let progress = &history.head.progress;
        let (mut calls, mut attempt) = (Vec::<ModelCall>::new(), 1);
        // The position in `calls` of each turn's latest try.
        let mut latest = HashMap::<TurnId, usize>::new();
        // The position of the first call with each setup.
        let mut setups = HashMap::<Id, usize>::new();
        for written in history.written() {
            let written = written?;
            for (position, record) in (0..).zip(written.records) {
                let at = ValueId(written.slot, position);
                let turn = match &record {
                    Record::Claim { ending: Some(ending), .. } => {
                        attempt = ending.attempt.0.saturating_add(1);
                        continue;
                    }
                    Record::ModelRequest(request) => {
                        let after = request
                            .parent
                            .or(request.extends)
                            .and_then(|turn| latest.get(&turn))
                            .map(|at| at + 1);
                        let call = read_request(journal, history, (**request).clone(), at).await?;
                        latest.insert(request.turn, calls.len());
                        let mut call =
                            ModelCall { number: calls.len() + 1, after, time: written.at, attempt, ..call };
                        call.leave_out_repeats(&calls, *setups.entry(call.setup).or_insert(calls.len()));
                        calls.push(call);
                        continue;
                    }
                    Record::Released(turn) => {
                        latest.get(turn).into_iter().for_each(|at| calls[*at].withheld = false);
                        continue;
                    }
                    Record::ModelAnswer(answer) => answer.turn,
                    Record::ModelFailed(failure) => failure.turn,
                    _ => continue,
                };
                let Some(index) = latest.get_mut(&turn) else { continue };
                if !calls[*index].is_open
                    || (calls[*index].attempt != attempt && calls[*index].error.is_some())
                {
                    let retry = ModelCall {
                        system: Vec::new(),
                        messages: Vec::new(),
                        answer: None,
                        cut_short: None,
                        ..calls[*index].clone()
                    };
                    *index = calls.len();
                    calls.push(ModelCall { number: *index + 1, ..retry });
                }
                let call = &mut calls[*index];
                (call.time, call.attempt) = (written.at, attempt);
                match record {
                    Record::ModelAnswer(answer) => {
                        let parsed = Answer::parse(call.api, journal.read(history, at).await?);
                        let mut reasons = parsed.iter().flat_map(Answer::finish_reasons);
                        call.cut_short = reasons.find(|reason| CUT_SHORT.contains(reason)).map(String::from);
                        let items = parsed.as_ref().map(Answer::echo);
                        call.answer = Some(
                            items
                                .iter()
                                .flatten()
                                .filter_map(|it| ExactIntegers::parse_for_display(it).ok())
                                .collect(),
                        );
                        (call.error, call.withheld, call.is_open) = (None, !answer.calls.is_empty(), false);
                        (call.usage, call.estimated) = (answer.usage, answer.estimated);
                    }
                    Record::ModelFailed(failure) => {
                        (call.error, call.is_open) = (Some(failure.cause.message), failure.provisional);
                        (call.estimated, call.usage) = (!failure.usage.is_empty(), failure.usage);
                    }
                    _ => {}
                }
            }
        }
        Ok(Self { calls, usage: progress.usage.clone() })
    }

    /// The calls from the one at `from` on as JSON, each with its messages as lines that are safe to show.
    pub fn conversation(&self, from: usize) -> Value {
        let calls = self.calls.iter().skip(from).map(|call| {
            let lines = call.lines().into_iter().map(|line| Line { text: printable(&line.text), ..line });
            json!({
                "number": call.number, "after": call.after, "time": call.time, "attempt": call.attempt,
                "provider": call.provider, "model": printable(&call.model), "usage": call.usage,
                "estimated": call.estimated, "withheld": call.withheld, "open": call.is_open,
                "lines": lines.collect::<Vec<_>>(),
            })
        });
        json!({"calls": calls.collect::<Vec<_>>(), "total": self.calls.len(), "usage": self.usage})
    }

    /// The transcript as text that is safe to print.
    pub fn text(&self) -> String {
        let mut out = String::new();
        for call in &self.calls {
            let ModelCall { number, time, attempt, provider, model, .. } = call;
            let after = match call.after {
                Some(after) if after + 1 != *number => format!(", after call {after}"),
                None if *number > 1 && !call.messages.is_empty() => ", a new conversation".into(),
                _ => String::new(),
            };
            let model = model.replace('\n', " ");
            let _ = writeln!(out, "Call {number}: {provider} {model}, attempt {attempt}, {time:.0}{after}");
            for Line { label, text } in call.lines() {
                // Later lines are indented further than any label, so that a text cannot pass for another message.
                let _ = writeln!(out, "  {label}: {}", text.replace('\n', "\n      "));
            }
            let note = match (&call.answer, &call.error) {
                (None, None) => "no answer".into(),
                _ if call.api == ModelApi::Embeddings => format!("embeddings; {}", describe(&call.usage)),
                _ => describe(&call.usage),
            };
            let estimated = if call.estimated { ", estimated" } else { "" };
            let withheld = if call.withheld { "; the agent has not been given these calls" } else { "" };
            let _ = writeln!(out, "  ({note}{estimated}{withheld})\n");
        }
        let total = if self.calls.is_empty() {
            "The run has made no call through the gateway.".into()
        } else {
            format!("In all: {}", describe(&self.usage))
        };
        printable(&(out + &total + "\n"))
    }
}

fn describe(usage: &Usage) -> String {
    let amount = |counter: &str| usage.get(counter).copied().unwrap_or_default();
    let cost = usage.get(COST).map(|cost| format!(", ${cost:.6}")).unwrap_or_default();
    format!("{} tokens in, {} out{cost}", amount("inputTokens"), amount("outputTokens"))
}
