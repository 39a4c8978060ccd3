//! Restores a folder to the state that a manifest describes.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io,
    os::unix::{
        fs::{FileExt, PermissionsExt, symlink},
        net::UnixStream,
    },
    path::Path,
};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

use super::{
    NO_SEED, Workspace,
    link::{self, Frame},
    manifest::{ChunkLocation, Manifest, Node, from_text},
    path_error::at,
};
use crate::util::ambient::Id;

pub fn restore(workspace: &Workspace, manifest: &Manifest, link: &mut UnixStream) -> io::Result<()> {
    clear(workspace, Path::new(""))?;
    write_files(&workspace.root, manifest, move |bundles| {
        link::send(link, Frame::Fetch, &[&bundles.iter().flat_map(|id| id.0).collect::<Vec<_>>()])?;
        Ok(std::iter::repeat_with(move || link::expect(link, Frame::Bundle)))
    })
}

/// Creates all that `manifest` describes under `root`, where none of it may exist. `fetch` reads bundles
/// in the given order.
pub fn write_files<B: AsRef<[u8]>, I: Iterator<Item = io::Result<B>>>(
    root: &Path,
    manifest: &Manifest,
    fetch: impl FnOnce(Vec<Id>) -> io::Result<I>,
) -> io::Result<()> {
    let mut nodes = Vec::with_capacity(manifest.nodes.len());
    for (name, node) in &manifest.nodes {
        // Allow only one spelling of each path, or a symlink could sort after a path under it, and be
        // followed.
        let is_plain = name.split('/').all(|part| !matches!(part, "" | "." | ".."));
        if !is_plain || name.chars().any(|character| character > '\u{ff}') {
            return Err(io::Error::other(format!("the saved path {name:?} leaves the workspace")));
        }
        nodes.push((root.join(from_text(name)), node));
    }

    // Each bundle is fetched once, and its chunks go straight to their places.
    let mut wanted: BTreeMap<Id, Vec<(&Path, u64, ChunkLocation)>> = BTreeMap::new();
    let mut hard_links = Vec::new();
    for (path, node) in &nodes {
        if let Some(original) = manifest.original_of(node) {
            hard_links.push((root.join(from_text(original)), path));
            continue;
        }
        match node {
            Node::Folder { .. } => fs::create_dir_all(path).map_err(at(path))?,
            Node::File { .. } => drop(File::create(path).map_err(at(path))?),
            Node::Link { .. } => {}
        }
        let mut offset = 0_u64;
        for chunk in node.chunks() {
            let location = manifest.location(chunk).ok_or_else(|| incomplete(path))?;
            wanted.entry(location.0).or_default().push((path, offset, location));
            offset = offset.saturating_add(location.2 as u64);
        }
    }
    let mut bundles = fetch(wanted.keys().copied().collect())?;
    for chunks in wanted.into_values() {
        let bundle = bundles.next().ok_or_else(|| incomplete(root))??;
        for of_one_file in chunks.chunk_by(|a, b| a.0 == b.0) {
            let path = of_one_file[0].0;
            let file = File::options().write(true).open(path).map_err(at(path))?;
            for (_, offset, ChunkLocation(_, from, len)) in of_one_file {
                let bytes = bundle.as_ref().get(*from..).and_then(|rest| rest.get(..*len));
                file.write_all_at(bytes.ok_or_else(|| incomplete(path))?, *offset).map_err(at(path))?;
            }
        }
    }
    for (original, path) in hard_links {
        fs::hard_link(original, path).map_err(at(path))?;
    }
    // Symlinks are created after all writes, so that none is followed. A folder gets its mode after its
    // contents, since the mode may be read-only.
    nodes.iter().rev().try_for_each(|(path, node)| finish(path, node).map_err(at(path)))
}

fn incomplete(path: &Path) -> io::Error {
    io::Error::other(format!("part of the saved file {} is missing", path.display()))
}

/// Creates a symlink, or sets the mode of a folder or the mode and times of a file.
fn finish(path: &Path, node: &Node) -> io::Result<()> {
    match node {
        Node::Link { target } => symlink(from_text(target), path),
        Node::Folder { mode } => fs::set_permissions(path, Permissions::from_mode(*mode)),
        Node::File { mode, modified: (tv_sec, tv_nsec), .. } => {
            let time = Timespec { tv_sec: *tv_sec, tv_nsec: *tv_nsec };
            rustix::fs::utimensat(
                CWD,
                path,
                &Timestamps { last_access: time, last_modification: time },
                AtFlags::empty(),
            )?;
            fs::set_permissions(path, Permissions::from_mode(*mode))
        }
    }
}

/// Removes all that is not excluded: a volume of the template's may hold an earlier attempt's
/// unsaved work, or what an init container put there.
fn clear(workspace: &Workspace, folder: &Path) -> io::Result<()> {
    let whole = workspace.root.join(folder);
    for entry in fs::read_dir(&whole).map_err(at(&whole))? {
        let entry = entry?;
        let (path, whole) = (folder.join(entry.file_name()), entry.path());
        if workspace.exclusions.cover(&path) {
            continue;
        }
        if !entry.file_type()?.is_dir() {
            fs::remove_file(&whole).map_err(at(&whole))?;
            continue;
        }
        // If this chmod fails and that matters, the removal below reports it.
        let _ = fs::set_permissions(&whole, Permissions::from_mode(0o700));
        clear(workspace, &path)?;
        match fs::remove_dir(&whole) {
            Err(error) if error.kind() != io::ErrorKind::DirectoryNotEmpty => return Err(at(&whole)(error)),
            _ => {}
        }
    }
    Ok(())
}

/// Copies the contents of `from` into `to`. The copy can be repeated after an interruption.
pub fn copy_into(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from).map_err(at(from))? {
        let entry = entry?;
        let (from, to, metadata) = (entry.path(), to.join(entry.file_name()), entry.metadata()?);
        if from.join(NO_SEED).exists() {
            continue;
        }
        if metadata.is_dir() {
            fs::create_dir_all(&to).map_err(at(&to))?;
            copy_into(&from, &to)?;
            fs::set_permissions(&to, metadata.permissions()).map_err(at(&to))?;
            continue;
        }
        let _ = fs::remove_file(&to);
        if metadata.is_symlink() {
            symlink(fs::read_link(&from)?, &to).map_err(at(&to))?;
        } else if metadata.is_file() {
            fs::copy(&from, &to).map_err(at(&from))?;
        }
    }
    Ok(())
}
