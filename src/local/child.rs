//! The agent's processes, which never outlive this one.

use std::{
    fs::File,
    io::{Write, stderr, stdout},
    os::unix::process::ExitStatusExt,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use parking_lot::Mutex;
use rustix::{
    io::ioctl_fionread,
    process::{Pid, Signal, kill_process_group},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use crate::{
    journal::{Cause, EndReason, LogTail},
    workspace::pause::Processes,
};

/// The shell script of the watchdog, which leads the agent's process group. Its standard input closes when
/// this process ends, even by `kill -9`. It then kills the group, and every process that has the variable
/// `$0` in its environment. It also reads the agent's process id, since an agent such as `timeout` leaves the
/// group to lead one of its own.
///
/// The watchdog prints one line when its traps are set. It prints another if the agent has used the terminal,
/// which would stop the group for ever.
const WATCHDOG_SCRIPT: &str = r#"
    end() {
        kill -s KILL $(grep -lsxzF -- "$0" /proc/[0-9]*/environ | cut -d/ -f3)
        [ -z "$agent" ] || kill -s KILL -- "-$agent"
        kill -s KILL 0
    } 2>/dev/null
    trap '' HUP INT TERM PIPE; trap 'echo; end' TTIN TTOU; echo
    read -r agent && read -r _; end
"#;
const USED_TERMINAL: &str = "the agent tried to use the terminal, as for a password, and was killed. An agent \
                             has none: give it secrets in its environment, and ask people with a wait";
/// How long to wait for more output from a process that has left the group and kept the pipe.
const OUTPUT_GRACE: Duration = Duration::from_millis(200);

/// The end of what the agent has printed.
#[derive(Default)]
pub struct Output {
    pub tail: LogTail,
    /// Whether `tail` has grown since it was last stored.
    pub has_grown: bool,
    /// Whether standard output is in the middle of a line.
    pub mid_line: bool,
    /// Whether to keep only the tail, and pass nothing on.
    pub hidden: bool,
}

/// The agent's process group, with the watchdog that leads it. Dropping this kills the group.
pub struct Group {
    /// The watchdog is not reaped while the group may be signalled, so that its id cannot be reused.
    watchdog: Child,
    agent: Child,
    /// The agent's process id, which is also the id of its own process group, if it has made one.
    agent_id: Option<u32>,
    /// The agent's `AGENTRUN_URL=...`, which no other process has.
    variable: String,
    copiers: JoinSet<()>,
    ended: CancellationToken,
}

impl Group {
    /// Starts the watchdog and the agent. The watchdog shares `lock`, so that no other process drives the run
    /// until the agent is gone.
    pub async fn spawn(
        mut command: Command,
        url: &str,
        lock: File,
        output: Arc<Mutex<Output>>,
    ) -> anyhow::Result<Self> {
        let variable = format!("AGENTRUN_URL={url}");
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG_SCRIPT, &variable]).env_clear().process_group(0);
        watchdog.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(lock);
        let mut watchdog = watchdog.spawn().context("cannot start /bin/sh")?;
        watchdog
            .stdout
            .as_mut()
            .context("/bin/sh has no output")?
            .read_u8()
            .await
            .context("/bin/sh has ended")?;

        command.process_group(watchdog.id().context("/bin/sh has ended")? as i32);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = command.as_std().get_program().to_owned();
        let mut agent = command.spawn().with_context(|| format!("cannot run {program:?}"))?;
        let agent_id = agent.id();
        if let (Some(id), Some(pipe)) = (agent_id, watchdog.stdin.as_mut()) {
            // This fails only if the agent has already killed its group.
            let _ = pipe.write_all(format!("{id}\n").as_bytes()).await;
        }
        let (mut copiers, ended) = (JoinSet::new(), CancellationToken::new());
        if let (Some(out), Some(err)) = (agent.stdout.take(), agent.stderr.take()) {
            copiers.spawn(copy(out, true, output.clone(), ended.clone()));
            copiers.spawn(copy(err, false, output, ended.clone()));
        }
        Ok(Self { watchdog, agent, agent_id, variable, copiers, ended })
    }

    pub fn processes(&self) -> Option<Processes> {
        let watchdog = self.watchdog.id()?;
        let groups = self.agent_id.into_iter().chain([watchdog]).collect();
        Some(Processes { supervisor: watchdog, groups, variable: Some(self.variable.clone()) })
    }

    fn signal(&self, signal: Signal) {
        let Some(watchdog) = self.watchdog.id() else { return };
        for group in self.agent_id.into_iter().chain([watchdog]).filter_map(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(group, signal);
        }
    }

    fn kill(&self) {
        if let Some(processes) = self.processes() {
            processes.kill();
        }
        self.signal(Signal::KILL);
    }

    fn has_used_terminal(&self) -> bool {
        self.watchdog.stdout.as_ref().is_some_and(|pipe| ioctl_fionread(pipe).is_ok_and(|unread| unread > 0))
    }

    /// Returns when the agent has exited, and may be called again.
    pub async fn exit(&mut self) -> Cause {
        let status = self.agent.wait().await.ok();
        let (code, signal) = (status.and_then(|it| it.code()), status.and_then(|it| it.signal()));
        let exit_code = code.or(signal.map(|signal| 128 + signal));
        let cause = match (code, signal) {
            _ if self.has_used_terminal() => Cause::new(EndReason::Error, USED_TERMINAL),
            (Some(0), _) => Cause::new(EndReason::Completed, "the agent exited with exit code 0"),
            (Some(code), _) => {
                Cause::new(EndReason::Error, format!("the agent failed with exit code {code}"))
            }
            (_, signal) => Cause::new(
                EndReason::Error,
                format!("the agent was killed by signal {}", signal.unwrap_or(0)),
            ),
        };
        Cause { exit_code, ..cause }
    }

    /// Stops the agent as a kubelet would: SIGTERM, and SIGKILL after the grace period.
    pub async fn terminate(&mut self, grace: Duration) {
        self.signal(Signal::TERM);
        // A stopped process does not handle SIGTERM until it is continued.
        self.signal(Signal::CONT);
        if tokio::time::timeout(grace, self.exit()).await.is_err() {
            let _ = self.agent.start_kill();
        }
    }

    /// Kills what the agent has left running, as the end of a container does, and copies its last output.
    pub async fn close(mut self) {
        self.kill();
        self.ended.cancel();
        let _ = self.watchdog.wait().await;
        while self.copiers.join_next().await.is_some() {}
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Forwards one of the agent's output streams, and keeps its tail in `output`.
async fn copy(
    mut from: impl AsyncRead + Unpin,
    is_stdout: bool,
    output: Arc<Mutex<Output>>,
    ended: CancellationToken,
) {
    let mut buffer = vec![0; 64 << 10];
    // A pipe holds at most 1 MiB. Anything more after the agent's end comes from a surviving process, which
    // might write for ever.
    let mut left_at_end: usize = 1 << 20;
    while left_at_end > 0 {
        let given_up = async {
            ended.cancelled().await;
            tokio::time::sleep(OUTPUT_GRACE).await;
        };
        let bytes = tokio::select! {
            biased;
            read = from.read(&mut buffer) => &buffer[..read.unwrap_or(0)],
            () = given_up => &[][..],
        };
        let Some(last) = bytes.last() else { return };
        let hidden = {
            let mut output = output.lock();
            output.tail.push(bytes);
            output.has_grown = true;
            output.mid_line = if is_stdout { *last != b'\n' } else { output.mid_line };
            output.hidden
        };
        // If nobody reads our output any more, the run goes on all the same.
        let _ = tokio::task::block_in_place(|| match is_stdout {
            _ if hidden => Ok(()),
            true => stdout().write_all(bytes).and_then(|()| stdout().flush()),
            false => stderr().write_all(bytes),
        });
        if ended.is_cancelled() {
            left_at_end = left_at_end.saturating_sub(bytes.len());
        }
    }
}
