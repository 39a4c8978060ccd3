//! What a step's command has done to the script's standard streams, which a replay must do as well.

use std::{
    fs::{self, File},
    io::{self, stderr, stdin, stdout},
    os::unix::{fs::FileExt, process::parent_id},
    path::PathBuf,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{FileType, OFlags, fcntl_getfl, fstat},
    io::ioctl_fionread,
};

use crate::handoff::WORKSPACE_VARIABLE;

/// Whether standard input has bytes now, or is a pipe for this command alone, as in `slow | agentrun step ...`.
///
/// A script's own input may end while a command runs that never reads it.
pub fn expects_input() -> bool {
    let parents = fs::read_link(format!("/proc/{}/fd/0", parent_id()));
    let is_own =
        fs::read_link("/proc/self/fd/0").is_ok_and(|own| parents.is_ok_and(|parents| own != parents));
    has_input() || (is_own && !input_has_ended())
}

fn has_input() -> bool {
    ioctl_fionread(stdin()).is_ok_and(|waiting| waiting > 0)
}

pub fn input_has_ended() -> bool {
    let input = stdin();
    let ready = poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&Timespec::default()));
    ready.is_ok_and(|ready| ready > 0) && !has_input()
}

/// Left unread, the input would go to the script's next command, or break the pipe of its writer.
pub fn skip_input() -> io::Result<()> {
    io::copy(&mut stdin(), &mut io::sink()).map(drop)
}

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

/// Where in such a file the next output will be.
pub fn append_offset() -> Option<u64> {
    Some(fs::metadata(appended_file()?).ok()?.len())
}

/// Whether that file was saved with this output in it, so that a replay must not append it again.
pub fn is_appended_at(offset: u64, output: &[u8]) -> bool {
    let Some(file) = appended_file().and_then(|path| File::open(path).ok()) else { return false };
    let mut found = vec![0; 64 << 10];
    output.chunks(found.len()).zip((offset..).step_by(found.len())).all(|(part, at)| {
        let found = &mut found[..part.len()];
        file.read_exact_at(found, at).is_ok() && found == part
    })
}
