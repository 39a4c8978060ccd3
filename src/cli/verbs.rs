//! The in-pod verbs that are one call each.

use std::process::ExitCode;

use clap::Subcommand;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::client::{Client, Usage, argument_or_input, json, print, standard_input, unless_stopped};

const CLASSES: [&str; 7] =
    ["transient", "rateLimited", "unavailable", "contextOverflow", "permission", "permanent", "final"];

#[derive(Subcommand)]
pub enum Verb {
    /// Save the JSON on standard input as the state to resume from
    Checkpoint {
        /// A name for this point of the work
        step: String,
        #[command(flatten)]
        usage: Usage,
    },
    /// Print the last checkpoint's state, or nothing if there is none
    State,
    /// Print spec.input
    Input,
    /// Print all that is known about the run, as JSON
    Info,
    /// Publish a progress event, for those who follow the run
    Publish {
        #[arg(value_name = "TYPE")]
        kind: String,
        /// JSON of up to 64 KiB, or - to read it from standard input
        #[arg(allow_hyphen_values = true)]
        data: Option<String>,
        /// Hide the run's events until they are asked for
        #[arg(long)]
        sensitive: bool,
    },
    /// Check that this attempt may go on
    Heartbeat,
    /// Record that the run has succeeded; the agent should then exit
    Complete {
        /// JSON for status.outputs, or - to read it from standard input
        outputs: Option<String>,
    },
    /// Record why this attempt has failed; the agent should then exit
    Fail {
        #[arg(value_parser = CLASSES)]
        class: String,
        #[arg(allow_hyphen_values = true)]
        message: Option<String>,
        /// How long to wait before the next attempt, in place of the backoff
        #[arg(long, value_name = "DURATION")]
        retry_after: Option<String>,
    },
}

#[derive(Deserialize)]
struct Run<'a> {
    #[serde(borrow)]
    input: &'a RawValue,
    #[serde(borrow)]
    checkpoint: Option<Checkpoint<'a>>,
}

#[derive(Deserialize)]
struct Checkpoint<'a> {
    #[serde(borrow)]
    state: &'a RawValue,
}

impl Verb {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let client = Client::from_env()?;
        match self {
            Self::Checkpoint { step, usage } => {
                let (fields, state) =
                    (serde_json::json!({"step": step, "usage": usage.totals()}), standard_input()?);
                unless_stopped(client.post_with(
                    "/v1/checkpoints",
                    &fields,
                    &[("state", &json("the state on standard input", &state)?)],
                )?)?;
            }
            Self::State => {
                let run = client.get("/v1/run")?;
                print(
                    serde_json::from_slice::<Run>(&run)?
                        .checkpoint
                        .map_or("", |last| last.state.get())
                        .as_bytes(),
                )?;
            }
            Self::Input => {
                let run = client.get("/v1/run?state=false")?;
                print(serde_json::from_slice::<Run>(&run)?.input.get().as_bytes())?;
            }
            Self::Info => print(&client.get("/v1/run")?)?,
            Self::Publish { kind, data, sensitive } => {
                let data = argument_or_input(data)?;
                let events = format!(r#"[{{"type":{},"data":{}}}]"#, json!(kind), json("DATA", &data)?);
                client.post_with("/v1/events", &json!({"sensitive": sensitive}), &[("events", &events)])?;
            }
            Self::Heartbeat => drop(client.post("/v1/heartbeat", &[])?),
            Self::Complete { outputs } => {
                let outputs = argument_or_input(outputs)?;
                client.post("/v1/complete", &[("outputs", &json("OUTPUTS", &outputs)?)])?;
            }
            Self::Fail { class, message, retry_after } => {
                let message = message.unwrap_or_default();
                let failure = json!({"class": class, "message": message, "retryAfter": retry_after});
                client.post_with("/v1/fail", &failure, &[])?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
