//! Answers the runtime's postStart hook, which holds back the pod's other containers until the attempt is bound.
//!
//! While the hook runs, the kubelet can neither stop the pod nor report on it. So the runtime ends, which fails the
//! hook, unless it reaches both the API server and the store. The operator can then end the attempt by its Lease.

use std::{convert::Infallible, fs, time::Duration};

use anyhow::{Context, bail};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixListener,
    time::Instant,
};

use crate::handoff::GATE_SOCKET;

/// How long the hook is held for the first renewal of the Lease.
const FIRST_RENEWAL_BY: Duration = Duration::from_secs(10);
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub fn listen() -> anyhow::Result<UnixListener> {
    // An earlier process of the runtime may have left the socket behind.
    let _ = fs::remove_file(GATE_SOCKET);
    UnixListener::bind(GATE_SOCKET).with_context(|| format!("cannot listen on {GATE_SOCKET}"))
}

/// Returns only if the runtime must end. A pod with a startup probe has no hook, and so never does.
pub async fn serve<F: Future<Output = bool>>(
    listener: UnixListener,
    may_start: impl Fn() -> F,
    in_touch_at: impl Fn() -> Option<Instant>,
    lease: Duration,
) -> anyhow::Result<Infallible> {
    loop {
        let (mut hook, _) = listener.accept().await?;
        let began = Instant::now();
        let out_of_touch = async {
            while Instant::now() < in_touch_at().map_or(began + FIRST_RENEWAL_BY, |at| at + 2 * lease) {
                tokio::time::sleep(CHECK_EVERY).await;
            }
        };
        tokio::select! {
            biased;
            is_open = may_start() => if !is_open { bail!("the attempt has ended before its agent started") },
            // A kubelet that restarts forgets the hook, and would go on to the next container.
            _ = hook.read_u8() => bail!("the postStart hook has ended before the journal was open"),
            () = out_of_touch => bail!("the runtime has not reached the API server, or the store"),
        }
        // The attempt is bound, whatever has become of the hook.
        let _ = hook.write_u8(1).await;
    }
}
