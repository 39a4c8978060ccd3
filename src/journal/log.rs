//! The end of what each attempt's agent has printed. It is kept in blobs that no slot refers to, and its
//! layout is part of the stored format: a byte that is 1 if the start is missing, and then the log.

use std::collections::VecDeque;

use super::{Attempt, Journal, Result};
use crate::util::ambient::Id;

/// How much of the end of an attempt's log is kept.
pub const LONGEST_LOG: usize = 1 << 20;
/// How many bytes of one copy of a log must be found in another, to know where they overlap.
const OVERLAP: usize = 256;
const GAP: &[u8] = b"\n[agentrun: the node rotated the log here, and lines may be missing]\n";

/// The last [`LONGEST_LOG`] bytes of a log.
#[derive(Clone, Debug, Default)]
pub struct LogTail {
    bytes: VecDeque<u8>,
    /// Whether earlier bytes have been dropped.
    pub is_cut: bool,
}

/// When a copy of a log was taken. Each has a blob of its own, since the two may have different writers.
#[derive(Clone, Copy)]
pub enum LogCopy {
    /// While the agent ran. It is replaced again and again, and is all that a lost node leaves.
    Running,
    /// When the attempt ended.
    Final,
}

impl LogTail {
    pub fn push(&mut self, bytes: &[u8]) {
        let excess = (self.bytes.len() + bytes.len()).saturating_sub(LONGEST_LOG);
        let dropped = self.bytes.drain(..excess.min(self.bytes.len())).len();
        self.bytes.extend(&bytes[excess - dropped..]);
        self.is_cut |= excess > 0;
    }

    pub fn of(bytes: &[u8]) -> Self {
        let mut tail = Self::default();
        tail.push(bytes);
        tail
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.bytes.clone().into()
    }

    /// Joins the two copies of one log. A node gives only the newest file of a log that it has rotated, so
    /// the final copy may begin later than the running one.
    fn joined(running: Self, last: Self) -> Self {
        let (earlier, later) = (running.to_vec(), last.to_vec());
        if last.is_cut || later.starts_with(&earlier) {
            return last;
        } else if earlier.starts_with(&later) {
            return running;
        }
        let mut starts = memchr::memmem::find_iter(&earlier, &later[..later.len().min(OVERLAP)]);
        let overlap =
            starts.find(|at| later.starts_with(&earlier[*at..]) || earlier[*at..].starts_with(&later));
        let mut whole = running;
        match overlap {
            Some(at) => whole.push(later.get(earlier.len() - at..).unwrap_or_default()),
            None => whole.push(&[GAP, &later].concat()),
        }
        whole
    }
}

fn blob_id(attempt: Attempt, copy: LogCopy) -> Id {
    let name: &[u8] = match copy {
        LogCopy::Running => b"running log",
        LogCopy::Final => b"final log",
    };
    Id::digest(&[name, &attempt.0.to_be_bytes()])
}

impl Journal {
    pub async fn write_log(&self, journal: Id, attempt: Attempt, copy: LogCopy, log: &LogTail) -> Result<()> {
        let content = [vec![log.is_cut.into()], log.to_vec()].concat();
        self.write_blob(journal, blob_id(attempt, copy), content.into()).await
    }

    /// Deletes the running copy of a log, which may have been written after its journal was purged.
    pub async fn delete_running_log(&self, journal: Id, attempt: Attempt) -> Result<()> {
        Ok(self.store.delete(&self.keys.blob(journal, blob_id(attempt, LogCopy::Running))).await?)
    }

    /// What is kept of an attempt's log. It is empty if nothing is.
    pub async fn read_log(&self, journal: Id, attempt: Attempt) -> Result<LogTail> {
        let read = async |copy| -> Result<LogTail> {
            let id = blob_id(attempt, copy);
            let content = self.read_object(self.keys.blob(journal, id), Some((journal, id))).await?;
            let Some((is_cut, bytes)) = content.as_ref().and_then(|it| it.split_first()) else {
                return Ok(LogTail::default());
            };
            Ok(LogTail { is_cut: *is_cut == 1, ..LogTail::of(bytes) })
        };
        let (running, last) = tokio::try_join!(read(LogCopy::Running), read(LogCopy::Final))?;
        Ok(LogTail::joined(running, last))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(running: &str, last: &str) -> String {
        let log = LogTail::joined(LogTail::of(running.as_bytes()), LogTail::of(last.as_bytes()));
        String::from_utf8(log.to_vec()).unwrap()
    }

    #[test]
    fn a_tail_keeps_the_last_mebibyte() {
        let mut tail = LogTail::of(&vec![b'a'; LONGEST_LOG]);
        assert!(!tail.is_cut);
        tail.push(b"end");
        assert!(tail.is_cut && tail.to_vec().len() == LONGEST_LOG && tail.to_vec().ends_with(b"aend"));
        tail.push(&[vec![b'b'; 2 * LONGEST_LOG], b"c".to_vec()].concat());
        assert_eq!(tail.to_vec(), [vec![b'b'; LONGEST_LOG - 1], b"c".to_vec()].concat());
    }

    #[test]
    fn two_copies_make_one_log() {
        assert_eq!(joined("one\n", "one\ntwo\n"), "one\ntwo\n");
        assert_eq!(joined("one\ntwo\n", "one\n"), "one\ntwo\n");
        assert_eq!(joined("one\n", ""), "one\n");
        let lines = |range: std::ops::Range<u32>| range.map(|line| format!("{line}\n")).collect::<String>();
        assert_eq!(joined(&lines(0..900), &lines(500..1000)), lines(0..1000));
        assert!(joined(&lines(0..400), &lines(500..1000)).contains("399\n\n[agentrun: the node rotated"));
    }
}
