//! A run's journal, with the operator's part played by the test.

use std::sync::Arc;

use agentrun::{
    handoff::Assignment,
    journal::{Commit, Halt, Head, Journal, Known, Record, SlotNumber, ValueId},
    runtime::Session,
    store::{MemoryStore, RetryingStore, Store},
    util::ambient::{Ambient, Id, System},
};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{agent::Agent, spy::Spy};

pub const RUN_ID: &str = "orders";
pub const OWNER: &str = "owner-1";
/// Where the journal's keys are.
pub const ROOT: &str = "prod/team/orders/";

pub fn from_json<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

pub fn journal_with(store: Arc<dyn Store>, ambient: Arc<dyn Ambient>) -> Journal {
    Journal::new(store, ambient, "prod", "team", RUN_ID)
}

pub fn journal(store: Arc<dyn Store>) -> Journal {
    journal_with(store, Arc::new(System))
}

pub fn slot_key(slot: u64) -> String {
    format!("{ROOT}slots/{:08}/{slot:012}", slot / 256)
}

pub fn assignment(owner: &str, attempt: u32, journal: Known, input: Option<Id>) -> Assignment {
    from_json(json!({
        "runId": RUN_ID, "owner": owner, "attempt": attempt, "journal": journal, "input": input, "budget": {},
    }))
}

pub async fn session(journal: Journal, assignment: Assignment, pod: &str) -> Result<Session, Halt> {
    let pod = from_json(json!({"name": pod, "uid": pod, "node": "node-a"}));
    Session::open(journal, assignment, pod, &std::env::temp_dir()).await
}

fn claim_with(owner: &str, ending: Value) -> Record {
    from_json(json!({"claim": {"owner": owner, "ending": ending}}))
}

/// A claim that ends no attempt.
pub fn claim(owner: &str) -> Record {
    claim_with(owner, Value::Null)
}

pub fn ending(attempt: u32, reason: &str, charge: &str) -> Record {
    let cause = json!({"reason": reason, "message": "as the test says"});
    claim_with(OWNER, json!({"attempt": attempt, "cause": cause, "charge": charge, "next": {"retry": {}}}))
}

pub fn node_loss(attempt: u32) -> Record {
    ending(attempt, "NodeLost", "disruption")
}

pub fn won(commit: Commit) -> Head {
    let Commit::Won(head) = commit else { panic!("another writer had the slot") };
    head
}

pub struct Run<S = MemoryStore> {
    pub store: Arc<S>,
    pub known: Known,
    input: Option<Id>,
}

impl Run {
    pub async fn new() -> Self {
        Self::begin(Arc::default(), SlotNumber(0)).await
    }
}

impl<S: Store + 'static> Run<S> {
    pub async fn begin(store: Arc<S>, after: SlotNumber) -> Self {
        let empty = Head::empty(System.random_id(), after);
        let head = won(journal(store.clone()).append(&empty, claim(OWNER)).await.unwrap());
        Self { store, known: head.known(), input: None }
    }

    pub async fn existing(store: Arc<S>, input: &str) -> Self {
        let known = journal(store.clone()).head(None).await.unwrap().unwrap().known();
        Self { store, known, input: Some(input_id(known, input)) }
    }

    pub async fn with_input(self, input: &'static str) -> Self {
        let id = input_id(self.known, input);
        self.journal().write_blob(self.known.id, id, input.into()).await.unwrap();
        Self { input: Some(id), ..self }
    }

    pub fn journal(&self) -> Journal {
        journal(self.store.clone())
    }

    pub fn spy(&self) -> Arc<Spy> {
        Spy::on(self.store.clone())
    }

    pub async fn head(&self) -> Head {
        self.journal().head(Some(self.known)).await.unwrap().unwrap()
    }

    pub async fn append(&self, record: Record) -> Head {
        won(self.journal().append(&self.head().await, record).await.unwrap())
    }

    /// The names of the journal's `packs` or `blobs`, in order.
    pub async fn names(&self, kind: &str) -> Vec<String> {
        let mut names = self.store.list(&self.key(kind, "")).await.unwrap();
        names.retain(|name| !name.starts_with("snapshot"));
        names.sort();
        names
    }

    pub async fn packed(&self) {
        packed(&*self.store, &self.head().await).await;
    }

    pub fn key(&self, kind: &str, name: &str) -> String {
        format!("{ROOT}{}/{kind}/{name}", self.known.id)
    }

    pub async fn open_as(&self, store: Arc<dyn Store>, attempt: u32, pod: &str) -> Result<Session, Halt> {
        session(journal(store), assignment(OWNER, attempt, self.known, self.input), pod).await
    }

    pub async fn try_open(&self, attempt: u32) -> Result<Session, Halt> {
        self.open_as(self.store.clone(), attempt, &format!("pod-{attempt}")).await
    }

    pub async fn open(&self, attempt: u32) -> Session {
        self.try_open(attempt).await.unwrap()
    }

    /// A session that waits out the spy's faults, as the sidecar's does.
    pub async fn open_spied(&self, attempt: u32) -> (Session, Arc<Spy>) {
        let spy = self.spy();
        let patient = Arc::new(RetryingStore::new(spy.clone()));
        (self.open_as(patient, attempt, &format!("pod-{attempt}")).await.unwrap(), spy)
    }

    pub async fn agent(&self, attempt: u32) -> Agent {
        Agent::of(self.open(attempt).await).await
    }
}

fn input_id(journal: Known, input: &str) -> Id {
    Id::digest(&[&journal.id.0, input.as_bytes()])
}

/// Commits a step whether or not it is recorded, so that only the writer stands against a double.
pub async fn commit_step(session: &Session, key: &str, result: impl Into<Bytes>) -> Result<(), Halt> {
    let staged = session.writer().stage(result.into(), None).await?;
    let (key, id) = (key.to_owned(), System.random_id());
    let subject = key.clone();
    let entry = staged
        .entry(|result| from_json(json!({"step": {"key": key, "input": id, "run": id, "result": result}})));
    session.writer().commit(subject, move |_| (vec![entry.clone()], ())).await
}

pub async fn commit_steps(session: &Session, count: u64) {
    for number in 0..count {
        commit_step(session, &format!("step-{number}"), format!("result {number}")).await.unwrap();
    }
}

/// Commits `state` as a change to `base`, and returns it as the base of the next.
pub async fn commit_state(
    session: &Session,
    state: Bytes,
    base: Option<(ValueId, Bytes)>,
) -> (ValueId, Bytes) {
    let writer = session.writer();
    let staged = writer.stage(state.clone(), base).await.unwrap();
    let number = writer.look(|history| history.checkpoints.last().map_or(1, |last| last.number + 1));
    let entry = staged
        .entry(|state| from_json(json!({"checkpoint": {"number": number, "step": "turn", "state": state}})));
    writer.commit("checkpoint".into(), move |_| (vec![entry.clone()], ())).await.unwrap();
    (writer.look(|history| history.checkpoints.last().unwrap().state), state)
}

pub fn step_keys(session: &Session) -> Vec<String> {
    let mut keys: Vec<String> = session.writer().look(|history| {
        history
            .steps
            .range(std::ops::Bound::Unbounded, std::ops::Bound::Unbounded)
            .map(|(key, _)| key.to_owned())
            .collect()
    });
    keys.sort();
    keys
}

pub async fn result_of(session: &Session, key: &str) -> Result<Bytes, Halt> {
    session.writer().read(session.writer().look(|history| history.steps.get(key).unwrap().result)).await
}

/// Waits until the packs reach as far as they can, and those that they replace are gone.
pub async fn packed(store: &dyn Store, head: &Head) {
    let is_packed = async || {
        let mut names = store.list(&format!("{ROOT}{}/packs/", head.id)).await.unwrap();
        names.sort();
        let ends: Vec<u64> = names.iter().flat_map(|name| name.split('-')).flat_map(str::parse).collect();
        ends.is_sorted() && *ends.last().unwrap_or(&0) == head.slot.0 / 16 * 16
    };
    super::eventually("the slots are packed", is_packed).await;
}
