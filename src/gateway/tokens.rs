//! Publishes the text of an answer as progress events, while it streams.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{
    state::Gateway,
    wire::{Answer, json::text},
};
use crate::{journal::ProgressEvent, util::ambient::Id};

/// How long text is collected before it is committed.
const BATCH_TIME: Duration = Duration::from_millis(200);
/// The most text in one event. As JSON it stays within the limit on an event's data.
const LONGEST_TEXT: usize = 8 << 10;
const EVENTS_PER_COMMIT: usize = 16;

/// Takes the text of one try at a provider. It does nothing unless `spec.gateway.publishTokens` is set.
pub struct TokenSink {
    sender: Option<UnboundedSender<Piece>>,
    has_text: bool,
}

pub enum Piece {
    Text(String),
    /// The try has failed, and its text so far is no answer.
    Discard,
}

/// The text that an event of a stream adds to the answer, in any API.
fn text_in(event: &Value) -> &str {
    match text(&event["type"]) {
        "content_block_delta" => text(&event["delta"]["text"]),
        "response.output_text.delta" => text(&event["delta"]),
        _ if event["choices"][0]["index"].as_u64().unwrap_or(0) == 0 => {
            text(&event["choices"][0]["delta"]["content"])
        }
        _ => "",
    }
}

impl TokenSink {
    pub fn new(is_on: bool) -> (Self, UnboundedReceiver<Piece>) {
        let (sender, pieces) = unbounded_channel();
        (Self { sender: is_on.then_some(sender), has_text: false }, pieces)
    }

    /// Takes the data of one event of the provider's stream.
    pub fn absorb(&mut self, data: &[u8]) {
        if self.sender.is_some() {
            self.send(text_in(&serde_json::from_slice(data).unwrap_or_default()));
        }
    }

    fn send(&mut self, text: &str) {
        if let Some(sender) = self.sender.as_ref().filter(|_| !text.is_empty()) {
            self.has_text = sender.send(Piece::Text(text.into())).is_ok();
        }
    }

    /// Ends the try. An answer that did not stream is published whole.
    pub fn close(&mut self, answer: Option<&Answer>) {
        match (&self.sender, answer) {
            (Some(_), Some(answer)) if !self.has_text => {
                let said = answer.lines().into_iter().filter(|line| line.label == "assistant");
                self.send(&said.map(|line| line.text).collect::<Vec<_>>().join("\n"));
            }
            (Some(sender), None) if self.has_text => drop(sender.send(Piece::Discard)),
            _ => {}
        }
        self.sender = None;
    }
}

impl Gateway {
    /// Commits what a [`TokenSink`] takes, until that is closed. `call` tells the tries apart.
    pub(super) async fn publish_tokens(&self, call: Id, mut pieces: UnboundedReceiver<Piece>) {
        while let Some(first) = pieces.recv().await {
            let mut batch = vec![first];
            let collect = async { while pieces.recv_many(&mut batch, usize::MAX).await > 0 {} };
            let _ = tokio::time::timeout(BATCH_TIME, collect).await;
            for events in events_of(call, batch).chunks(EVENTS_PER_COMMIT) {
                if let Err(error) = self.session.commit_events(events.to_vec(), None).await {
                    return self.session.warn(&format!("cannot publish the model's tokens: {error}"));
                }
            }
        }
    }
}

fn events_of(call: Id, batch: Vec<Piece>) -> Vec<ProgressEvent> {
    let (mut said, mut is_discarded, mut events) = (String::new(), false, Vec::new());
    for piece in batch {
        match piece {
            Piece::Text(text) => said.push_str(&text),
            Piece::Discard => is_discarded = true,
        }
    }
    let mut rest = said.as_str();
    while !rest.is_empty() {
        let text;
        (text, rest) = rest.split_at(rest.floor_char_boundary(LONGEST_TEXT));
        events.push(ProgressEvent {
            kind: "token".into(),
            data: json!({"call": call, "text": text}).to_string(),
        });
    }
    events.extend(
        is_discarded
            .then(|| ProgressEvent { kind: "discard".into(), data: json!({"call": call}).to_string() }),
    );
    events
}
