//! Saves and restores an agent's files.
//!
//! This code runs in its own process, as the agent's user and in the agent's image. So it can read what the
//! agent can, files of mode 0600 included, and no symlink that the agent makes leads to the runtime's
//! credentials. It talks to the runtime over a [`link`].

mod bundler;
mod exclusions;
pub mod link;
pub(crate) mod manifest;
mod mirror;
mod path_error;
pub(crate) mod pause;
pub(crate) mod restore;
mod scan;
mod settings;
mod snapshot;
mod stamp;

use std::{io, os::unix::net::UnixStream, time::UNIX_EPOCH};

use bundler::Bundler;
use link::Frame;
use manifest::{Changes, Manifest};
use scan::{FileIndex, Scan};
use stamp::Writeback;

use self::path_error::at;
use crate::util::ambient::Id;

pub use exclusions::Exclusions;
pub use pause::Paused;
pub use settings::{NO_SEED, Snapshots, Workspace};

impl Workspace {
    /// Serves one connection to the runtime, until it ends, for an agent that cannot be paused.
    pub fn serve(&self, link: UnixStream) -> io::Result<()> {
        self.serve_with(link, &Snapshots::default())
    }

    /// Serves one connection to the runtime until it ends: restores the files, and then saves them on
    /// request.
    pub fn serve_with(&self, mut link: UnixStream, snapshots: &Snapshots) -> io::Result<()> {
        let (mut manifest, mut sizes) = (Manifest::default(), SaveSizes::default());
        let was_saved = loop {
            match link::receive(&mut link)? {
                (Frame::Changes, json) => {
                    manifest.apply(serde_json::from_slice(&json)?);
                    sizes.add(json.len());
                }
                (_, restore) => break restore == [1],
            }
        };
        // A seed is available to every attempt, but a volume's initial files are not, so those need a
        // baseline save.
        let wants_baseline = !was_saved && self.seed.is_none() && !self.restored.exists();
        if !self.restored.exists() {
            std::fs::create_dir_all(&self.root).map_err(at(&self.root))?;
            // The seed is copied before a restore too, which keeps only the seed's excluded paths.
            if let Some(seed) = self.seed.as_ref().filter(|seed| seed.is_dir()) {
                restore::copy_into(seed, &self.root)?;
            }
            if was_saved {
                restore::restore(self, &manifest, &mut link)?;
            }
            std::fs::write(&self.restored, "")?;
        }
        link::send(&mut link, Frame::Ready, &[&[wants_baseline.into()]])?;

        // No process has memory-mapped a file that was just restored or copied. That is not known of a
        // volume's initial files.
        let restored = self.restored.metadata().and_then(|marker| marker.modified()).ok();
        let clean_since = restored.filter(|_| self.seed.is_some()).unwrap_or(UNIX_EPOCH);
        let mut index = FileIndex::new(Writeback::new(&self.root, clean_since));
        loop {
            match link::receive(&mut link)?.0 {
                Frame::Save => {}
                Frame::Compare => {
                    // An error in the comparison is ignored, since the next save reports it.
                    let saved = self.save(&mut index, &manifest, &mut io::sink(), snapshots);
                    let altered = saved.map(|(changes, _)| manifest.altered_by(&changes)).unwrap_or_default();
                    link::send(&mut link, Frame::Ready, &[&serde_json::to_vec(&altered)?])?;
                    continue;
                }
                other => return Err(link::unexpected(other)),
            }
            let (changes, unused) = match self.save(&mut index, &manifest, &mut link, snapshots) {
                Ok(saved) => saved,
                Err(error) => {
                    link::send(&mut link, Frame::Failed, &[error.to_string().as_bytes()])?;
                    continue;
                }
            };
            if changes.entries.is_empty() {
                link::send(&mut link, Frame::Ready, &[])?;
                continue;
            }
            let released = serde_json::to_vec(&[manifest.released_by(&changes), unused].concat())?;
            let whole = sizes
                .is_whole_due()
                .then(|| serde_json::to_vec(&manifest.whole_after(&changes)))
                .transpose()?;
            let (frame, json) = match whole.filter(|whole| whole.len() <= link::LARGEST) {
                Some(whole) => (Frame::Whole, whole),
                None => (Frame::Changes, serde_json::to_vec(&changes)?),
            };
            if offer(&mut link, &released, (frame, &json))? && link::receive(&mut link)?.0 == Frame::Kept {
                manifest.apply(changes);
                if frame == Frame::Whole {
                    sizes = SaveSizes::default();
                }
                sizes.add(json.len());
            }
        }
    }

    /// Takes a snapshot and sends its new content. Returns the changes, and the sent bundles that are unused.
    fn save(
        &self,
        index: &mut FileIndex,
        manifest: &Manifest,
        link: &mut dyn io::Write,
        snapshots: &Snapshots,
    ) -> io::Result<(Changes, Vec<Id>)> {
        let scratch = self.restored.with_file_name("mirrors");
        let mut scan = Scan::new(self, index, Bundler::new(manifest, link), &scratch);
        let saved = snapshot::take(&mut scan, snapshots).and_then(|()| scan.finish(manifest));
        let _ = std::fs::remove_dir_all(scratch);
        saved
    }
}

/// How much a restore has to read to learn which files there are.
#[derive(Default)]
struct SaveSizes {
    /// The size of the last save that lists every file, and that of all saves since.
    whole: Option<usize>,
    since: usize,
}

impl SaveSizes {
    fn add(&mut self, size: usize) {
        match self.whole {
            None => self.whole = Some(size),
            Some(_) => self.since += size,
        }
    }

    /// Listing every file again bounds what a restore reads, and adds at most about as much as the saves since.
    fn is_whole_due(&self) -> bool {
        self.whole.is_some_and(|whole| self.since >= (2 * whole).max(128 << 10))
    }
}

/// Sends a save's changes, and returns whether the runtime will answer. Too many changes fail the agent's
/// call: if they ended this process instead, the runtime would ask the restarted one for the same save for
/// ever.
fn offer(link: &mut impl io::Write, released: &[u8], (frame, changes): (Frame, &[u8])) -> io::Result<bool> {
    if changes.len() > link::LARGEST {
        return link::send(link, Frame::Failed, &[link::too_large().as_bytes()]).map(|()| false);
    }
    link::send(link, Frame::Released, &[released])?;
    link::send(link, frame, &[changes]).map(|()| true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_changes_fail_the_save_and_not_the_process() {
        let (changes, mut sent) = (vec![0; (256 << 20) + 1], Vec::new());
        assert!(offer(&mut io::sink(), b"[]", (Frame::Changes, &changes[1..])).unwrap());
        assert!(!offer(&mut sent, b"[]", (Frame::Changes, &changes)).unwrap());
        let why = link::expect(&mut &sent[..], Frame::Failed).unwrap();
        assert!(why.ends_with(b"the limit of 256 MiB"));
    }
}
