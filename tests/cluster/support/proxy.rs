//! A misbehaving front for the cluster's S3 server, seen only by the stores that name it.

use std::{
    io::{self, Write},
    net::TcpStream,
    sync::Arc,
};

use parking_lot::{Condvar, Mutex};

use super::{
    cluster,
    http::{Request, Server},
    wait,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Faithful,
    /// Closes each connection without an answer.
    Down,
    /// Leaves each request unanswered until the mode changes, and then drops it.
    Hung,
    /// The same, for writes of journal slots alone.
    HoldSlots,
    /// Answers 403 to requests with this method whose path has `under` in it.
    Deny {
        method: &'static str,
        under: &'static str,
    },
    /// Removes `If-None-Match`. That header is signed, so the signature goes too, and the bucket
    /// has to allow anonymous writes.
    IgnoreConditions,
}

#[allow(dead_code, reason = "the benchmark reads it")]
pub struct Put {
    pub target: String,
    pub bytes: usize,
}

struct State {
    mode: Mode,
    held: usize,
    puts: Vec<Put>,
}

struct Shared {
    state: Mutex<State>,
    mode_changed: Condvar,
    server: String,
}

impl Shared {
    fn serve(&self, mut request: Request, client: &mut TcpStream) -> io::Result<()> {
        let mode = self.state.lock().mode;
        match mode {
            Mode::Down => return Ok(()),
            Mode::Hung => return self.hold(mode),
            Mode::HoldSlots if request.method == "PUT" && request.target.contains("/slots/") => {
                return self.hold(mode);
            }
            Mode::Deny { method, under } if request.method == method && request.target.contains(under) => {
                return client
                    .write_all(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
            }
            Mode::IgnoreConditions if request.header("if-none-match").is_some() => {
                request.remove_header("if-none-match");
                request.remove_header("authorization");
            }
            _ => {}
        }
        if request.method == "PUT" {
            self.state.lock().puts.push(Put { target: request.target.clone(), bytes: request.body.len() });
        }
        request.forward(&self.server, client)
    }

    fn hold(&self, mode: Mode) -> io::Result<()> {
        let mut state = self.state.lock();
        state.held += 1;
        self.mode_changed.wait_while(&mut state, |state| state.mode == mode);
        state.held -= 1;
        Ok(())
    }
}

pub struct Proxy {
    shared: Arc<Shared>,
    server: Server,
}

impl Proxy {
    pub fn start(mode: Mode) -> Self {
        let shared = Arc::new(Shared {
            state: Mutex::new(State { mode, held: 0, puts: Vec::new() }),
            mode_changed: Condvar::new(),
            server: cluster::setting("S3_ENDPOINT").trim_start_matches("http://").into(),
        });
        let serving = shared.clone();
        Self { shared, server: Server::start(move |request, client| serving.serve(request, client)) }
    }

    pub fn endpoint(&self) -> String {
        self.server.url()
    }

    pub fn set(&self, mode: Mode) {
        self.shared.state.lock().mode = mode;
        self.shared.mode_changed.notify_all();
    }

    /// The writes that were passed on since the last call.
    pub fn take_puts(&self) -> Vec<Put> {
        std::mem::take(&mut self.shared.state.lock().puts)
    }

    #[track_caller]
    pub fn wait_until_holding(&self) {
        wait::until("the proxy to hold a request", || self.shared.state.lock().held > 0);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Mode::Down);
    }
}
