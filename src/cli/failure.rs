//! A command's failure on its way into the journal, and out of it in a later attempt.

use std::{
    io::Write,
    net::{Ipv4Addr, SocketAddr, TcpStream},
    process::ExitCode,
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    client::{Client, print},
    output,
};
use crate::{runtime::LARGEST_ERROR, text};

/// A replayed step waits this much longer to be killed than it did the first time.
const LEEWAY: Duration = Duration::from_secs(5);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
const CONNECT_WITHIN: Duration = Duration::from_secs(5);

/// The `error` of a failed command. An output that is too large is left out, and so cannot be replayed.
pub fn encode(output: &[u8]) -> String {
    let encoded = (output.len() < LARGEST_ERROR).then(|| output::encode(output).ok()).flatten();
    let error = encoded.map(|output| format!(r#"{{"output":{output}}}"#));
    error.filter(|error| error.len() <= LARGEST_ERROR).unwrap_or_else(|| "{}".into())
}

/// The reply `failed`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failed<'a> {
    pub id: String,
    attempt: u32,
    message: String,
    exit_code: Option<u8>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    upheld: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored<'a> {
    #[serde(borrow)]
    output: Option<&'a RawValue>,
    killed_within: Option<u32>,
}

impl Failed<'_> {
    /// Fails as the step did before. `None` if that cannot be done.
    pub fn replay(&self, client: &Client, key: &str) -> anyhow::Result<Option<ExitCode>> {
        let stored: Stored =
            self.error.and_then(|error| serde_json::from_str(error.get()).ok()).unwrap_or_default();
        let say = |what: &str| {
            let (attempt, why) = (self.attempt, text::printable(&self.message));
            eprintln!("agentrun: {key:?} failed in attempt {attempt} ({why}), and {what}");
        };
        if let Some(seconds) = stored.killed_within {
            say("waits to be killed again");
            let (began, patience) = (Instant::now(), Duration::from_secs(seconds.into()) + LEEWAY);
            while began.elapsed() < patience {
                std::thread::sleep(HEARTBEAT_EVERY);
                client.post("/v1/heartbeat", &[])?;
            }
        }
        if stored.output.is_none() && !self.upheld {
            return Ok(None);
        }
        say("fails again, since the agent went past that");
        print(&stored.output.map(output::decode).unwrap_or_default())?;
        Ok(Some(ExitCode::from(self.exit_code.filter(|code| *code != 0).unwrap_or(1))))
    }
}

/// If this process ends before it has called [`Watch::release`], the runtime fails its step.
pub struct Watch(Option<TcpStream>);

impl Watch {
    /// The step goes on unwatched if the runtime cannot be reached, as when it has just restarted.
    pub fn start(port: Option<u16>, token: &str) -> Self {
        Self(port.and_then(|port| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
            let mut connection = TcpStream::connect_timeout(&address, CONNECT_WITHIN).ok()?;
            connection.write_all(format!("{token}\n").as_bytes()).ok().map(|()| connection)
        }))
    }

    pub fn release(self) {
        if let Some(mut connection) = self.0 {
            let _ = connection.write_all(b"\n");
        }
    }
}
