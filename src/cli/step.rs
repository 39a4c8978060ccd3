//! `agentrun step`: a command as a step.

use std::{
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitCode, Stdio},
};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use clap::Args;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::{Client, Stop, json, print, quoted};

#[derive(Args)]
pub struct Step {
    /// The step's name, unique within the run
    key: String,
    /// JSON that the result depends on; the step runs again when it changes
    #[arg(long, value_name = "JSON")]
    input: Option<String>,
    /// The command; it gets AGENTRUN_IDEMPOTENCY_KEY, and its exit code is passed on
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Begun<'a> {
    action: String,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(default)]
    token: String,
    #[serde(default)]
    idempotency_key: String,
}

/// Output is recorded as a string or, if it is not UTF-8, as `{"base64": ...}`.
#[derive(Deserialize, serde::Serialize)]
#[serde(untagged, deny_unknown_fields)]
enum Output {
    Text(String),
    Binary { base64: String },
}

fn record(output: &[u8]) -> serde_json::Result<String> {
    match str::from_utf8(output) {
        Ok(text) => serde_json::to_string(text),
        Err(_) => serde_json::to_string(&Output::Binary { base64: BASE64_STANDARD.encode(output) }),
    }
}

/// A result that something else has recorded is printed as the JSON that it is.
fn replay(result: &RawValue) -> Vec<u8> {
    match serde_json::from_str(result.get()) {
        Ok(Output::Text(text)) => text.into_bytes(),
        Ok(Output::Binary { base64 }) if let Ok(bytes) = BASE64_STANDARD.decode(&base64) => bytes,
        _ => result.get().into(),
    }
}

impl Step {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let client = Client::from_env()?;
        let input = json("--input", self.input.as_deref().unwrap_or("null").as_bytes())?;
        let reply = client.post("/v1/steps/begin", &[("key", &quoted(&self.key)), ("input", input)])?;
        let begun: Begun = serde_json::from_slice(&reply)?;
        match begun.action.as_str() {
            "replay" => print(&replay(begun.result.unwrap_or(RawValue::NULL))).map(|()| ExitCode::SUCCESS),
            "run" => self.perform(&client, &begun),
            _ => Err(Stop(format!("the step {} was not begun, as this attempt is over", self.key)).into()),
        }
    }

    fn perform(&self, client: &Client, begun: &Begun) -> anyhow::Result<ExitCode> {
        let (program, arguments) = self.command.split_first().context("there is no command")?;
        let mut command = Command::new(program);
        command.args(arguments).env("AGENTRUN_IDEMPOTENCY_KEY", &begun.idempotency_key);
        let token = quoted(&begun.token);
        let (output, code, why) = match command.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output() {
            Ok(ran) if ran.status.success() => {
                // Printed only once it is recorded, so that nothing acts on a result that may be lost.
                client.post("/v1/steps/complete", &[("token", &token), ("result", &record(&ran.stdout)?)])?;
                return print(&ran.stdout).map(|()| ExitCode::SUCCESS);
            }
            Ok(ran) => {
                let code = ran.status.code().or(ran.status.signal().map(|signal| 128 + signal));
                (ran.stdout, code.unwrap_or(1), ran.status.to_string())
            }
            Err(error) => {
                let why = format!("cannot run {}: {error}", program.display());
                eprintln!("agentrun: {why}");
                (Vec::new(), if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }, why)
            }
        };
        print(&output)?;
        client.post("/v1/steps/fail", &[("token", &token), ("message", &quoted(&why))])?;
        Ok(ExitCode::from(u8::try_from(code).unwrap_or(1)))
    }
}
