//! Frames between the runtime and the workspace's process: a kind, a length and that many bytes.
//!
//! On connecting, the runtime sends the `Changes` that make up the workspace and then `Ready`, with whether to
//! restore them. The other side sends `Fetch` for the `Bundle`s that it needs, and then `Ready`, with whether
//! to save a baseline. From there the runtime sends `Save`, and gets any number of `Bundle`s followed
//! by `Failed`, by `Ready` if nothing has changed, or by `Released` and `Changes` or `Whole`, which it answers
//! with `Kept` or `Failed`. It may also send `Compare`, and gets `Ready` with a list of paths.

use std::io::{self, Read, Write};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// The largest frame, which holds the changes of about a million files.
pub(super) const LARGEST: usize = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Frame {
    Changes,
    Ready,
    /// The ids of bundles, which are answered in order.
    Fetch,
    /// A bundle's id and its bytes; in answer to `Fetch`, its bytes alone.
    Bundle,
    Save,
    Released,
    Kept,
    Failed,
    Compare,
    /// `Changes` that list every file.
    Whole,
}

pub(super) fn too_large() -> String {
    format!("the list of changed files is over the limit of {} MiB", LARGEST >> 20)
}

fn encode(frame: Frame, parts: &[&[u8]]) -> io::Result<[u8; 5]> {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    if length > LARGEST {
        return Err(io::Error::other(too_large()));
    }
    let [a, b, c, d] = (length as u32).to_be_bytes();
    Ok([frame as u8, a, b, c, d])
}

fn decode([kind, length @ ..]: [u8; 5]) -> io::Result<(Frame, Vec<u8>)> {
    let length = u32::from_be_bytes(length) as usize;
    let frame = Frame::from_repr(kind).filter(|_| length <= LARGEST);
    Ok((frame.ok_or_else(|| io::Error::other("the workspace's link carried a bad frame"))?, vec![0; length]))
}

pub fn unexpected(frame: Frame) -> io::Error {
    io::Error::other(format!("the workspace's link carried {frame:?} out of turn"))
}

pub fn send(link: &mut impl Write, frame: Frame, parts: &[&[u8]]) -> io::Result<()> {
    link.write_all(&encode(frame, parts)?)?;
    parts.iter().try_for_each(|part| link.write_all(part))
}

pub fn receive(link: &mut impl Read) -> io::Result<(Frame, Vec<u8>)> {
    let mut start = [0; 5];
    link.read_exact(&mut start)?;
    let (frame, mut bytes) = decode(start)?;
    link.read_exact(&mut bytes).map(|()| (frame, bytes))
}

pub fn expect(link: &mut impl Read, wanted: Frame) -> io::Result<Vec<u8>> {
    let (frame, bytes) = receive(link)?;
    if frame == wanted { Ok(bytes) } else { Err(unexpected(frame)) }
}

/// The runtime's end of the link.
pub struct Link(pub tokio::net::UnixStream);

impl Link {
    pub async fn send(&mut self, frame: Frame, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(&encode(frame, &[bytes])?).await?;
        self.0.write_all(bytes).await
    }

    pub async fn receive(&mut self) -> io::Result<(Frame, Vec<u8>)> {
        let mut start = [0; 5];
        self.0.read_exact(&mut start).await?;
        let (frame, mut bytes) = decode(start)?;
        self.0.read_exact(&mut bytes).await.map(|_| (frame, bytes))
    }
}
