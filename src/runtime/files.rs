//! The runtime's side of the workspace. The runtime moves bytes between the journal and the link to the
//! workspace's process, and never touches the agent's files.

use std::{io, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::{
    net::UnixStream,
    sync::{Mutex, MutexGuard, Semaphore, watch},
};

use crate::{
    journal::{Annotation, Entry, Halt, History, Record, ValueId, Writer},
    protocol::CallError,
    util::{ambient::Id, text},
    workspace::link::{self, Frame, Link},
};

/// How long a call waits for the workspace's process to connect, or to send its next frame.
const LINK_TIMEOUT: Duration = Duration::from_secs(300);
/// The most bytes of one save's bundles that go in the slot. Further bundles go in blobs, however small.
const MAX_INLINE: usize = 2 << 20;
/// A bundle of this size goes in a blob. That costs a request, but a blob can be pruned, and is read only if a
/// file still needs it.
const SMALLEST_APART: usize = 16 << 10;
/// How many bundles a restore reads at once. Small ones wait for the store's latency. Large ones wait for its
/// bandwidth, and each is in memory about three times.
const SMALL_AT_ONCE: usize = 48;
const LARGE_AT_ONCE: usize = 3;
const LARGEST_SMALL: usize = 768 << 10;

struct Attached {
    link: Link,
    /// How many saves the workspace's process knows of.
    saves: usize,
}

/// The runtime's connection to the workspace's process, which may restart and connect again.
#[derive(Default)]
pub struct Files {
    attached: Mutex<Option<Attached>>,
    /// Counts the connections that have become ready.
    connections: watch::Sender<u64>,
}

/// A save of the workspace that is uploaded but not yet committed. No other save begins until it is closed.
pub struct Save<'a> {
    pub entries: Vec<Entry>,
    /// The save is valid only if the journal has exactly this many earlier saves.
    pub after: usize,
    attached: MutexGuard<'a, Option<Attached>>,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error(transparent)]
    Link(#[from] io::Error),
    #[error(transparent)]
    Call(#[from] CallError),
}

impl From<Halt> for WorkspaceError {
    fn from(halt: Halt) -> Self {
        Self::Call(halt.into())
    }
}

async fn receive(link: &mut Link) -> io::Result<(Frame, Vec<u8>)> {
    tokio::time::timeout(LINK_TIMEOUT, link.receive()).await?
}

impl Files {
    /// Sends a newly connected workspace process the saved changes, and serves the bundles for its restore.
    pub async fn attach(&self, stream: UnixStream, writer: &Writer) -> Result<(), WorkspaceError> {
        let mut attached = self.attached.lock().await;
        *attached = None;
        let (mut link, _reading) = (Link(stream), writer.defer_pruning());
        writer.flush().await?;
        let (mut count, saves): (_, Vec<_>) = writer.look(|history| {
            (history.files.len(), history.saves_to_apply().iter().map(|files| files.changes).collect())
        });
        writer.prefetch(&saves).await?;
        for changes in &saves {
            link.send(Frame::Changes, &writer.read(*changes).await?).await?;
        }
        link.send(Frame::Ready, &[writer.look(History::has_files_to_restore).into()]).await?;
        let wants_baseline = loop {
            match receive(&mut link).await? {
                (Frame::Ready, baseline) => break baseline == [1],
                (Frame::Fetch, ids) => send_bundles(&mut link, &ids, writer).await?,
                (other, _) => return Err(link::unexpected(other).into()),
            }
        };

        if wants_baseline {
            let mut entries = collect(&mut link, writer).await?;
            let changed = !entries.is_empty();
            entries.push(Record::Baseline.into());
            writer.commit("baseline".into(), move |_| (entries.clone(), ())).await?;
            if changed {
                count += 1;
                link.send(Frame::Kept, &[]).await?;
            }
        }
        *attached = Some(Attached { link, saves: count });
        self.connections.send_modify(|count| *count += 1);
        Ok(())
    }

    /// Returns once the workspace's process has restored the files.
    pub async fn restored(&self) {
        let _ = self.connections.subscribe().wait_for(|count| *count > 0).await;
    }

    /// The saved paths that have since been deleted or changed. Empty if the comparison cannot be made.
    pub async fn compare(&self) -> Vec<String> {
        let mut attached = self.attached.lock().await;
        let Some(Attached { link, .. }) = &mut *attached else { return Vec::new() };
        let answer = async {
            link.send(Frame::Compare, &[]).await?;
            Ok::<_, io::Error>(serde_json::from_slice(&receive(link).await?.1)?)
        };
        answer.await.unwrap_or_else(|_| {
            *attached = None;
            Vec::new()
        })
    }

    /// Whether the content that a save would upload holds one text of each group. Nothing is saved.
    pub async fn changes_mention(&self, groups: &[Vec<String>]) -> bool {
        let mut attached = self.attached.lock().await;
        let Some(Attached { link, .. }) = &mut *attached else { return false };
        let mut missing: Vec<_> = groups.iter().collect();
        let scan = async {
            link.send(Frame::Save, &[]).await?;
            loop {
                match receive(link).await? {
                    (Frame::Bundle, bytes) => missing.retain(|group| {
                        group.iter().all(|text| memchr::memmem::find(&bytes, text.as_bytes()).is_none())
                    }),
                    (Frame::Released, _) => {}
                    (Frame::Changes | Frame::Whole, _) => return link.send(Frame::Failed, &[]).await,
                    _ => return Ok(()),
                }
            }
        };
        if scan.await.is_err() {
            *attached = None;
        }
        missing.is_empty()
    }

    /// Scans the workspace and uploads what has changed. If the workspace's process restarts, this waits for
    /// it.
    pub async fn save(&self, writer: &Writer) -> Result<Save<'_>, CallError> {
        let mut connections = self.connections.subscribe();
        loop {
            let mut attached = self.attached.lock().await;
            connections.mark_unchanged();
            if let Some(Attached { link, saves }) = &mut *attached {
                match collect(link, writer).await {
                    Ok(entries) => return Ok(Save { entries, after: *saves, attached }),
                    Err(WorkspaceError::Call(error)) => return Err(error),
                    Err(WorkspaceError::Link(error)) => {
                        tracing::warn!(%error, "lost the workspace's process")
                    }
                }
            }
            *attached = None;
            drop(attached);
            let absent = |_| Halt::Broken("the container agentrun-files is not running".into());
            let _ = tokio::time::timeout(LINK_TIMEOUT, connections.changed()).await.map_err(absent)?;
        }
    }
}

/// Answers a `Fetch` of the bundles with these ids.
async fn send_bundles(link: &mut Link, ids: &[u8], writer: &Writer) -> Result<(), WorkspaceError> {
    let bundles: Option<Vec<_>> = writer
        .look(|history| ids.as_chunks().0.iter().map(|id| history.bundles.get(&Id(*id)).copied()).collect());
    let bundles = bundles.ok_or_else(|| link::unexpected(Frame::Fetch))?;
    writer.prefetch(&bundles).await?;
    let is_small = move |bundle: &ValueId| writer.look(|history| history.len_of(*bundle)) <= LARGEST_SMALL;
    let large = &Semaphore::new(LARGE_AT_ONCE);
    // The permit is held until the bundle has been sent. Reads ask for theirs in order, so the first always has one.
    let read = |bundle: ValueId| async move {
        let permit = if is_small(&bundle) { None } else { large.acquire().await.ok() };
        writer.read(bundle).await.map(|bytes| (bytes, permit))
    };
    let mut reads = stream::iter(bundles).map(read).buffered(SMALL_AT_ONCE);
    while let Some((bundle, _permit)) = reads.try_next().await? {
        link.send(Frame::Bundle, &bundle).await?;
    }
    Ok(())
}

/// Asks the workspace's process for a save, and stages what it sends. Empty if no file has changed.
async fn collect(link: &mut Link, writer: &Writer) -> Result<Vec<Entry>, WorkspaceError> {
    link.send(Frame::Save, &[]).await?;
    let (mut entries, mut released, mut inline) = (Vec::new(), Vec::new(), 0);
    loop {
        let (frame, bytes) = receive(link).await?;
        let bytes = Bytes::from(bytes);
        match (frame, bytes.first_chunk().copied().map(Id)) {
            (Frame::Bundle, Some(id)) => {
                let data = bytes.slice(16..);
                let staged = if inline < MAX_INLINE && data.len() < SMALLEST_APART {
                    writer.stage(data, None).await?
                } else {
                    writer.stage_apart(data).await?
                };
                inline += staged.size();
                entries.push(staged.entry(|data| Record::Bundle { id, data, final_files: false }));
            }
            (Frame::Released, _) => released = serde_json::from_slice(&bytes).map_err(io::Error::from)?,
            (Frame::Changes, _) => {
                entries.push(
                    writer.stage(bytes, None).await?.entry(|changes| Record::Files { changes, released }),
                );
                return Ok(entries);
            }
            (Frame::Whole, _) => {
                entries.push(
                    writer.stage_apart(bytes).await?.entry(|changes| Record::Files { changes, released }),
                );
                entries.push(Annotation { whole: true, ..Annotation::default() }.into());
                return Ok(entries);
            }
            (Frame::Ready, _) => return Ok(Vec::new()),
            (Frame::Failed, _) => {
                let why = text::head(&String::from_utf8_lossy(&bytes), 1000);
                let message = format!(
                    "the workspace cannot be saved, so nothing was recorded: {why}. Mend it, or add it to spec.workspace.exclude"
                );
                return Err(CallError::BadRequest(message).into());
            }
            (other, _) => return Err(link::unexpected(other).into()),
        }
    }
}

impl Save<'_> {
    /// Tells the workspace's process whether the save was committed.
    pub async fn close(mut self, kept: bool) {
        let Some(attached) = self.attached.as_mut().filter(|_| !self.entries.is_empty()) else { return };
        attached.saves += usize::from(kept);
        if attached.link.send(if kept { Frame::Kept } else { Frame::Failed }, &[]).await.is_err() {
            *self.attached = None;
        }
    }

    /// Drops the link, so that the workspace's process reconnects and is sent the journal's saves again.
    pub fn force_reconnect(mut self) {
        *self.attached = None;
    }
}
