//! A step's standard input. A replay must consume as much input as the command did. Unread input would go to
//! the script's next command, or break its writer's pipe.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write, stdin},
    os::{fd::AsFd, unix::process::parent_id},
    process::{ChildStdin, Stdio},
    sync::{Arc, OnceLock},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::ioctl_fionread,
};
use serde::{Deserialize, Serialize};

use crate::util::ambient::Id;

/// How much of its standard input a command has read. Part of the stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Consumed {
    /// Whether the command read its whole input.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_input: bool,
    /// How many bytes the command read, if it read only a part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_bytes: Option<u64>,
    /// The length and the digest of the input, if it came through an [`Input::OwnPipe`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub piped: Option<(u64, Id)>,
}

/// Standard input just before a command starts.
pub enum Input {
    /// A pipe that only this step reads, as in `list | agentrun step ...`. This process copies it to the
    /// command.
    OwnPipe(Arc<OnceLock<(u64, Id)>>),
    /// Input shared with the calling script. It may reach its end while a command runs that never reads it,
    /// so it counts as consumed only if it had bytes at the start.
    Shared {
        had_bytes: bool,
        position: Option<ReadPosition>,
    },
    Absent,
}

/// How far standard input has been read.
#[derive(Clone, Copy)]
pub enum ReadPosition {
    Offset(u64),
    /// The number of bytes left in a pipe whose writer has closed it.
    Left(u64),
}

impl Input {
    pub fn inspect() -> Self {
        if is_own_pipe() {
            return Self::OwnPipe(Arc::default());
        }
        Self::Shared { had_bytes: bytes_available() > 0, position: ReadPosition::now() }
    }

    pub fn stdio(&self) -> Stdio {
        match self {
            Self::OwnPipe(_) => Stdio::piped(),
            Self::Shared { .. } => Stdio::inherit(),
            Self::Absent => Stdio::null(),
        }
    }

    /// Copies an [`Input::OwnPipe`] to the command on another thread, and hashes it on the way.
    pub fn pass_on(&self, to: Option<ChildStdin>) {
        let (Self::OwnPipe(whole), Some(to)) = (self, to) else { return };
        let (whole, mut to) = (whole.clone(), HashingWriter::new(to));
        // `to` is closed only after `whole` is set, so a command that reads to the end cannot exit first.
        std::thread::spawn(move || {
            if let Ok(len) = io::copy(&mut stdin(), &mut to) {
                let _ = whole.set((len, to.digest()));
            }
        });
    }

    /// How much of the input the command has read. Call this after the command has exited.
    pub fn consumed(&self) -> Consumed {
        match self {
            Self::OwnPipe(whole) => {
                Consumed { read_input: whole.get().is_some(), read_bytes: None, piped: whole.get().copied() }
            }
            Self::Shared { had_bytes: true, .. } if has_ended() => {
                Consumed { read_input: true, ..Consumed::default() }
            }
            Self::Shared { position, .. } => {
                let taken = match (*position, ReadPosition::now()) {
                    (Some(ReadPosition::Offset(before)), Some(ReadPosition::Offset(now))) => {
                        now.saturating_sub(before)
                    }
                    (Some(ReadPosition::Left(before)), Some(ReadPosition::Left(now))) => {
                        before.saturating_sub(now)
                    }
                    _ => 0,
                };
                Consumed { read_bytes: Some(taken).filter(|taken| *taken > 0), ..Consumed::default() }
            }
            Self::Absent => Consumed::default(),
        }
    }
}

impl ReadPosition {
    fn now() -> Option<Self> {
        let offset = unbuffered().and_then(|mut input| input.stream_position()).ok();
        offset
            .map(Self::Offset)
            .or_else(|| events().contains(PollFlags::HUP).then(|| Self::Left(bytes_available())))
    }
}

/// How a replay's input compares with the command's, as far as that is known.
#[derive(PartialEq)]
pub enum InputMatch {
    Same,
    Longer,
    Other,
}

impl Consumed {
    /// Consumes as much of standard input as the recorded command did, and compares the two inputs.
    pub fn repeat(&self) -> io::Result<InputMatch> {
        if let Some(len) = self.read_bytes {
            return io::copy(&mut unbuffered()?.take(len), &mut io::sink()).map(|_| InputMatch::Same);
        } else if !self.read_input {
            return Ok(InputMatch::Same);
        }
        let (len, digest) = self.piped.unzip();
        let mut start = HashingWriter::new(io::sink());
        io::copy(&mut stdin().take(len.unwrap_or(0)), &mut start)?;
        let rest = io::copy(&mut stdin(), &mut io::sink())?;
        Ok(match digest {
            Some(digest) if digest != start.digest() => InputMatch::Other,
            Some(_) if rest > 0 => InputMatch::Longer,
            _ => InputMatch::Same,
        })
    }
}

struct HashingWriter<W> {
    to: W,
    hasher: blake3::Hasher,
}

impl<W> HashingWriter<W> {
    fn new(to: W) -> Self {
        Self { to, hasher: blake3::Hasher::new() }
    }

    fn digest(&self) -> Id {
        Id::digest(&[self.hasher.finalize().as_bytes()])
    }
}

impl<W: Write> Write for HashingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.to.write(bytes)?;
        self.hasher.update(&bytes[..len]);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}

/// Whether standard input is a pipe that the parent process does not have open. False without Linux's /proc.
fn is_own_pipe() -> bool {
    let (Ok(own), Ok(parents)) =
        (fs::read_link("/proc/self/fd/0"), fs::read_dir(format!("/proc/{}/fd", parent_id())))
    else {
        return false;
    };
    own.to_string_lossy().starts_with("pipe:")
        && parents.flatten().filter_map(|open| fs::read_link(open.path()).ok()).all(|open| open != own)
}

/// Standard input without the buffer of `stdin()`, which reads ahead.
fn unbuffered() -> io::Result<File> {
    stdin().as_fd().try_clone_to_owned().map(File::from)
}

fn bytes_available() -> u64 {
    ioctl_fionread(stdin()).unwrap_or(0)
}

fn events() -> PollFlags {
    let input = stdin();
    let mut polled = [PollFd::new(&input, PollFlags::IN)];
    poll(&mut polled, Some(&Timespec::default())).map_or(PollFlags::empty(), |_| polled[0].revents())
}

fn has_ended() -> bool {
    !events().is_empty() && bytes_available() == 0
}
