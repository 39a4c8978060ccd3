//! Decides when a file's metadata proves that its content has not changed.
//!
//! Two kinds of write leave ctime unchanged. One comes within the same tick of the file system's clock as the
//! previous write. The other goes through a memory map to a page that is already dirty. Once the page has
//! been written back, the next write to it sets ctime again. So a stamp is trusted if the file was written
//! back after the stamp was taken, and read after that. An in-memory file system writes nothing back, so its
//! stamps are not trusted.

use std::{
    fs::{File, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

const CLOCK_TICK: Duration = Duration::from_millis(20);
/// The fixed cost of rereading a file, as the number of bytes that take as long to read.
const COST_OF_A_FILE: u64 = 64 << 10;
/// Up to this cost in one save, rereading files is quicker than syncing them to disk.
const MAX_READ_AGAIN: u64 = 32 << 20;
/// The magic numbers of tmpfs, ramfs and hugetlbfs.
const IN_MEMORY: [u32; 3] = [0x0102_1994, 0x8584_58f6, 0x9584_58f6];

/// The metadata that shows a change to a file. It includes ctime, which unlike mtime cannot be set back.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Stamp {
    pub inode: u64,
    /// The device and the inode, if the file has hard links.
    pub shared_inode: Option<(u64, u64)>,
    pub len: u64,
    /// The permissions and the file type, as in `st_mode`.
    pub mode: u32,
    pub modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            shared_inode: (metadata.is_file() && metadata.nlink() > 1)
                .then(|| (metadata.dev(), metadata.ino())),
            len: metadata.len(),
            mode: metadata.mode(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Whether a change after `time` would have got another stamp.
    pub fn has_settled_by(&self, time: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        // A file system that keeps no fractions may tick only every two seconds.
        let tick = if nanoseconds == 0 { Duration::from_secs(2) } else { CLOCK_TICK };
        let changed = Duration::new(seconds.try_into().unwrap_or_default(), nanoseconds as u32);
        time.duration_since(UNIX_EPOCH).is_ok_and(|time| time > changed + tick)
    }
}

/// Tracks which files have been written back to disk, so that their stamps can be trusted.
pub struct Writeback {
    in_memory: bool,
    /// A file last changed before this time has no dirty page, so a write through a memory map would set its
    /// ctime.
    clean_since: SystemTime,
    /// The cost of the files that the current save has left to be reread.
    read_again: u64,
    /// Whether the current save has tried to sync the file system.
    has_synced: bool,
}

impl Writeback {
    pub fn new(root: &Path, clean_since: SystemTime) -> Self {
        let in_memory =
            rustix::fs::statfs(root).is_ok_and(|system| IN_MEMORY.contains(&(system.f_type as u32)));
        Self { in_memory, clean_since, read_again: 0, has_synced: false }
    }

    pub fn begin_save(&mut self) {
        (self.read_again, self.has_synced) = (0, false);
    }

    /// Whether content that is read from `file` after this call stays valid for as long as the file has
    /// `stamp`. If `may_wait` is set, this syncs files to disk where that saves enough rereading.
    pub fn can_trust(&mut self, file: &File, stamp: &Stamp, may_wait: bool) -> bool {
        if stamp.len == 0 {
            return stamp.has_settled_by(SystemTime::now());
        } else if self.in_memory {
            return false;
        } else if stamp.has_settled_by(self.clean_since) {
            return true;
        } else if !may_wait {
            return false;
        } else if stamp.len >= MAX_READ_AGAIN / 2 {
            let now = after_a_tick(stamp);
            return file.sync_data().is_ok() && stamp.has_settled_by(now);
        }
        self.read_again += COST_OF_A_FILE + stamp.len;
        if self.read_again > MAX_READ_AGAIN && !std::mem::replace(&mut self.has_synced, true) {
            let now = after_a_tick(stamp);
            if sync_file_system(file) {
                self.clean_since = now;
            }
        }
        stamp.has_settled_by(self.clean_since)
    }
}

fn after_a_tick(stamp: &Stamp) -> SystemTime {
    if !stamp.has_settled_by(SystemTime::now()) {
        std::thread::sleep(CLOCK_TICK);
    }
    SystemTime::now()
}

#[cfg(target_os = "linux")]
fn sync_file_system(file: &File) -> bool {
    rustix::fs::syncfs(file).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn sync_file_system(_: &File) -> bool {
    false
}
