//! The runtime container's postStart hook. The kubelet starts the pod's next container only once it has ended.

use std::{io::Read, os::unix::net::UnixStream, path::Path, process::ExitCode, time::Duration};

use anyhow::Context;

use crate::handoff::{GATE_SOCKET, OPENED_FILE, SCRATCH_FOLDER};

/// The runtime listens within milliseconds of its start. This allows a minute.
const TRIES: (u32, Duration) = (12_000, Duration::from_millis(5));

/// Returns once the attempt is bound to this pod. The runtime bounds that wait.
pub fn run() -> anyhow::Result<ExitCode> {
    for _ in 0..TRIES.0 {
        // A runtime that restarts may have an agent already, which it must answer even if it has halted.
        if Path::new(SCRATCH_FOLDER).join(OPENED_FILE).exists() {
            return Ok(ExitCode::SUCCESS);
        }
        if let Ok(mut runtime) = UnixStream::connect(GATE_SOCKET) {
            runtime.read_exact(&mut [0]).context("the runtime has ended before its attempt was bound")?;
            return Ok(ExitCode::SUCCESS);
        }
        std::thread::sleep(TRIES.1);
    }
    anyhow::bail!("the runtime does not listen on {GATE_SOCKET}")
}
