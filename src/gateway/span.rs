//! The span of a call to a model, by OpenTelemetry's conventions for generative AI.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    pricing::COST,
    relay::Failed,
    state::Gateway,
    wire::{
        Answer, Request,
        lines::{Line, write_item},
    },
};
use crate::{
    journal::{ModelApi, Usage},
    telemetry::{self, Place, Span},
    util::{ambient::Id, text},
};

/// The limits on a span's content: how many of a conversation's last messages, and how much of each.
const MAX_MESSAGES: usize = 32;
const LONGEST_MESSAGE: usize = 4 << 10;

/// The last lines as parts of messages in the conventions' form, each with its role. A tool's call and its
/// result are given as text.
fn parts(lines: &[Line]) -> impl Iterator<Item = (&str, Value)> {
    lines[lines.len().saturating_sub(MAX_MESSAGES)..].iter().map(|line| {
        let (role, kind) = match line.label.as_str() {
            "result" => ("tool", "text"),
            "reasoning" => ("assistant", "reasoning"),
            "call" | "refusal" => ("assistant", "text"),
            role => (role, "text"),
        };
        (role, json!({"type": kind, "content": text::head(&line.text, LONGEST_MESSAGE)}))
    })
}

fn input_messages(request: &Request) -> String {
    Value::from_iter(parts(&lines_of(request)).map(|(role, part)| json!({"role": role, "parts": [part]})))
        .to_string()
}

fn output_messages(answer: &Answer) -> String {
    let parts = Value::from_iter(parts(&answer.lines()).map(|(_, part)| part));
    json!([{"role": "assistant", "parts": parts, "finish_reason": answer.finish_reasons().first().unwrap_or(&"stop")}]).to_string()
}

fn lines_of(request: &Request) -> Vec<Line> {
    let (mut lines, body) = (Vec::new(), serde_json::from_slice::<Value>(&request.body).unwrap_or_default());
    for (field, speaker) in
        [("system", "system"), ("instructions", "system"), ("messages", "user"), ("input", "user")]
    {
        write_item(&mut lines, speaker, &body[field]);
    }
    lines
}

impl Gateway {
    /// Sends the span of one try, which began at `start` and has just ended.
    pub(super) fn record_span(
        &self,
        (call, start): (Id, Timestamp),
        request: &Request,
        outcome: Result<&Answer, &Failed>,
        usage: &Usage,
    ) {
        telemetry::record(|| {
            let (context, is_sensitive) = (self.session.context(), self.is_sensitive());
            let (journal, attempt) = (context.assignment.journal.id, context.assignment.attempt);
            let operation = if request.api == ModelApi::Embeddings { "embeddings" } else { "chat" };
            let (model, count) =
                (text::head(request.model(), 200), |name| usage.get(name).map(|it| *it as u64));
            let mut span =
                Span::new(journal, Place::Work(call), format!("{operation} {model}"), (start, context.now))
                    .within(Place::Attempt(attempt))
                    .with("gen_ai.operation.name", operation)
                    .with(
                        "gen_ai.provider.name",
                        if request.api == ModelApi::Messages { "anthropic" } else { "openai" },
                    )
                    .with("gen_ai.request.model", model)
                    .with("gen_ai.request.temperature", request.settings["temperature"].as_f64())
                    .with("gen_ai.request.max_tokens", request.settings["max_tokens"].as_u64())
                    .with("gen_ai.usage.input_tokens", count("inputTokens"))
                    .with("gen_ai.usage.output_tokens", count("outputTokens"))
                    .with("agentrun.usage.costUsd", usage.get(COST).copied())
                    .with("agentrun.attempt", attempt.0);
            span.is_client = true;
            if telemetry::captures_content() && !is_sensitive {
                let answer = outcome.ok().map(output_messages);
                span = span
                    .with("gen_ai.input.messages", input_messages(request))
                    .with("gen_ai.output.messages", answer);
            }
            match outcome {
                Ok(answer) => span
                    .with("gen_ai.response.id", answer.field("id"))
                    .with("gen_ai.response.model", answer.field("model"))
                    .with("gen_ai.response.finish_reasons", answer.finish_reasons()),
                Err(failed) => {
                    let message = if is_sensitive { "the call has failed" } else { &failed.cause.message };
                    span.with("error.type", failed.status.as_str()).failed(Some(message.into()))
                }
            }
        });
    }
}
