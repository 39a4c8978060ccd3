//! A record of what agents really did, which owes nothing to the journal or to status, and gates
//! at which they wait for the test. `agent.sh` is the other end.

use std::{
    collections::HashSet,
    io,
    net::TcpStream,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use serde_json::Value;

use super::{
    http::{self, Request, Server},
    payments::Payments,
};

/// A shell runs a trap only between commands, so a closed gate holds a call no longer than this.
const GATE_POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub struct Note {
    pub run: String,
    pub attempt: u32,
    pub what: String,
    pub body: String,
    pub at: Instant,
}

impl Note {
    /// The part after the colon, if this is `<kind>:<detail>`.
    pub fn detail(&self, kind: &str) -> Option<&str> {
        self.what.strip_prefix(kind)?.strip_prefix(':')
    }

    pub fn number(&self, kind: &str) -> Option<u64> {
        self.detail(kind)?.parse().ok()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

#[derive(Default)]
struct State {
    notes: Mutex<Vec<Note>>,
    /// By run and name.
    open_gates: Mutex<HashSet<(String, String)>>,
    gate_opened: Condvar,
    payments: Payments,
}

impl State {
    /// Serves `/<namespace>/<run>/<attempt>/<verb>/<what>`.
    fn serve(&self, namespace: &str, request: &Request, client: &mut TcpStream) -> io::Result<()> {
        let ["", caller, run, attempt, verb, what] = request.target.splitn(6, '/').collect::<Vec<_>>()[..]
        else {
            return http::reply(client, "404 Not Found", "");
        };
        // A port can pass to a new witness while the agents of an earlier test still call it.
        let (true, Ok(attempt)) = (caller == namespace, attempt.parse()) else {
            return http::reply(client, "404 Not Found", "");
        };
        let granted = match verb {
            "note" => {
                let body = String::from_utf8_lossy(&request.body).into_owned();
                let mut notes = self.notes.lock();
                notes.push(Note { run: run.into(), attempt, what: what.into(), body, at: Instant::now() });
                true
            }
            "gate" => self.is_open(run, what, GATE_POLL),
            "opened" => self.is_open(run, what, Duration::ZERO),
            "charge" => {
                let receipt = self.payments.charge(run, what, request.header("idempotency-key"));
                return http::reply(client, "200 OK", &receipt);
            }
            "receipt" => {
                return http::reply(client, "200 OK", &self.payments.receipt(run, what).unwrap_or_default());
            }
            _ => return http::reply(client, "404 Not Found", ""),
        };
        http::reply(client, if granted { "200 OK" } else { "423 Locked" }, "")
    }

    fn is_open(&self, run: &str, gate: &str, patience: Duration) -> bool {
        let gate = (run.to_owned(), gate.to_owned());
        let mut open = self.open_gates.lock();
        self.gate_opened.wait_while_for(&mut open, |open| !open.contains(&gate), patience);
        open.contains(&gate)
    }
}

pub struct Witness {
    url: String,
    state: Arc<State>,
    _server: Server,
}

impl Witness {
    pub fn start(namespace: &str) -> Self {
        let state = Arc::new(State::default());
        let server = Server::start({
            let (state, namespace) = (state.clone(), namespace.to_owned());
            move |request, client| state.serve(&namespace, &request, client)
        });
        Self { url: format!("{}/{namespace}", server.url()), state, _server: server }
    }

    pub fn url_for(&self, run: &str) -> String {
        format!("{}/{run}", self.url)
    }

    /// In the order of their arrival.
    pub fn notes(&self) -> Vec<Note> {
        self.state.notes.lock().clone()
    }

    pub fn charges(&self, run: &str, order: &str) -> usize {
        self.state.payments.count(run, order)
    }

    /// The gate stays open, for every attempt.
    pub fn open(&self, run: &str, gate: &str) {
        self.state.open_gates.lock().insert((run.into(), gate.into()));
        self.state.gate_opened.notify_all();
    }
}
