//! Puts `agentrun` where the agent can run it, whatever its user. The agent's mount is read-only.

use std::{fs, io, os::unix::fs::PermissionsExt, path::Path};

use axum::Json;

use crate::{
    handoff::{BIN_FOLDER, WHOLE_PROGRAM},
    journal::Halt,
    protocol::{CallError, EmptyReply},
};

/// The small program beside this one in the image. An image without it gives the agent this one.
const VERBS: &str = "agentrun-verbs";

pub fn install_verbs() -> io::Result<()> {
    let whole = std::env::current_exe()?;
    let verbs = Some(whole.with_file_name(VERBS)).filter(|verbs| verbs.exists());
    install(&verbs.unwrap_or(whole), &Path::new(BIN_FOLDER).join("agentrun"))
}

/// Serves [`crate::handoff::WHOLE_PROGRAM_PATH`].
pub async fn install_whole(_: axum::body::Bytes) -> Result<Json<EmptyReply>, CallError> {
    let copy = tokio::task::spawn_blocking(|| install(&std::env::current_exe()?, Path::new(WHOLE_PROGRAM)));
    let copied = copy.await.map_err(io::Error::other).flatten();
    copied.map_err(|error| Halt::Broken(format!("cannot install {WHOLE_PROGRAM}: {error}")))?;
    Ok(Json(EmptyReply {}))
}

fn install(program: &Path, target: &Path) -> io::Result<()> {
    static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let (_turn, partial) = (ONE_AT_A_TIME.lock(), target.with_file_name(".partial"));
    if !target.exists() {
        target.parent().into_iter().try_for_each(fs::create_dir_all)?;
        fs::copy(program, &partial)?;
        fs::set_permissions(&partial, fs::Permissions::from_mode(0o755))?;
        fs::rename(partial, target)?;
    }
    Ok(())
}
