//! Records a command's failure in the journal, and replays it in a later attempt.

use std::{
    io::Write,
    net::{Ipv4Addr, SocketAddr, TcpStream},
    process::ExitCode,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    client::{Client, print},
    input::Consumed,
    output,
};
use crate::runtime::LARGEST_ERROR;

/// How much longer than the first time a replayed step waits to be killed.
const KILL_MARGIN: Duration = Duration::from_secs(5);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
const CONNECT_WITHIN: Duration = Duration::from_secs(5);

/// Encodes a failed command's outputs as the step's `error`. If they are too large the error is `{}`, and the
/// failure cannot be replayed.
pub fn encode(stdout: Option<&[u8]>, stderr: Option<&[u8]>, consumed: &Consumed) -> String {
    let encode = |bytes: Option<&[u8]>| {
        RawValue::from_string(output::encode(bytes.filter(|bytes| bytes.len() < LARGEST_ERROR)?).ok()?).ok()
    };
    let error = encode(stdout).zip(encode(stderr)).and_then(|(stdout, stderr)| {
        let Consumed { read_input, read_bytes, .. } = *consumed;
        let stored = StoredError {
            output: Some(&stdout),
            stderr: Some(&stderr),
            read_input,
            read_bytes,
            killed_within: None,
        };
        serde_json::to_string(&stored).ok()
    });
    error.filter(|error| error.len() <= LARGEST_ERROR).unwrap_or_else(|| "{}".into())
}

/// The runtime's `failed` reply to a `begin`, which holds a recorded failure to replay.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failed<'a> {
    pub id: String,
    exit_code: Option<u8>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    upheld: bool,
}

/// The `error` of a failed step, as `agentrun step` and the runtime write it.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredError<'a> {
    #[serde(borrow)]
    output: Option<&'a RawValue>,
    #[serde(borrow)]
    stderr: Option<&'a RawValue>,
    #[serde(default)]
    read_input: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    read_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    killed_within: Option<u32>,
}

impl Failed<'_> {
    /// Reproduces the recorded failure's outputs and returns its exit code, or `None` if the failure cannot
    /// be replayed.
    pub fn replay(&self, client: &Client) -> anyhow::Result<Option<ExitCode>> {
        let stored: StoredError =
            self.error.and_then(|error| serde_json::from_str(error.get()).ok()).unwrap_or_default();
        if let Some(seconds) = stored.killed_within {
            let (began, limit) = (Instant::now(), Duration::from_secs(seconds.into()) + KILL_MARGIN);
            while began.elapsed() < limit {
                std::thread::sleep(HEARTBEAT_EVERY);
                client.post("/v1/heartbeat", &[])?;
            }
        }
        if stored.output.is_none() && !self.upheld {
            return Ok(None);
        }
        // The script may be reading standard error, so nothing is added to it.
        let _ = std::io::stderr().write_all(&stored.stderr.map(output::decode).unwrap_or_default());
        Consumed { read_input: stored.read_input, read_bytes: stored.read_bytes, piped: None }.repeat()?;
        print(&stored.output.map(output::decode).unwrap_or_default())?;
        Ok(Some(ExitCode::from(self.exit_code.filter(|code| *code != 0).unwrap_or(1))))
    }
}

/// A connection by which the runtime detects the death of this process. If it closes before
/// [`Watch::release`], the runtime fails the step.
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
