//! Collects a command's output until the command exits, whatever it leaves running.

use std::{
    io::{self, PipeReader, Read, Write},
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Child, Command, ExitCode, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{ioctl_fionread, retry_on_intr},
};

use crate::runtime::{LARGEST_BODY, LARGEST_ERROR};

/// How long a filter that the command has not waited for, as in `> >(tee log)`, gets to finish.
const OUTPUT_GRACE: Duration = Duration::from_millis(200);

/// One output pipe of a running command, and what has been read from it.
struct Capture {
    pipe: PipeReader,
    /// The output so far, or `None` once it is over the limit. The pipe is still read after that, since a
    /// broken pipe could leave an effect half done.
    output: Option<Vec<u8>>,
    buffer: Vec<u8>,
    /// Whether the pipe is the command's standard error, which is also forwarded as it is read.
    is_stderr: bool,
    is_closed: bool,
}

/// The exit status and the outputs of a command. An output is `None` if it is over its limit.
pub struct Exited {
    pub status: ExitStatus,
    pub stdout: Option<Vec<u8>>,
    pub stderr: Option<Vec<u8>>,
}

impl Capture {
    fn new(pipe: Option<impl Into<OwnedFd>>, is_stderr: bool) -> io::Result<Self> {
        let pipe = pipe.ok_or_else(|| io::Error::other("the command's output is no pipe"))?.into().into();
        Ok(Self { pipe, output: Some(Vec::new()), buffer: vec![0; 64 << 10], is_stderr, is_closed: false })
    }

    /// Reads once, and returns how many bytes that gave.
    fn read(&mut self, at_most: usize) -> io::Result<usize> {
        let room = at_most.min(self.buffer.len());
        let len = self.pipe.read(&mut self.buffer[..room])?;
        self.is_closed = len == 0;
        if self.is_stderr {
            let _ = io::stderr().write_all(&self.buffer[..len]);
        }
        let limit = if self.is_stderr { LARGEST_ERROR } else { LARGEST_BODY };
        self.output.take_if(|output| output.len() + len > limit);
        self.output.iter_mut().for_each(|output| output.extend_from_slice(&self.buffer[..len]));
        Ok(len)
    }

    /// Reads what the pipe holds now, and no more, however fast it is being filled.
    fn read_buffered(&mut self) -> io::Result<()> {
        let mut left = ioctl_fionread(&self.pipe)? as usize;
        while left > 0
            && let len @ 1.. = self.read(left)?
        {
            left -= len;
        }
        Ok(())
    }

    /// Reads until every writer has closed the pipe, and returns whether they did so `within` the time. If
    /// not, the bytes written during the wait come from a background process, and are discarded.
    fn read_until_closed(&mut self, within: Duration) -> io::Result<bool> {
        self.read_buffered()?;
        let (deadline, at_exit) = (Instant::now() + within, self.output.as_ref().map_or(0, Vec::len));
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let timeout = Timespec::try_from(left).map_err(io::Error::other)?;
            let ready =
                retry_on_intr(|| poll(&mut [PollFd::new(&self.pipe, PollFlags::IN)], Some(&timeout)))?;
            if ready > 0 && self.read(usize::MAX)? == 0 {
                return Ok(true);
            } else if left.is_zero() {
                self.output.iter_mut().for_each(|output| output.truncate(at_exit));
                return Ok(false);
            }
        }
    }
}

/// Waits for `child` to exit while reading its standard output and error, which must both be pipes.
pub fn until_exit(mut child: Child) -> io::Result<Exited> {
    let mut captures = [Capture::new(child.stdout.take(), false)?, Capture::new(child.stderr.take(), true)?];
    let (exited, running) = io::pipe()?;
    let status = std::thread::spawn(move || {
        let _running = running;
        child.wait()
    });
    loop {
        let open: Vec<_> = captures.iter_mut().filter(|capture| !capture.is_closed).collect();
        let pipes = [&exited].into_iter().chain(open.iter().map(|capture| &capture.pipe));
        let mut events: Vec<_> = pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
        retry_on_intr(|| poll(&mut events, None))?;
        let ready: Vec<_> = events.iter().map(|event| !event.revents().is_empty()).collect();
        if ready[0] {
            break;
        }
        for (capture, _) in open.into_iter().zip(&ready[1..]).filter(|(_, ready)| **ready) {
            capture.read(usize::MAX)?;
        }
    }
    let status = status.join().map_err(|_| io::Error::other("cannot wait for the command"))??;
    let [mut stdout, mut stderr] = captures;
    let stdout_is_closed = stdout.read_until_closed(OUTPUT_GRACE)?;
    if !stderr.read_until_closed(Duration::ZERO)?
        && let Err(error) = leave_to_drain(stderr.pipe, io::stderr().into())
    {
        eprintln!("agentrun: a process that the command left running can no longer write errors: {error}");
    }
    if !stdout_is_closed {
        let consequence = match leave_to_drain(stdout.pipe, Stdio::null()) {
            Ok(()) => "what it writes there is dropped".into(),
            Err(error) => format!("it can no longer write there: {error}"),
        };
        eprintln!(
            "agentrun: a process that the command left running shares its standard output; {consequence}"
        );
    }
    Ok(Exited { status, stdout: stdout.output, stderr: stderr.output })
}

/// Hands `pipe` to an `agentrun drain` process, since a pipe with no reader would kill its writers and a full
/// one would block them. That process ends with the last writer. It has its own process group, as the writers
/// may have too.
fn leave_to_drain(pipe: PipeReader, to: Stdio) -> io::Result<()> {
    // After an upgrade, `current_exe` names a file that is gone.
    let program = std::env::current_exe().ok().filter(|path| path.exists());
    let mut drain = Command::new(program.unwrap_or_else(|| "/proc/self/exe".into()));
    drain.arg("drain").current_dir("/").process_group(0);
    drain.stdin(pipe).stdout(to).stderr(Stdio::null()).spawn().map(drop)
}

/// `agentrun drain`.
pub fn drain() -> anyhow::Result<ExitCode> {
    io::copy(&mut io::stdin(), &mut io::stdout())?;
    Ok(ExitCode::SUCCESS)
}
