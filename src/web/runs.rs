//! The live list of runs.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use kube::ResourceExt;
use serde::Serialize;
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};
use tokio::sync::watch;

use crate::{
    api::{AgentRun, status_of},
    handoff::Lineage,
    inspect::retry_cannot_help,
    plan::without_commands,
    util::ambient::{Ambient, Id, System},
};

/// How long a long poll waits for a change. It is below the usual timeouts of proxies.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(25);
/// How long a long poll waits after a change, so that a burst of changes makes one answer.
const DEBOUNCE: Duration = Duration::from_millis(200);
/// How many removals are remembered. A page that has missed more gets the whole list again.
const REMOVALS: usize = 4096;

/// A run's namespace and name.
type Key = (String, String);

/// A run as the list shows it.
pub struct Row(Key, Box<RawValue>);

#[derive(Default)]
struct Listing {
    version: u64,
    /// Why the rows of a namespace, or of all, may be out of date.
    errors: BTreeMap<Option<String>, String>,
    /// Each row, with the version that last changed it.
    rows: BTreeMap<Key, (u64, Box<RawValue>)>,
    removed: VecDeque<(u64, Key)>,
    /// The version of the latest removal that has been forgotten.
    forgotten: u64,
}

pub struct Runs {
    listing: watch::Sender<Listing>,
    /// Tells this process's versions from another's.
    epoch: Id,
}

#[derive(Serialize)]
pub(super) struct Page {
    version: u64,
    cursor: String,
    /// Whether `runs` has all runs, and not only those that have changed since the request's cursor.
    full: bool,
    error: Option<String>,
    runs: Vec<Box<RawValue>>,
    removed: Vec<serde_json::Value>,
}

impl Listing {
    fn put(&mut self, Row(key, row): Row) {
        if self.rows.get(&key).is_none_or(|(_, old)| old.get() != row.get()) {
            self.version += 1;
            self.rows.insert(key, (self.version, row));
        }
    }

    fn remove(&mut self, key: Key) {
        if self.rows.remove(&key).is_some() {
            self.version += 1;
            self.removed.push_back((self.version, key));
        }
        if self.removed.len() > REMOVALS {
            self.forgotten = self.removed.pop_front().map_or(0, |(version, _)| version);
        }
    }
}

impl Default for Runs {
    fn default() -> Self {
        Self { listing: watch::Sender::default(), epoch: System.random_id() }
    }
}

impl Runs {
    pub fn row(run: &AgentRun) -> Row {
        let status = status_of(run);
        let ending = status.attempts.iter().rfind(|attempt| attempt.reason.is_some());
        let row = json!({
            "namespace": run.namespace_name(), "name": run.name_any(), "uid": run.uid(), "labels": run.labels(),
            "runId": run.run_id(), "created": run.creation_timestamp(), "since": status.since(), "suspend": run.spec.suspend,
            "phase": status.phase, "reason": status.reason, "message": status.message.as_deref().map(without_commands),
            "step": status.step, "attempt": status.attempt, "usage": status.spent.as_ref().map(|spent| &spent.usage),
            "pending": status.pending, "decisionToken": status.decision_token, "retryHelps": !retry_cannot_help(run),
            "parent": Lineage::of(run).map(|lineage| lineage.parent), "forkFrom": run.spec.fork_from, "children": status.children,
            "ending": ending.map(|ending| json!({"reason": ending.reason, "message": ending.message})),
        });
        Row((run.namespace_name().into(), run.name_any()), to_raw_value(&row).unwrap_or_default())
    }

    fn change(&self, change: impl FnOnce(&mut Listing)) {
        self.listing.send_if_modified(|listing| {
            let before = listing.version;
            change(listing);
            listing.version != before
        });
    }

    pub fn put(&self, run: &AgentRun) {
        self.change(|listing| listing.put(Self::row(run)));
    }

    pub fn remove(&self, namespace: String, name: String) {
        self.change(|listing| listing.remove((namespace, name)));
    }

    /// Replaces the rows of one namespace, or of all.
    pub fn replace(&self, namespace: Option<&str>, rows: Vec<Row>) {
        self.change(|listing| {
            let present: BTreeSet<_> = rows.iter().map(|row| &row.0).collect();
            let is_gone =
                |key: &&Key| namespace.is_none_or(|namespace| key.0 == namespace) && !present.contains(key);
            listing
                .rows
                .keys()
                .filter(is_gone)
                .cloned()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|key| listing.remove(key));
            rows.into_iter().for_each(|row| listing.put(row));
        });
    }

    /// Says why the rows of one namespace, or of all, may be out of date, or that they no longer are.
    pub fn set_error(&self, namespace: Option<&str>, error: Option<String>) {
        self.change(|listing| {
            let namespace = namespace.map(String::from);
            let old = listing.errors.remove(&namespace);
            listing.version += u64::from(old != error);
            listing.errors.extend(error.map(|error| (namespace, error)));
        });
    }

    /// The namespaces that have runs or errors, or lately had runs.
    pub(super) fn namespaces(&self) -> Vec<String> {
        let listing = self.listing.borrow();
        let keys = listing.rows.keys().chain(listing.removed.iter().map(|(_, key)| key));
        let all: BTreeSet<_> = keys.map(|key| &key.0).chain(listing.errors.keys().flatten()).collect();
        all.into_iter().cloned().collect()
    }

    /// The version in a cursor of this process.
    pub(super) fn version_in(&self, cursor: &str) -> Option<u64> {
        cursor.strip_prefix(&self.epoch.short(6))?.split('-').nth(2)?.parse().ok()
    }

    /// Waits for another version than `seen`, or until a long poll must be answered.
    pub(super) async fn changed(&self, seen: u64) {
        let mut listing = self.listing.subscribe();
        let changed = async { drop(listing.wait_for(|listing| listing.version != seen).await) };
        let _ = tokio::time::timeout(LONGEST_WAIT, changed).await;
        tokio::time::sleep(DEBOUNCE).await;
    }

    /// The runs of `namespaces`: those that have changed since `cursor` if it still holds, or else all.
    pub(super) fn page(&self, namespaces: &[String], cursor: Option<&str>) -> Page {
        let (listing, namespaces) = (self.listing.borrow(), namespaces.iter().collect::<BTreeSet<_>>());
        let seen_by = Id::digest(&namespaces.iter().map(|name| name.as_bytes()).collect::<Vec<_>>());
        let stem = format!("{}-{}-", self.epoch.short(6), seen_by.short(6));
        let since = cursor
            .and_then(|cursor| cursor.strip_prefix(&stem)?.parse().ok())
            .filter(|it| *it >= listing.forgotten);
        let is_news = |version: u64, key: &Key| Some(version) > since && namespaces.contains(&key.0);
        let rows = listing.rows.iter().filter(|(key, (version, _))| is_news(*version, key));
        let is_gone = |(version, key): &&(u64, Key)| {
            since.is_some() && is_news(*version, key) && !listing.rows.contains_key(key)
        };
        let removed =
            listing.removed.iter().filter(is_gone).map(|(_, key)| json!({"namespace": key.0, "name": key.1}));
        let error =
            listing.errors.iter().find(|(of, _)| of.as_ref().is_none_or(|of| namespaces.contains(of)));
        Page {
            version: listing.version,
            cursor: format!("{stem}{}", listing.version),
            full: since.is_none(),
            error: error.map(|(_, error)| error.clone()),
            runs: rows.map(|(_, (_, row))| row.clone()).collect(),
            removed: removed.collect(),
        }
    }
}
