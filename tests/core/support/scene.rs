//! A run across attempts, with a clock, settings, keys and decisions that the test controls.

use std::sync::Arc;

use agentrun::{
    journal::{Halt, Head, Journal, Keyring, Known, Record, Request, SlotNumber},
    runtime::Session,
    store::{MemoryStore, Store},
    util::ambient::{Ambient, Id, System},
};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    agent::Agent,
    run::{OWNER, ROOT, assignment, claim, from_json, journal_with, node_loss, session, won},
};

/// Moves only when told to.
struct Clock(Mutex<Timestamp>);

impl Ambient for Clock {
    fn now(&self) -> Timestamp {
        *self.0.lock()
    }

    fn random_id(&self) -> Id {
        System.random_id()
    }
}

pub struct Scene<S = MemoryStore> {
    pub store: Arc<S>,
    pub keyring: Option<Arc<Keyring>>,
    known: Known,
    clock: Arc<Clock>,
    settings: Value,
    snapshot_after: Option<u64>,
}

/// `base` with the fields of `more`.
pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// The body of a `begin`.
pub fn effect(key: &str, kind: &str) -> Value {
    json!({"key": key, "effect": kind, "input": {"amount": 5}, "timeout": "1m"})
}

/// Keys that each repeat one byte. The first is active.
pub fn keyring(bytes: &[u8]) -> Arc<Keyring> {
    let keys = bytes.iter().map(|byte| (format!("key-{byte}"), hex::encode([*byte; 32]).into_bytes()));
    let active = ("active".to_owned(), format!("key-{}", bytes[0]).into_bytes());
    Arc::new(Keyring::from_entries(keys.chain([active]).collect()).unwrap())
}

impl Scene {
    pub async fn new() -> Self {
        Self::on(Arc::default(), None).await
    }

    pub fn stored_bytes(&self) -> usize {
        self.store.objects().values().map(|object| object.len()).sum()
    }
}

impl<S: Store + 'static> Scene<S> {
    /// Begins a journal, unless the store holds one.
    pub async fn on(store: Arc<S>, keyring: Option<Arc<Keyring>>) -> Self {
        let clock = Arc::new(Clock(Mutex::new("2030-01-01T00:00:00Z".parse().unwrap())));
        let journal = journal_with(store.clone(), clock.clone()).encrypted(keyring.clone());
        let head = match journal.head(None).await.unwrap() {
            Some(head) => head,
            None => won(journal
                .append(&Head::empty(System.random_id(), SlotNumber(0)), claim(OWNER))
                .await
                .unwrap()),
        };
        Self { store, keyring, known: head.known(), clock, settings: json!({}), snapshot_after: None }
    }

    /// Sets fields of the assignment.
    pub fn with(self, settings: Value) -> Self {
        Self { settings, ..self }
    }

    pub fn snapshotting_after(self, bytes: u64) -> Self {
        Self { snapshot_after: Some(bytes), ..self }
    }

    pub fn pass(&self, seconds: i64) {
        *self.clock.0.lock() += SignedDuration::from_secs(seconds);
    }

    fn journal(&self) -> Journal {
        journal_with(self.store.clone(), self.clock.clone()).encrypted(self.keyring.clone())
    }

    pub async fn head(&self) -> Head {
        self.journal().head(Some(self.known)).await.unwrap().unwrap()
    }

    pub async fn pending(&self) -> Vec<Request> {
        self.head().await.ledger.pending.clone()
    }

    pub async fn unresolved(&self) -> Vec<String> {
        self.head().await.progress.unresolved.keys().cloned().collect()
    }

    pub async fn blobs(&self) -> usize {
        self.store.list(&format!("{ROOT}{}/blobs/", self.known.id)).await.unwrap().len()
    }

    /// The keys of the parts of snapshots.
    pub async fn snapshots(&self) -> Vec<String> {
        let folder = format!("{ROOT}{}/packs/", self.known.id);
        let names = self.store.list(&folder).await.unwrap();
        names
            .iter()
            .filter(|name| name.starts_with("snapshot"))
            .map(|name| format!("{folder}{name}"))
            .collect()
    }

    pub async fn try_open(&self, attempt: u32) -> Result<Session, Halt> {
        let assignment = merged(json!(assignment(OWNER, attempt, self.known, None)), self.settings.clone());
        let journal = self.snapshot_after.into_iter().fold(self.journal(), Journal::snapshotting_after);
        session(journal, from_json(assignment), &format!("pod-{attempt}")).await
    }

    /// A new runtime for the current attempt.
    pub async fn agent(&self) -> Agent {
        Agent::of(self.try_open(self.head().await.ledger.attempt.0).await.unwrap()).await
    }

    async fn append(&self, record: Record) {
        won(self.journal().append(&self.head().await, record).await.unwrap());
    }

    pub async fn lose_node(&self) {
        self.append(node_loss(self.head().await.ledger.attempt.0)).await;
    }

    pub async fn succeed(&self) {
        let (attempt, cause) =
            (self.head().await.ledger.attempt, json!({"reason": "Completed", "message": ""}));
        let ending = json!({"attempt": attempt, "cause": cause, "next": {"succeed": {}}});
        self.append(from_json(json!({"claim": {"owner": OWNER, "ending": ending}}))).await;
    }

    pub async fn next(&self) -> Agent {
        self.lose_node().await;
        self.agent().await
    }

    pub async fn decide(&self, fields: Value) {
        let decision = json!({"name": "decision", "uid": System.random_id(), "by": "ada"});
        self.append(Record::Decided(from_json(merged(decision, fields)))).await;
    }

    pub async fn answer(&self, key: &str, action: &str, value: Option<&str>) {
        let request = self.pending().await.into_iter().find(|request| request.key == key).unwrap();
        self.decide(json!({"action": action, "request": request, "value": value})).await;
    }

    /// Ends the attempt, answers its request and starts the next.
    pub async fn next_after(&self, key: &str, action: &str, value: Option<&str>) -> Agent {
        self.lose_node().await;
        self.answer(key, action, value).await;
        self.agent().await
    }

    pub async fn rewind(&self, checkpoint: u64) -> Agent {
        self.lose_node().await;
        self.decide(json!({"action": "Rewind", "checkpoint": checkpoint})).await;
        self.agent().await
    }
}
