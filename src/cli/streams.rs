//! Detects how a step's outputs are redirected, so that a replay leaves the same bytes there.

use std::{
    fs::{self, File},
    io::{stderr, stdout},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};

use crate::handoff::WORKSPACE_VARIABLE;

/// Whether both outputs go into one pipe, as in `$(agentrun step ... 2>&1)`.
pub fn outputs_are_merged() -> bool {
    let (Ok(out), Ok(err)) = (fstat(stdout()), fstat(stderr())) else { return false };
    FileType::from_raw_mode(out.st_mode) == FileType::Fifo
        && (out.st_dev, out.st_ino) == (err.st_dev, err.st_ino)
}

/// The file of the workspace that standard output is appended to, as in `agentrun step ... >> notes`.
fn appended_file() -> Option<PathBuf> {
    let workspace = fs::canonicalize(std::env::var_os(WORKSPACE_VARIABLE)?).ok()?;
    let path = fs::read_link("/proc/self/fd/1").ok()?;
    (path.starts_with(workspace) && fcntl_getfl(stdout()).ok()?.contains(OFlags::APPEND)).then_some(path)
}

/// The offset of the next output, if standard output is appended to a file of the workspace.
pub fn append_offset() -> Option<u64> {
    Some(fs::metadata(appended_file()?).ok()?.len())
}

/// Whether the workspace file that standard output is appended to was saved with `output` at `offset`. If so,
/// a replay must not append it again.
pub fn is_appended_at(offset: u64, output: &[u8]) -> bool {
    let Some(file) = appended_file().and_then(|path| File::open(path).ok()) else { return false };
    let mut found = vec![0; 64 << 10];
    output.chunks(found.len()).zip((offset..).step_by(found.len())).all(|(part, at)| {
        let found = &mut found[..part.len()];
        file.read_exact_at(found, at).is_ok() && found == part
    })
}
