//! Collects a command's standard output until the command exits, whatever it leaves running.

use std::{
    io::{self, Read},
    os::unix::process::CommandExt,
    process::{Child, ChildStdout, Command, ExitCode, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{ioctl_fionread, retry_on_intr},
};

use crate::runtime::LARGEST_BODY;

/// How long a filter that the command has not waited for, as in `> >(tee log)`, gets to finish.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// The output so far, or `None` once it is over the limit. The command then goes on, as a broken
/// pipe could leave an effect half done.
struct Capture {
    pipe: ChildStdout,
    output: Option<Vec<u8>>,
    buffer: Vec<u8>,
}

impl Capture {
    /// Reads once, and returns how many bytes that gave.
    fn read(&mut self, at_most: usize) -> io::Result<usize> {
        let room = at_most.min(self.buffer.len());
        let len = self.pipe.read(&mut self.buffer[..room])?;
        self.output.take_if(|output| output.len() + len > LARGEST_BODY);
        self.output.iter_mut().for_each(|output| output.extend_from_slice(&self.buffer[..len]));
        Ok(len)
    }

    /// Reads what the pipe holds now, and no more, however fast it is being filled.
    fn read_waiting(&mut self) -> io::Result<()> {
        let mut left = ioctl_fionread(&self.pipe)? as usize;
        while left > 0
            && let len @ 1.. = self.read(left)?
        {
            left -= len;
        }
        Ok(())
    }

    /// Returns whether every writer has closed the pipe within `LAST_OUTPUT`.
    fn read_last(&mut self) -> io::Result<bool> {
        let deadline = Instant::now() + LAST_OUTPUT;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let left = Timespec::try_from(left).map_err(io::Error::other)?;
            let ready = retry_on_intr(|| poll(&mut [PollFd::new(&self.pipe, PollFlags::IN)], Some(&left)))?;
            if ready > 0 && self.read(usize::MAX)? == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The output is `None` if it is over the limit.
pub fn until_exit(mut child: Child) -> io::Result<(ExitStatus, Option<Vec<u8>>)> {
    let pipe = child.stdout.take().ok_or_else(|| io::Error::other("the command has no standard output"))?;
    let mut capture = Capture { pipe, output: Some(Vec::new()), buffer: vec![0; 64 << 10] };
    let (exited, running) = io::pipe()?;
    let status = std::thread::spawn(move || {
        let _running = running;
        child.wait()
    });
    loop {
        let mut events = [PollFd::new(&exited, PollFlags::IN), PollFd::new(&capture.pipe, PollFlags::IN)];
        retry_on_intr(|| poll(&mut events, None))?;
        if !events[0].revents().is_empty() || capture.read(usize::MAX)? == 0 {
            break;
        }
    }
    let status = status.join().map_err(|_| io::Error::other("cannot wait for the command"))??;
    capture.read_waiting()?;
    let at_exit = capture.output.as_ref().map_or(0, Vec::len);
    if !capture.read_last()? {
        capture.output.iter_mut().for_each(|output| output.truncate(at_exit));
        let fate = match leave_to_drain(capture.pipe) {
            Ok(()) => "what it writes there is dropped".into(),
            Err(error) => format!("it can no longer write there: {error}"),
        };
        eprintln!("agentrun: a process that the command left running shares its standard output; {fate}");
    }
    Ok((status, capture.output))
}

/// A pipe with no reader would kill its writers, and a full one block them. The reader ends with the
/// last of them. It has a process group of its own, as they may have too.
fn leave_to_drain(pipe: ChildStdout) -> io::Result<()> {
    // After an upgrade the first names a file that is gone.
    let program = std::env::current_exe().ok().filter(|path| path.exists());
    let mut drain = Command::new(program.unwrap_or_else(|| "/proc/self/exe".into()));
    drain.arg("drain").current_dir("/").process_group(0);
    drain.stdin(pipe).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

/// `agentrun drain`.
pub fn drain() -> anyhow::Result<ExitCode> {
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(ExitCode::SUCCESS)
}
