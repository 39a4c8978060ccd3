//! Takes a provider's reply. Text goes on to the agent at once, and all that the agent could act on is held.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use bytes::Bytes;
use tokio::time::{Instant, interval_at};

use super::{
    failure,
    pricing::{estimate_input, price_of, tokens_in, usage_of},
    provider::{Incoming, Provider, Route},
    reply::{Refusal, Reply},
    state::Gateway,
    tokens::TokenSink,
    wire::{Answer, Assembly, EventSplitter, Flow, Request, Tokens},
};
use crate::journal::{
    Entry, FailureClass, Halt, History, ModelFailure, ProviderFailure, Record, TurnId, Usage,
};

/// How often a comment is sent while events are held, so that the agent does not take the stream for dead.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// A try that has brought no whole answer.
pub struct Failed {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// What the agent is to get.
    pub body: String,
    pub cause: ProviderFailure,
    /// An estimate of what the provider will bill.
    pub usage: Usage,
}

pub struct Received {
    pub answer: Answer,
    pub headers: HeaderMap,
    /// If the agent has been getting the provider's stream: the events that are left.
    pub held: Option<Bytes>,
}

/// One try at a provider.
pub struct Relay<'a> {
    gateway: &'a Gateway,
    provider: &'a Provider,
    turn: TurnId,
    request: &'a Request,
    /// The request as the agent sent it, which says whether it wants a stream.
    view: &'a Request,
    reply: &'a mut Reply,
    assembly: Assembly,
    pub tokens: TokenSink,
    /// What has been committed for the try since its agent hung up.
    pub charged: Option<Usage>,
}

/// The record that brings the counters from what has been `charged` for a try to its `usage`.
pub fn usage_entry(usage: &Usage, charged: Option<&Usage>) -> Option<Entry> {
    let mut difference = usage.clone();
    for (counter, amount) in charged.into_iter().flatten() {
        *difference.entry(counter.clone()).or_default() -= amount;
    }
    (!difference.is_empty()).then(|| Record::Usage(difference).into())
}

impl<'a> Relay<'a> {
    pub fn new(
        (gateway, provider): (&'a Gateway, &'a Provider),
        turn: TurnId,
        (request, view): (&'a Request, &'a Request),
        reply: &'a mut Reply,
        tokens: TokenSink,
    ) -> Self {
        Self {
            gateway,
            provider,
            turn,
            request,
            view,
            reply,
            assembly: Assembly::new(request.api),
            tokens,
            charged: None,
        }
    }

    /// What the provider has said of the try's usage so far, and an estimate of the rest.
    fn estimate(&self) -> Usage {
        let input = || Tokens { input: estimate_input(&self.request.body), ..Tokens::default() };
        let known = self.assembly.tokens().filter(|tokens| tokens.input > 0).unwrap_or_else(input);
        let tokens = Tokens { output: known.output.max(tokens_in(self.assembly.generated)), ..known };
        usage_of(tokens, price_of(self.provider, self.request))
    }

    /// A failure for which the provider has given no error of its own.
    fn broken(&self, what: &str, is_billed: bool) -> Failed {
        let cause = failure::unavailable(&self.provider.name, what);
        let refusal = Refusal { status: StatusCode::BAD_GATEWAY, message: cause.message.clone() };
        let usage = if is_billed { self.estimate() } else { Usage::new() };
        Failed { status: refusal.status, headers: refusal.headers(), body: refusal.body(), cause, usage }
    }

    fn refused(&self, status: u16, incoming: &Incoming, body: &[u8], usage: Usage) -> Failed {
        let (body, mut headers) = (incoming.redact(body), incoming.headers.clone());
        let cause = failure::of_reply(
            &self.provider.name,
            status,
            &headers,
            &body,
            self.gateway.session.context().now,
        );
        if incoming.is_stream() {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        Failed {
            status: StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY),
            headers,
            body,
            cause,
            usage,
        }
    }

    /// An error that has come with a 200, or in a stream. The agent gets none of the answer that may be around it.
    fn failed_late(&self, incoming: &Incoming, json: &[u8]) -> Failed {
        let body: serde_json::Value = serde_json::from_slice(json).unwrap_or_default();
        let counted = [&body, &body["response"]].into_iter().find_map(|it| self.request.dialect().tokens(it));
        let price = price_of(self.provider, self.request);
        let usage =
            counted.filter(|it| it.input > 0).map_or_else(|| self.estimate(), |it| usage_of(it, price));
        let error = serde_json::json!({"type": "error", "error": failure::error_in(&body)}).to_string();
        let mut failed = self.refused(failure::status_in(&error), incoming, error.as_bytes(), usage);
        // The Responses API refuses a call within a stream too, and bills that no more than any other refusal.
        let is_refusal =
            failed.status.is_client_error() || failed.cause.class == Some(FailureClass::Permission);
        if is_refusal && counted.is_none() && self.assembly.generated == 0 && self.assembly.tokens().is_none()
        {
            failed.usage = Usage::new();
        }
        failed
    }

    /// Waits for `work`, which must be safe to cancel. If the agent hangs up meanwhile, its attempt may be over
    /// before the answer is, so an estimate is committed at once.
    async fn attend<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Halt> {
        let (mut work, writer) = (std::pin::pin!(work), self.gateway.session.writer());
        loop {
            tokio::select! {
                biased;
                halt = writer.halted() => return Err(halt),
                done = &mut work => return Ok(done),
                () = self.reply.gone.cancelled(), if self.charged.is_none() => {}
            }
            let usage = self.charged.insert(self.estimate()).clone();
            let cause = ProviderFailure {
                class: None,
                message: "the agent hung up before the answer".into(),
                retry_after_ms: None,
            };
            let failure = ModelFailure { turn: self.turn, status: 499, cause, usage, provisional: true };
            let entries = vec![
                Record::Usage(failure.usage.clone()).into(),
                Record::ModelFailed(Box::new(failure)).into(),
            ];
            writer.commit(format!("model/{}", self.turn.0), move |_: &History| (entries.clone(), ())).await?;
        }
    }

    pub async fn run(&mut self, route: &Route) -> Result<Result<Received, Failed>, Halt> {
        let Some(body) = self.request.outgoing(self.view.streams()) else {
            return Ok(Err(self.broken("was not called, since the request cannot be written", false)));
        };
        let (provider, mut route) = (self.provider, route.clone());
        route.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let mut incoming = match self.attend(provider.send(&route, body.into())).await? {
            Ok(incoming) => incoming,
            Err(none) => {
                return Ok(Err(self.broken(&format!("has not answered: {}", none.why), none.was_sent)));
            }
        };
        if incoming.status.is_success() && incoming.is_stream() {
            return self.take_stream(incoming).await;
        }
        let (body, status) = (self.attend(incoming.whole()).await?, incoming.status);
        Ok(match body {
            _ if status.is_redirection() => {
                let mut failed =
                    self.broken("has answered with a redirect, which is not followed; check its URL", false);
                (failed.status, failed.cause.class) =
                    (StatusCode::BAD_REQUEST, Some(FailureClass::Permanent));
                Err(failed)
            }
            body if !status.is_success() => {
                Err(self.refused(status.as_u16(), &incoming, &body.unwrap_or_default(), Usage::new()))
            }
            Err(why) => Err(self.broken(&format!("has cut its answer short: {why}"), true)),
            Ok(body) => match Answer::parse(self.request.api, body.clone()) {
                Some(answer) => Ok(Received { answer, headers: incoming.headers, held: None }),
                None if serde_json::from_slice::<serde_json::Value>(&body)
                    .is_ok_and(|body| !body["error"].is_null()) =>
                {
                    Err(self.failed_late(&incoming, &body))
                }
                None => Err(self.broken("has sent what is no answer of its API, or is over a limit", true)),
            },
        })
    }

    async fn take_stream(&mut self, mut incoming: Incoming) -> Result<Result<Received, Failed>, Halt> {
        let (mut splitter, mut held, mut is_holding) =
            (EventSplitter::default(), Vec::new(), !self.view.streams());
        let mut keep_alive = interval_at(Instant::now() + KEEP_ALIVE, KEEP_ALIVE);
        let mut cut = None;
        'stream: loop {
            let next = async {
                tokio::select! {
                    biased;
                    _ = keep_alive.tick() => None,
                    piece = incoming.body.recv() => Some(piece),
                }
            };
            let is_last = match self.attend(next).await? {
                None => {
                    if is_holding && self.view.streams() {
                        self.reply.send_events(&incoming.headers, Bytes::from_static(b": held\n\n"));
                    }
                    continue;
                }
                Some(Some(Ok(piece))) => {
                    splitter.push(&piece);
                    false
                }
                Some(Some(Err(why))) => {
                    cut = Some(why);
                    break;
                }
                Some(None) => {
                    splitter.close();
                    true
                }
            };
            while let Some(event) = splitter.next_event() {
                event.data.iter().for_each(|data| self.tokens.absorb(data));
                let flow = event.data.as_ref().map_or(Flow::Pass, |data| self.assembly.absorb(data));
                match flow {
                    Flow::Error => {
                        let data = event.data.unwrap_or_default();
                        if serde_json::from_slice::<serde_json::Value>(&data)
                            .is_ok_and(|error| error.is_object())
                        {
                            return Ok(Err(self.failed_late(&incoming, &data)));
                        }
                        return Ok(Err(
                            self.broken("has cut its stream short, or sent an event that is not JSON", true)
                        ));
                    }
                    Flow::Usage if !self.view.wants_usage() => {}
                    Flow::Pass | Flow::Usage if !is_holding => {
                        self.reply.send_events(&incoming.headers, event.raw);
                    }
                    _ => {
                        is_holding = true;
                        held.extend_from_slice(&event.raw);
                    }
                }
                if flow == Flow::End {
                    break 'stream;
                }
            }
            if is_last {
                break;
            }
        }
        let Some(answer) = self.assembly.finish().filter(|_| cut.is_none()) else {
            let why = cut.map(|why| format!(": {why}")).unwrap_or_default();
            return Ok(Err(self.broken(&format!("has cut its stream short{why}"), true)));
        };
        let Incoming { mut headers, mut body, .. } = incoming;
        // A connection is used again only if its reply is read to the end.
        tokio::spawn(tokio::time::timeout(KEEP_ALIVE, async move { while body.recv().await.is_some() {} }));
        headers.remove(header::CONTENT_TYPE);
        Ok(Ok(Received { answer, headers, held: self.view.streams().then(|| held.into()) }))
    }
}
