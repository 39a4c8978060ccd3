//! Finds an agent's processes in Linux's /proc, to stop them for a moment or to kill them.

use std::{
    collections::HashSet,
    fs,
    io::Write,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

/// A shell script that sends SIGCONT to the PIDs on its stdin, in case this process dies while they are
/// stopped.
const WATCHDOG: &str =
    r#"trap '' HUP INT TERM; while read -r id; do all="$id $all"; done; kill -s CONT $all"#;
/// How often /proc is scanned at most. One scan is not enough, as a process may fork just before it is
/// stopped.
const MAX_SWEEPS: usize = 8;

/// A guard that resumes the agent when it is dropped.
pub type Paused = Box<dyn Send>;

/// The criteria that identify an agent's processes. Descendants of a matching process match too.
#[derive(Clone, Default)]
pub struct Processes {
    /// The process that the agent runs under, which is not stopped.
    pub supervisor: u32,
    pub groups: Vec<u32>,
    /// A `NAME=VALUE` in the environment, which finds a daemon that has left its parent and its group.
    pub variable: Option<String>,
}

struct Process {
    id: u32,
    parent: u32,
    group: u32,
    started: u64,
    /// Whether the process is already stopped. Whoever stopped it would not expect a pause to resume it.
    is_stopped: bool,
}

/// The processes that a pause has stopped, which are resumed on drop.
struct Stopped {
    ids: Vec<u32>,
    watchdog: Option<Child>,
}

impl Process {
    fn read(id: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
        // The fields after the program's name, which may hold anything.
        let fields: Vec<_> =
            str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split(' ').collect();
        Some(Self {
            id,
            is_stopped: matches!(*fields.get(1)?, "T" | "t"),
            parent: fields.get(2)?.parse().ok()?,
            group: fields.get(3)?.parse().ok()?,
            started: fields.get(20)?.parse().ok()?,
        })
    }

    fn has_variable(&self, variable: &str) -> bool {
        let all = fs::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        all.split(|byte| *byte == 0).any(|entry| entry == variable.as_bytes())
    }
}

impl Processes {
    /// The agent's processes, oldest first. That order stops a shell before its job and resumes it after the
    /// job, so that the shell does not see the job as suspended.
    fn find(&self) -> Vec<Process> {
        let names = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut all: Vec<_> =
            names.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?)).collect();
        all.retain(|process| ![self.supervisor, std::process::id()].contains(&process.id));
        all.sort_by_key(|process| (process.started, process.id));
        let mut family = HashSet::from([self.supervisor]);
        all.retain(|process| {
            let belongs = family.contains(&process.parent)
                || self.groups.contains(&process.group)
                || self.variable.as_ref().is_some_and(|variable| process.has_variable(variable));
            belongs && family.insert(process.id)
        });
        all
    }

    pub fn kill(&self) {
        let mut killed = HashSet::new();
        for _ in 0..MAX_SWEEPS {
            let new: Vec<_> = self.find().into_iter().filter(|process| killed.insert(process.id)).collect();
            if new.is_empty() {
                break;
            }
            new.iter().for_each(|process| signal(process.id, Signal::KILL));
        }
    }

    /// Stops the processes, for a caller whose death would kill them too, such as a container's PID 1.
    #[cfg(feature = "cluster")]
    pub fn pause(&self) -> Paused {
        Box::new(self.stop(None))
    }

    /// Stops the processes, with a watchdog that resumes them if the caller dies.
    pub fn pause_guarded(&self) -> Option<Paused> {
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG]).env_clear().process_group(0);
        let watchdog =
            watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
        Some(Box::new(self.stop(Some(watchdog))))
    }

    fn stop(&self, watchdog: Option<Child>) -> Stopped {
        let mut stopped = Stopped { ids: Vec::new(), watchdog };
        for _ in 0..MAX_SWEEPS {
            let mut new = self.find();
            new.retain(|process| !process.is_stopped && !stopped.ids.contains(&process.id));
            if new.is_empty() {
                break;
            }
            for Process { id, .. } in new {
                let pipe = stopped.watchdog.as_mut().and_then(|watchdog| watchdog.stdin.as_mut());
                if pipe.is_none_or(|pipe| pipe.write_all(format!("{id}\n").as_bytes()).is_ok()) {
                    stopped.ids.push(id);
                    signal(id, Signal::STOP);
                }
            }
        }
        stopped
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        self.ids.iter().rev().for_each(|id| signal(*id, Signal::CONT));
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.kill().and_then(|()| watchdog.wait());
        }
    }
}

/// Sends a signal, and ignores a process that has exited or that belongs to another user.
fn signal(id: u32, signal: Signal) {
    if let Some(id) = Pid::from_raw(id as i32) {
        let _ = kill_process(id, signal);
    }
}
