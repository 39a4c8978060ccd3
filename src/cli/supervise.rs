//! `agentrun supervise`: the first process of an agent's container, if the run has a workspace.
//!
//! No other container can signal the agent's processes, and a container's PID 1 cannot be stopped from
//! inside. So the agent runs as a child of this process, which pauses it for the workspace's container, and
//! has its files saved when it exits with 0.

use std::{
    ffi::OsString,
    fs,
    path::PathBuf,
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::Context;
use clap::Args;
use futures::{StreamExt, stream};
use rustix::process::{Pid, Signal, WaitOptions, kill_process};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    signal::unix::{SignalKind, signal},
};

use super::client::Client;
use crate::workspace::pause::{Paused, Processes};

/// An abstract socket, which a pod's containers share through their network namespace. The supervisor pauses
/// the agent, answers a connection with one byte, and resumes the agent when it closes.
const PAUSE_SOCKET: &str = "\0agentrun-pause";
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// The signals forwarded to the agent: those that images name as their stop signal, or that people send.
const FORWARDED_SIGNALS: [Signal; 7] =
    [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2, Signal::WINCH];
/// What a container's runtime reports for a command that it cannot start.
const NOT_STARTED: u8 = 128;

#[derive(Args)]
pub struct Supervise {
    /// The container's terminationMessagePath, which is told why the files were not saved
    #[arg(long)]
    message_path: Option<PathBuf>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Supervise {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let code = runtime.block_on(self.supervise());
        runtime.shutdown_background();
        if let (Err(error), Some(path)) = (&code, &self.message_path) {
            let _ = fs::write(path, format!("{error:#}"));
        }
        code
    }

    async fn supervise(&self) -> anyhow::Result<ExitCode> {
        let listen = |number: Signal| {
            let mut receiver = signal(SignalKind::from_raw(number.as_raw()))?;
            Ok(stream::poll_fn(move |context| receiver.poll_recv(context)).map(move |()| number))
        };
        let mut signals = stream::select_all(
            FORWARDED_SIGNALS.map(listen).into_iter().collect::<std::io::Result<Vec<_>>>()?,
        );
        // If the socket cannot be bound, saves proceed as for an agent that has no supervisor.
        if let Ok(listener) = UnixListener::bind(PAUSE_SOCKET) {
            tokio::spawn(serve_pauses(listener));
        }
        let (program, arguments) = self.command.split_first().context("there is no command")?;
        let agent = match Command::new(program).args(arguments).spawn() {
            Ok(agent) => Pid::from_child(&agent),
            Err(error) => {
                eprintln!("agentrun: cannot run {}: {error}", program.display());
                return Ok(NOT_STARTED.into());
            }
        };
        let (mut exit, mut terminated) = (tokio::task::spawn_blocking(move || reap_until(agent)), false);
        let code = loop {
            tokio::select! {
                code = &mut exit => break code??,
                Some(number) = signals.next() => {
                    terminated |= number == Signal::TERM;
                    if handles_signal(agent, number) {
                        let _ = kill_process(agent, number);
                    }
                }
            }
        };
        // An agent that was told to stop has not finished, whatever its code.
        if code != 0 || terminated {
            return Ok(code.into());
        }
        let mut terminations = signals.filter(|number| std::future::ready(*number == Signal::TERM));
        tokio::select! {
            saved = tokio::task::spawn_blocking(|| Client::from_env()?.save_final_files()) => {
                saved?.context("the agent exited with 0, but its files were not saved").map(|()| ExitCode::SUCCESS)
            }
            _ = terminations.next() => Ok((128 + Signal::TERM.as_raw() as u8).into()),
        }
    }
}

/// Reaps children, including orphans as PID 1 must, until the agent exits. Returns the agent's exit code as a
/// shell would report it.
fn reap_until(agent: Pid) -> std::io::Result<u8> {
    loop {
        if let Some((id, status)) = rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty()))?
            && id == agent
        {
            return Ok(
                status.exit_status().or(status.terminating_signal().map(|it| 128 + it)).unwrap_or(1) as u8
            );
        }
    }
}

/// Whether the agent catches, blocks or waits for `signal`. A container's PID 1 gets no other signals, and
/// the agent may rely on that to keep running through its grace period.
fn handles_signal(agent: Pid, signal: Signal) -> bool {
    let read = |file| fs::read(format!("/proc/{}/{file}", agent.as_raw_pid()));
    let Ok(status) = read("status") else { return true };
    let status = String::from_utf8_lossy(&status);
    let masks =
        status.lines().filter_map(|line| line.strip_prefix("SigCgt:").or(line.strip_prefix("SigBlk:")));
    masks
        .filter_map(|mask| u128::from_str_radix(mask.trim(), 16).ok())
        .any(|mask| mask >> (signal.as_raw() - 1) & 1 == 1)
        || read("wchan").is_ok_and(|place| String::from_utf8_lossy(&place).contains("sigtimedwait"))
}

async fn serve_pauses(listener: UnixListener) {
    let agent = Processes { supervisor: std::process::id(), ..Processes::default() };
    while let Ok((mut connection, _)) = listener.accept().await {
        let _paused = agent.pause();
        if connection.write_u8(0).await.is_ok() {
            let _ = tokio::time::timeout(LONGEST_PAUSE, connection.read_u8()).await;
        }
    }
}

/// Asks the supervisor to pause the agent until the result is dropped. The workspace's container calls this.
/// `None` if the agent has no supervisor.
pub async fn ask_for_pause() -> Option<Paused> {
    let ask = async {
        let mut supervisor = UnixStream::connect(PAUSE_SOCKET).await?;
        supervisor.read_u8().await?;
        supervisor.into_std()
    };
    Some(Box::new(tokio::time::timeout(ANSWER_WITHIN, ask).await.ok()?.ok()?))
}
