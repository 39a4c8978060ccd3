//! The in-pod verbs' side of the agent protocol.

use std::{
    io::{Read, Write},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use serde::Deserialize;
use serde_json::value::RawValue;
use ureq::SendBody;

/// A call waits for as long as the store is down. After this long it is sent again, with the same key.
const RESEND_AFTER: Duration = Duration::from_secs(600);
/// Longer than the kubelet's longest wait before it restarts the runtime.
const GIVE_UP_AFTER: Duration = Duration::from_secs(360);
const PAUSE: Duration = Duration::from_millis(200);

/// The attempt is over, and the agent should exit.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stop(pub String);

pub struct Client {
    agent: ureq::Agent,
    url: String,
}

#[derive(Deserialize)]
struct Refusal {
    error: Problem,
}

#[derive(Deserialize)]
struct Problem {
    message: String,
}

impl Client {
    pub fn from_env() -> anyhow::Result<Self> {
        let url = std::env::var("AGENTRUN_URL")
            .map_err(|_| anyhow!("AGENTRUN_URL is not set: this verb works only inside an AgentRun"))?;
        // The agent's HTTP_PROXY is for the world outside, not for its own pod.
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(RESEND_AFTER));
        Ok(Self { agent: config.build().into(), url })
    }

    pub fn get(&self, path: &str) -> anyhow::Result<Vec<u8>> {
        self.persist(|| self.agent.get(format!("{}{path}", self.url)).call())
    }

    /// Sends the fields as an object. They are JSON already, and go as they are, without a copy.
    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> anyhow::Result<Vec<u8>> {
        let names: Vec<String> = (0..)
            .zip(fields)
            .map(|(n, (name, _))| format!("{}\"{name}\":", if n == 0 { "" } else { "," }))
            .collect();
        let inner = names.iter().zip(fields).flat_map(|(name, (_, value))| [name.as_str(), value]);
        let parts: Vec<&[u8]> = ["{"].into_iter().chain(inner).chain(["}"]).map(str::as_bytes).collect();
        let key = hex::encode(rand::random::<[u8; 16]>());
        self.persist(|| {
            let mut body = parts
                .iter()
                .fold(Box::new(std::io::empty()) as Box<dyn Read>, |body, part| Box::new(body.chain(*part)));
            let request = self.agent.post(format!("{}{path}", self.url)).header("Idempotency-Key", &key);
            request
                .header("Content-Length", parts.iter().map(|part| part.len()).sum::<usize>())
                .send(SendBody::from_reader(&mut body))
        })
    }

    fn persist(
        &self,
        send: impl Fn() -> Result<ureq::http::Response<ureq::Body>, ureq::Error>,
    ) -> anyhow::Result<Vec<u8>> {
        let mut silent_since = None;
        loop {
            let began = Instant::now();
            let reply = send().and_then(|mut reply| {
                let mut body = Vec::with_capacity(
                    reply.body().content_length().unwrap_or_default().min(1 << 30) as usize,
                );
                reply.body_mut().as_reader().read_to_end(&mut body)?;
                Ok((reply.status().as_u16(), body))
            });
            let trouble = match reply {
                Ok((200, body)) => return Ok(body),
                Ok((status, body)) => {
                    let message = serde_json::from_slice::<Refusal>(&body)
                        .map_or(format!("HTTP {status}"), |refusal| refusal.error.message);
                    match status {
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
            // A runtime that held the call for a while was there.
            if began.elapsed() > GIVE_UP_AFTER / 10 {
                silent_since = None;
            }
            if silent_since.get_or_insert_with(Instant::now).elapsed() > GIVE_UP_AFTER {
                return Err(anyhow!("the runtime at {} does not answer: {trouble}", self.url));
            }
            std::thread::sleep(PAUSE);
        }
    }
}

/// JSON that a person or a script has written, checked and with its spelling kept.
pub fn json<'a>(what: &str, bytes: &'a [u8]) -> anyhow::Result<&'a str> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    Ok(serde_json::from_slice::<&RawValue>(bytes)
        .with_context(|| format!("{what} is not JSON in UTF-8"))?
        .get())
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A reader that has seen enough, as `head` does, is no error.
pub fn print(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}
