//! Detects that a worker, the process which runs a step, has been killed while the agent goes on.
//!
//! In `timeout 60 agentrun step card ... || agentrun step wallet ...`, the script goes past a failure that
//! the killed worker cannot report. So a worker keeps a connection open while its step runs: it sends the
//! token and a newline, and another newline once it has reported. The kernel closes a dead worker's
//! connections before it notifies the parent, so the failure is always recorded before the work that follows
//! from it.

use std::{
    io::{self, Read},
    net::{Ipv4Addr, TcpListener, TcpStream},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const MAX_WORKERS: usize = 4096;
/// The limit on what a worker sends, which is more than the longest token.
const LONGEST_MESSAGE: u64 = 64 << 10;
/// The most that [`Killed::within`] exceeds the step's own running time. It allows for a timeout around
/// several steps, all of which goes to the last step when the others are replayed.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(600);

struct Worker {
    connection: TcpStream,
    received: Vec<u8>,
    since: Instant,
}

/// A step whose worker has died.
pub struct Killed {
    pub token: String,
    /// How long a later attempt should expect to wait for the same kill.
    pub within: Duration,
}

#[derive(Default)]
struct State {
    /// Bound when the first worker asks for the port.
    listener: Option<TcpListener>,
    alive: Vec<Worker>,
    killed: Vec<Killed>,
}

/// The connections of the workers whose steps are under way.
pub struct Workers {
    attempt_began: Instant,
    state: Mutex<State>,
    /// Held while killed steps are recorded as failed, so that no other call is recorded before them.
    pub recording: tokio::sync::Mutex<()>,
}

impl Workers {
    pub fn new() -> Self {
        Self { attempt_began: Instant::now(), state: Mutex::default(), recording: Default::default() }
    }

    /// The loopback port that workers connect to.
    pub fn port(&self) -> io::Result<u16> {
        let listener = &mut self.state.lock().listener;
        let listener = match listener {
            Some(listener) => listener,
            None => {
                let opened = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
                opened.set_nonblocking(true)?;
                rustix::net::listen(&opened, MAX_WORKERS as i32)?;
                listener.insert(opened)
            }
        };
        Ok(listener.local_addr()?.port())
    }

    /// The steps whose workers have died since this was last called.
    pub fn take_killed(&self) -> Vec<Killed> {
        self.poll();
        std::mem::take(&mut self.state.lock().killed)
    }

    /// Accepts new workers' connections and notes the workers that have died, without blocking.
    pub fn poll(&self) {
        let State { listener: Some(listener), alive, killed } = &mut *self.state.lock() else { return };
        while let Ok((connection, _)) = listener.accept() {
            if alive.len() + killed.len() < MAX_WORKERS && connection.set_nonblocking(true).is_ok() {
                alive.push(Worker { connection, received: Vec::new(), since: Instant::now() });
            }
        }
        alive.retain_mut(|Worker { connection, received, since }| {
            let room = LONGEST_MESSAGE - received.len() as u64;
            let read = connection.take(room).read_to_end(received);
            if read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                return !received.ends_with(b"\n\n");
            }
            if let Some(token) = received.strip_suffix(b"\n").filter(|token| !token.ends_with(b"\n")) {
                let within = self.attempt_began.elapsed().min(since.elapsed() + LONGEST_TIMEOUT);
                killed.push(Killed { token: String::from_utf8_lossy(token).into(), within });
            }
            false
        });
    }
}
