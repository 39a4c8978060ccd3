//! `agentrun step`: a command as a step.

use std::{
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitCode, Stdio},
};

use anyhow::Context;
use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use super::{
    capture::{self, Exited},
    client::{Client, Usage, json, print, unless_stopped},
    failure::{self, Failed, Watch},
    input::{Consumed, Input, InputMatch},
    output, streams,
};
use crate::{api::Reason, util::ambient::Id};

/// What `step` exits with when an observation that it uses is too old: EX_DATAERR.
const STALE: u8 = 65;
/// What a probe exits with to say that the effect did not happen: EX_NOINPUT. If it were 1, a probe that
/// merely crashed would cause the effect, such as a payment, to be repeated.
const PROBE_NOT_APPLIED: i32 = 66;
/// The variable that holds the id of the enclosing step, when one step's command runs another step.
const ENCLOSING_STEP: &str = "AGENTRUN_STEP";

#[derive(Args)]
pub struct Step {
    /// The step's name, unique within the run
    key: String,
    /// JSON that the result depends on; the step runs again when it changes
    #[arg(long, value_name = "JSON")]
    input: Option<String>,
    /// Declare a side effect, and what to do when its outcome is unknown
    #[arg(long, value_name = "KIND", value_parser = ["idempotent", "reconcile", "once"])]
    effect: Option<String>,
    /// How long after a failure the effect may still happen; the command must keep to it
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// How long the provider remembers an idempotency key
    #[arg(long, value_name = "DURATION")]
    idempotent_for: Option<String>,
    /// Make it an observation, which runs again once it is this old
    #[arg(long, value_name = "DURATION")]
    max_age: Option<String>,
    /// An observation that the effect is based on; exits with 65 if it is too old; may be repeated
    #[arg(long, value_name = "KEY")]
    uses: Vec<String>,
    /// Keep the input, and the agent's output, out of the run's status
    #[arg(long)]
    sensitive: bool,
    /// Shell text that looks whether the effect happened: exit 0 with its result if so, 66 if not
    #[arg(long, value_name = "CMD", required_if_eq("effect", "reconcile"))]
    probe: Option<String>,
    /// An exit code with which the command or the probe says that the effect did not happen; may be repeated
    #[arg(long, value_name = "CODE")]
    not_applied_code: Vec<i32>,
    #[command(flatten)]
    usage: Usage,
    /// The command; it gets AGENTRUN_IDEMPOTENCY_KEY, and its exit code is passed on
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// The runtime's reply to `/v1/steps/begin`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BeginResponse<'a> {
    action: String,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    note: Option<&'a RawValue>,
    #[serde(default)]
    token: String,
    #[serde(default)]
    idempotency_key: String,
    #[serde(default)]
    keys: Vec<String>,
    /// The id of this try of the step.
    #[serde(default)]
    id: String,
    watch_port: Option<u16>,
    #[serde(default)]
    after_failure: bool,
}

/// What is recorded beside a result. Part of the stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Note {
    attempt: String,
    /// A digest of the command line.
    command: String,
    #[serde(flatten)]
    consumed: Consumed,
    /// The offset at which the output was appended to a file of the workspace, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    appended_at: Option<u64>,
}

/// How a command ended. An output is `None` if it is over its limit.
#[derive(Default)]
struct Execution {
    stdout: Option<Vec<u8>>,
    stderr: Option<Vec<u8>>,
    consumed: Consumed,
    /// The output as JSON, if `code` is 0.
    result: String,
    code: i32,
    why: String,
    started: bool,
    /// Whether `code` came from the command, and not from a failure to run or record it.
    own_code: bool,
}

impl Execution {
    /// A failure to run or record the command. `why` is printed, since the command has not explained it.
    fn failure(code: i32, why: String, started: bool) -> Self {
        let line = format!("agentrun: {why}\n");
        eprint!("{line}");
        Self { stdout: Some(Vec::new()), stderr: Some(line.into()), code, why, started, ..Self::default() }
    }

    fn print(&self) -> anyhow::Result<()> {
        print(self.stdout.as_deref().unwrap_or_default())
    }

    /// Whether the command has exited with one of these codes.
    fn exited_with(&self, codes: &[i32]) -> bool {
        self.own_code && codes.contains(&self.code)
    }
}

fn execute(mut command: Command, input: &Input, begun: &BeginResponse) -> anyhow::Result<Execution> {
    command.env("AGENTRUN_IDEMPOTENCY_KEY", &begun.idempotency_key).env(ENCLOSING_STEP, &begun.id);
    command.stdin(input.stdio()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            let why = format!("cannot run {}: {error}", command.get_program().display());
            let code = if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 };
            return Ok(Execution::failure(code, why, false));
        }
    };
    input.pass_on(child.stdin.take());
    let Exited { status, stdout, stderr } =
        capture::until_exit(child).context("cannot read the command's output")?;
    let consumed = input.consumed();
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    // A script that reads both outputs as one must get the same from a replay.
    let errors = if streams::outputs_are_merged() { stderr.as_deref() } else { Some(&[][..]) };
    let result = match &stdout {
        Some(output) if code == 0 => match errors {
            Some([]) => output::encode(output),
            Some(errors) => output::encode(&[errors, output].concat()),
            None => {
                eprintln!("agentrun: the command's standard error is over 1 MiB, and a replay will lack it");
                output::encode(output)
            }
        },
        None if code == 0 => Err(output::over_limit()),
        Some(_) => Ok(String::new()),
        None => {
            eprintln!("agentrun: {}, and is not shown", output::over_limit());
            Ok(String::new())
        }
    };
    let why = status.to_string();
    Ok(match result {
        Ok(result) => {
            Execution { stdout, stderr, consumed, result, code, why, started: true, own_code: true }
        }
        Err(why) => Execution::failure(1, format!("the step is not recorded: {why}"), true),
    })
}

impl Step {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let client = Client::from_env()?;
        let input = json("--input", self.input.as_deref().unwrap_or("null").as_bytes())?;
        let mut request = json!({
            "key": self.key,
            "effect": self.effect,
            "timeout": self.timeout,
            "idempotentFor": self.idempotent_for,
            "maxAge": self.max_age,
            "uses": self.uses,
            "sensitive": self.sensitive,
            "within": enclosing_step(),
            "watch": true,
        });
        loop {
            let reply =
                unless_stopped(client.post_with("/v1/steps/begin", &request, &[("input", &input)])?)?;
            let begun: BeginResponse = serde_json::from_slice(&reply)?;
            request["cannotReplay"].take();
            let watch = Watch::start(begun.watch_port, &begun.token);
            match begun.action.as_str() {
                "failed" => {
                    let failed: Failed = serde_json::from_slice(&reply)?;
                    match failed.replay(&client)? {
                        Some(code) => return Ok(code),
                        None => request["cannotReplay"] = failed.id.into(),
                    }
                }
                "replay" => return self.replay(&client, &begun).map(|()| ExitCode::SUCCESS),
                "run" => {
                    let execution = execute(self.command()?, &Input::inspect(), &begun)?;
                    let not_applied = !execution.started || execution.exited_with(&self.not_applied_code);
                    if self.report(&client, (&begun, watch), &execution, not_applied)? {
                        return Ok(ExitCode::SUCCESS);
                    } else if execution.code != 0 {
                        return execution
                            .print()
                            .map(|()| ExitCode::from(u8::try_from(execution.code).unwrap_or(1)));
                    }
                    // Another run of this step has completed first, and its result is the one that counts.
                }
                "reconcile" => {
                    let mut probe = Command::new("sh");
                    probe.arg("-c").arg(self.probe.as_deref().unwrap_or("exit 2"));
                    let execution = execute(probe, &Input::Absent, &begun)?;
                    if self.report(
                        &client,
                        (&begun, watch),
                        &execution,
                        execution.code == PROBE_NOT_APPLIED || execution.exited_with(&self.not_applied_code),
                    )? {
                        return Ok(ExitCode::SUCCESS);
                    }
                }
                "stale" => {
                    eprintln!(
                        "agentrun: {} was not begun; observe {} again first",
                        self.key,
                        begun.keys.join(", ")
                    );
                    return Ok(ExitCode::from(STALE));
                }
                other => anyhow::bail!("the runtime answered {other}"),
            }
        }
    }

    fn note(&self) -> Note {
        let words: Vec<_> = self.command.iter().map(|word| word.as_encoded_bytes()).collect();
        let attempt = std::env::var("AGENTRUN_ATTEMPT").unwrap_or_default();
        Note { attempt, command: Id::digest(&words).short(8), ..Note::default() }
    }

    /// Consumes the input and prints the output as the recorded command did.
    fn replay(&self, client: &Client, begun: &BeginResponse) -> anyhow::Result<()> {
        let then: Note =
            begun.note.and_then(|note| serde_json::from_str(note.get()).ok()).unwrap_or_default();
        let now = self.note();
        // From one attempt to the next, a command line may well differ by a temporary path.
        if then.attempt == now.attempt && !then.command.is_empty() && then.command != now.command {
            eprintln!(
                "agentrun: {:?} has the result of another command, and this one is not run. If it should be, \
                 give it a key of its own or an --input",
                self.key
            );
        }
        let piped = then.consumed.repeat()?;
        let is_suspect = piped == InputMatch::Longer || (piped == InputMatch::Other && begun.after_failure);
        if is_suspect && then.attempt != now.attempt {
            self.stop_if_cut_off(client)?;
        }
        let output = output::decode(begun.result.unwrap_or(RawValue::NULL));
        let is_there = |offset| then.attempt != now.attempt && streams::is_appended_at(offset, &output);
        if then.appended_at.is_some_and(is_there) { Ok(()) } else { print(&output) }
    }

    /// Called when the piped input differs from the recorded one. If the last attempt failed, the pipe's
    /// writer most likely failed halfway, so this reports a permanent failure.
    fn stop_if_cut_off(&self, client: &Client) -> anyhow::Result<()> {
        let run: serde_json::Value = serde_json::from_slice(&client.get("/v1/run?state=false")?)?;
        let reason = run["resume"]["reason"].as_str().and_then(Reason::parse);
        if !matches!(reason, Some(Reason::Error | Reason::Transient)) {
            return Ok(());
        }
        let message = format!(
            "the step {:?} was recorded for another input than is now piped into it, as when the pipe's writer \
             fails halfway. To run it on the whole, give it another key, or put its input in --input. A retry \
             keeps the recorded result",
            self.key
        );
        client.post_with("/v1/fail", &json!({"class": "permanent", "message": message}), &[])?;
        anyhow::bail!(message)
    }

    fn command(&self) -> anyhow::Result<Command> {
        let (program, arguments) = self.command.split_first().context("there is no command")?;
        let mut command = Command::new(program);
        command.args(arguments);
        Ok(command)
    }

    /// Reports the command's or the probe's outcome to the runtime. Returns true if the result was recorded,
    /// in which case it has also been printed.
    fn report(
        &self,
        client: &Client,
        (begun, watch): (&BeginResponse, Watch),
        execution: &Execution,
        not_applied: bool,
    ) -> anyhow::Result<bool> {
        if execution.code != 0 {
            let outcome = if not_applied { "notApplied" } else { "unknown" };
            // A probe's failure is an answer, which the script does not see.
            let is_command = begun.action == "run";
            let fields = json!({
                "token": begun.token,
                "message": execution.why,
                "outcome": outcome,
                "usage": self.usage.totals().filter(|_| is_command && execution.started),
                "exitCode": is_command.then_some(execution.code),
            });
            let error = is_command.then(|| {
                failure::encode(execution.stdout.as_deref(), execution.stderr.as_deref(), &execution.consumed)
            });
            let error = error.as_deref().map(|error| ("error", error));
            let reply = client.post_with("/v1/steps/fail", &fields, error.as_slice())?;
            watch.release();
            return unless_stopped(reply).map(|_| false);
        }
        let note = Note {
            consumed: execution.consumed.clone(),
            appended_at: streams::append_offset(),
            ..self.note()
        };
        let fields = json!({"token": begun.token, "usage": self.usage.totals(), "note": note});
        let reply = client.post_with("/v1/steps/complete", &fields, &[("result", &execution.result)])?;
        watch.release();
        if serde_json::from_slice::<serde_json::Value>(&reply)?["recorded"] == false {
            return Ok(false);
        }
        // The result is printed only once it is recorded, so that nothing acts on one that may be lost.
        execution.print().map(|()| true)
    }
}

/// The id of the step whose command this process belongs to.
pub(super) fn enclosing_step() -> Option<String> {
    std::env::var(ENCLOSING_STEP).ok().filter(|id| !id.is_empty())
}
