//! The HTTP client with which the in-pod verbs call the runtime.

use std::{
    borrow::Cow,
    io::{Read, Write},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use ureq::SendBody;

use crate::{runtime::LARGEST_BODY, user_input::manifest::read_within, util::text};

/// The runtime holds a call for as long as the store is down. After this long the call is sent again, with
/// the same idempotency key.
const RESEND_AFTER: Duration = Duration::from_secs(600);
/// How long to retry an unreachable runtime. This exceeds the kubelet's longest restart backoff.
const GIVE_UP_AFTER: Duration = Duration::from_secs(360);
const RETRY_DELAY: Duration = Duration::from_millis(200);

/// The attempt is over, and the agent should exit.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stop(pub String);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(String);

pub struct Client {
    agent: ureq::Agent,
    url: String,
    give_up_after: Duration,
}

#[derive(Deserialize)]
struct ErrorBody {
    error: ErrorDetail,
}

#[derive(Deserialize)]
struct ErrorDetail {
    message: String,
}

impl Client {
    pub fn from_env() -> anyhow::Result<Self> {
        let url = std::env::var("AGENTRUN_URL")
            .map_err(|_| anyhow!("AGENTRUN_URL is not set: this verb works only inside an AgentRun, or under `agentrun local -- CMD...`"))?;
        Ok(Self::new(url, GIVE_UP_AFTER))
    }

    pub fn new(url: String, give_up_after: Duration) -> Self {
        // The agent's HTTP_PROXY is for the world outside, not for its own pod.
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(RESEND_AFTER));
        Self { agent: config.build().into(), url, give_up_after }
    }

    /// Has the workspace saved after the agent has exited. A `Stop` is no error, since the files of an
    /// attempt that is already over no longer matter.
    #[cfg(feature = "cluster")]
    pub fn save_final_files(&self) -> anyhow::Result<()> {
        match self.post("/v1/exit", &[]) {
            Err(error) if !error.is::<Stop>() => Err(error),
            _ => Ok(()),
        }
    }

    pub fn get(&self, path: &str) -> anyhow::Result<Vec<u8>> {
        self.send_with_retries(|| self.agent.get(format!("{}{path}", self.url)).call())
    }

    /// Posts `fields` as a JSON object. Their values are JSON text already, and are sent without a copy.
    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> anyhow::Result<Vec<u8>> {
        self.post_with(path, &Value::Null, fields)
    }

    /// Posts one JSON object: the non-null fields of `object`, then `fields`, whose values are JSON text.
    ///
    /// The parts are sent one after another, not joined by `serde_json`. That would copy the body, and so take
    /// up to 300 MiB more of the agent's memory.
    pub fn post_with(&self, path: &str, object: &Value, fields: &[(&str, &str)]) -> anyhow::Result<Vec<u8>> {
        let given = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let given: Vec<_> = given.map(|(name, value)| (name.as_str(), value.to_string())).collect();
        let all = given.iter().map(|(name, value)| (*name, value.as_str())).chain(fields.iter().copied());
        let inner = all.flat_map(|(name, value)| [",", "\"", name, "\":", value]).skip(1);
        self.send(
            "POST",
            path,
            &["{"].into_iter().chain(inner).chain(["}"]).map(str::as_bytes).collect::<Vec<_>>(),
        )
    }

    /// Sends the concatenation of `parts` as the body, under one idempotency key for all retries.
    pub fn send(&self, method: &str, path: &str, parts: &[&[u8]]) -> anyhow::Result<Vec<u8>> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        // The runtime hangs up on a far larger body, which would look like an outage.
        ensure!(length <= LARGEST_BODY, "the body is over the limit of {} MiB", LARGEST_BODY >> 20);
        let key = hex::encode(rand::random::<[u8; 16]>());
        self.send_with_retries(|| {
            let mut body = parts
                .iter()
                .fold(Box::new(std::io::empty()) as Box<dyn Read>, |body, part| Box::new(body.chain(*part)));
            let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
            let request = request.header("Idempotency-Key", &key).header("Content-Length", length);
            self.agent.run(request.body(SendBody::from_reader(&mut body))?)
        })
    }

    /// Repeats `send` while the runtime is unreachable or answers 503, for up to `give_up_after`.
    fn send_with_retries(
        &self,
        send: impl Fn() -> Result<ureq::http::Response<ureq::Body>, ureq::Error>,
    ) -> anyhow::Result<Vec<u8>> {
        let mut unreachable_since = None;
        loop {
            let began = Instant::now();
            let reply = send().and_then(|mut reply| {
                let mut body = Vec::with_capacity(
                    reply.body().content_length().unwrap_or_default().min(1 << 30) as usize,
                );
                reply.body_mut().as_reader().read_to_end(&mut body)?;
                Ok((reply.status().as_u16(), body))
            });
            let failure = match reply {
                Ok((200, body)) => return Ok(body),
                Ok((status, body)) => {
                    let message = serde_json::from_slice::<ErrorBody>(&body)
                        .map_or(format!("HTTP {status}"), |refusal| refusal.error.message);
                    match status {
                        404 => return Err(NotFound(message).into()),
                        409 => return Err(Stop(message).into()),
                        503 => message,
                        _ => return Err(anyhow!(message)),
                    }
                }
                Err(
                    error @ (ureq::Error::Io(_)
                    | ureq::Error::Timeout(_)
                    | ureq::Error::ConnectionFailed
                    | ureq::Error::Protocol(_)),
                ) => error.to_string(),
                Err(error) => return Err(error).with_context(|| format!("cannot call {}", self.url)),
            };
            // A call that was held open for a while reached the runtime, so the outage timer restarts.
            if began.elapsed() > GIVE_UP_AFTER / 10 {
                unreachable_since = None;
            }
            if unreachable_since.get_or_insert_with(Instant::now).elapsed() > self.give_up_after {
                return Err(anyhow!("the runtime at {} does not answer: {failure}", self.url));
            }
            std::thread::sleep(RETRY_DELAY);
        }
    }
}

/// Decodes and validates JSON from a user or a script, and returns its text unchanged.
pub fn json<'a>(what: &str, bytes: &'a [u8]) -> anyhow::Result<Cow<'a, str>> {
    let json = text::decode(bytes).with_context(|| format!("{what} is not JSON in {}", text::ENCODINGS))?;
    serde_json::from_str::<&RawValue>(&json).with_context(|| format!("{what} is not JSON"))?;
    Ok(json)
}

/// Writes to standard output. A pipe that its reader has closed, as `head` does, is no error.
pub fn print(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}

pub fn standard_input() -> anyhow::Result<Vec<u8>> {
    let mut input = read_within(std::io::stdin(), LARGEST_BODY).context("cannot read standard input")?;
    input.shrink_to_fit();
    Ok(input)
}

/// The JSON that an argument gives: itself, standard input for `-`, and null if it is absent.
pub fn argument_or_input(argument: Option<String>) -> anyhow::Result<Vec<u8>> {
    match argument.as_deref() {
        Some("-") => standard_input(),
        given => Ok(given.unwrap_or("null").into()),
    }
}

/// Turns a reply whose action is `stop` into a [`Stop`] error, and returns any other reply.
pub fn unless_stopped(reply: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    #[derive(Deserialize)]
    struct ActionReply {
        action: Option<String>,
        message: Option<String>,
    }
    match serde_json::from_slice(&reply)? {
        ActionReply { action: Some(action), message } if action == "stop" => Err(Stop(
            message.map_or("this attempt is over".into(), |why| format!("this attempt is over, as {why}")),
        )
        .into()),
        _ => Ok(reply),
    }
}

/// Counters to report with a call.
#[derive(clap::Args)]
pub struct Usage {
    /// Add to a counter that spec.budget.usage can limit; may be repeated
    #[arg(long, value_name = "NAME=NUMBER", value_parser = counter)]
    usage: Vec<(String, f64)>,
}

pub(crate) fn counter(text: &str) -> Result<(String, f64), &'static str> {
    let read = text
        .split_once('=')
        .and_then(|(name, amount)| Some((name.to_owned(), amount.trim().parse::<f64>().ok()?)));
    read.filter(|(_, amount)| amount.is_finite() && *amount >= 0.0)
        .ok_or("expected a name, = and a number that is not negative")
}

impl Usage {
    pub fn totals(&self) -> Option<crate::journal::Usage> {
        let mut totals = crate::journal::Usage::new();
        self.usage.iter().for_each(|(name, amount)| *totals.entry(name.clone()).or_default() += amount);
        (!totals.is_empty()).then_some(totals)
    }
}
