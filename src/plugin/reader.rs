//! Reads a run's journal with the person's own rights.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail};
use kube::ResourceExt;
use serde::Serialize;
use similar::TextDiff;

use super::{
    cluster::{Cluster, status_of},
    timeline::{self, Entry, Kind},
    tunnel::Tunnel,
};
use crate::{
    api::{AgentRun, CheckpointStore, Notice, PendingRequest, Reason},
    journal::{History, Journal, Keyring, Known, OutputsPlaceholder, Record, ValueId},
    k8s::{call, secrets},
    store::{Keys, S3Access, S3Store},
    util::{ambient::System, pretty_json, text},
};

const STORE_DEADLINE: Duration = Duration::from_secs(10);
/// The time limit of a diff, after which the rest is compared coarsely.
const DIFF_TIME: Duration = Duration::from_secs(2);

/// The error for state that is shown only with `--show-sensitive`.
#[derive(Debug, thiserror::Error)]
#[error("the run has handled sensitive data, which its state may hold; --show-sensitive shows it")]
pub struct Sensitive;

/// A connection from this machine to a CheckpointStore's bucket.
pub struct Bucket {
    pub store: Arc<S3Store>,
    pub prefix: String,
    keyring: Option<Arc<Keyring>>,
    /// Why the store's own credentials are not in use, if it has any.
    refusal: Option<String>,
    _tunnel: Option<Tunnel>,
}

impl Bucket {
    pub async fn open(cluster: &Cluster, store: &CheckpointStore) -> anyhow::Result<Self> {
        let (client, namespace, mut s3) =
            (&cluster.client, store.namespace().unwrap_or_default(), store.spec.s3.clone());
        let error = |notice: Notice| anyhow!(notice.message);
        let (keys, refusal) =
            match s3.credentials_secret_ref.as_ref().filter(|_| !cluster.flags.own_credentials) {
                None => (Keys::Ambient, None),
                Some(secret) => match secrets::keys(client, &namespace, secret).await {
                    Err(notice) if notice.known_reason() == Some(Reason::Forbidden) => {
                        (Keys::Ambient, Some(notice.message))
                    }
                    keys => (keys.map_err(error)?, None),
                },
            };
        let explained = |error: anyhow::Error| explain(refusal.as_deref(), error);
        let keyring = secrets::keyring(client, &namespace, &store.spec).await.map_err(error);
        let keyring = keyring.context("the journal is encrypted")?;
        let access = S3Access {
            keys,
            ca_bundle: secrets::ca_bundle(client, &namespace, s3.ca_bundle_ref.as_ref())
                .await
                .map_err(error)?,
        };
        let tunnel = match (&cluster.flags.s3_endpoint, &s3.endpoint) {
            (None, Some(endpoint)) => Tunnel::open(cluster, &namespace, endpoint).await.map_err(explained)?,
            _ => None,
        };
        s3.endpoint = cluster
            .flags
            .s3_endpoint
            .clone()
            .or(tunnel.as_ref().map(|it| it.endpoint.clone()))
            .or(s3.endpoint);
        let store = match tunnel {
            Some(_) => S3Store::connect_on_loopback(&s3, access, STORE_DEADLINE).await?,
            None => S3Store::connect(&s3, access, STORE_DEADLINE).await?,
        };
        Ok(Self {
            store: store.into(),
            prefix: s3.bare_prefix().to_owned(),
            keyring,
            refusal,
            _tunnel: tunnel,
        })
    }

    pub async fn of(cluster: &Cluster, run: &AgentRun) -> anyhow::Result<(Self, Journal, Known)> {
        let shown = status_of(run)
            .journal
            .as_ref()
            .with_context(|| format!("the run {} has no journal yet", run.name_any()))?;
        let bucket = Self::open(
            cluster,
            &call(cluster.api(run.namespace_name()).get(&run.spec.store_ref.name)).await?,
        )
        .await?;
        let journal = Journal::new(
            bucket.store.clone(),
            Arc::new(System),
            &bucket.prefix,
            run.namespace_name(),
            run.run_id(),
        );
        let journal = journal.encrypted(bucket.keyring.clone());
        Ok((bucket, journal, shown.into()))
    }

    /// Adds to `error` why the store's own credentials could not be used, if they were refused.
    pub fn explain(&self, error: impl Into<anyhow::Error>) -> anyhow::Error {
        explain(self.refusal.as_deref(), error.into())
    }
}

fn explain(refusal: Option<&str>, error: anyhow::Error) -> anyhow::Error {
    match refusal {
        Some(refusal) => anyhow!(
            "reading a journal takes the store's Secret or AWS credentials of your own. {refusal}; and with your own: {error:#}"
        ),
        None => error,
    }
}

/// The JSON text of a run's whole outputs. Only those that are too large for its status need the bucket.
pub async fn outputs(cluster: &Cluster, run: &AgentRun) -> anyhow::Result<Option<String>> {
    let status = status_of(run);
    let Some(placeholder) = OutputsPlaceholder::in_status(status) else {
        return Ok(status.outputs.as_ref().map(|outputs| outputs.text().to_owned()));
    };
    let read = async {
        let (bucket, journal, known) = Bucket::of(cluster, run).await?;
        let outputs = journal.read_outputs(&placeholder, known, &std::env::temp_dir()).await;
        outputs.map_err(|error| bucket.explain(error))
    };
    read.await.map(Some).context("the run has succeeded, with outputs that are too large for its status")
}

/// A run's journal with its loaded history.
pub struct Reader {
    pub journal: Journal,
    pub history: History,
    _bucket: Bucket,
}

/// A pending request with its whole text.
#[derive(Serialize)]
pub struct Asked {
    pub id: String,
    pub kind: String,
    pub key: String,
    pub subject: Option<String>,
    pub details: Option<String>,
    pub sensitive: bool,
}

impl Reader {
    pub async fn open(cluster: &Cluster, run: &AgentRun) -> anyhow::Result<Self> {
        let (bucket, journal, known) = Bucket::of(cluster, run).await?;
        let history =
            journal.load(known, &std::env::temp_dir()).await.map_err(|error| bucket.explain(error))?;
        Ok(Self { journal, history, _bucket: bucket })
    }

    pub fn is_sensitive(&self) -> bool {
        self.history.head.progress.sensitive
    }

    pub fn timeline(&self, reveal: bool) -> anyhow::Result<Vec<Entry>> {
        Ok(timeline::of(&self.history, self.is_sensitive() && !reveal)?)
    }

    /// The effects that have happened, or may have, since checkpoint `number`. Fails unless a rewind can go
    /// to that checkpoint.
    pub fn effects_since(&self, number: u64) -> anyhow::Result<Vec<Entry>> {
        let head = &self.history.head;
        if !head.ledger.can_rewind_to(number, &head.progress) {
            bail!("checkpoint {number} was never written, or has been pruned or rewound over");
        }
        let (mut effects, mut open) = (Vec::new(), std::collections::HashMap::new());
        let mut is_later = number == 0;
        for entry in self.timeline(false)? {
            is_later |= entry.kind == Kind::Checkpoint && entry.number == Some(number);
            // An outcome settles only the try that is open. It does not undo an earlier, applied try.
            match entry.settles() {
                Some(applied) => {
                    let was_open = open.remove(&entry.key).is_some();
                    let counts = was_open || entry.kind == Kind::EffectApplied;
                    effects.extend((applied && counts && is_later).then_some(entry));
                }
                None if entry.kind == Kind::EffectBegun => {
                    open.insert(entry.key.clone(), is_later.then_some(entry));
                }
                None => {}
            }
        }
        effects.extend(open.into_values().flatten());
        effects.sort_by_key(|entry| entry.slot);
        Ok(effects)
    }

    /// The state at a checkpoint, as indented JSON that is safe to print. Checkpoint 0, the beginning, has an
    /// empty one.
    pub async fn state(&self, number: u64, reveal: bool) -> anyhow::Result<String> {
        if self.is_sensitive() && !reveal {
            return Err(Sensitive.into());
        }
        if number == 0 {
            return Ok(String::new());
        }
        let head = &self.history.head;
        let value = match self.history.checkpoints.iter().find(|checkpoint| checkpoint.number == number) {
            Some(checkpoint) => checkpoint.state,
            None if number < head.progress.kept_from => bail!("checkpoint {number} has been pruned"),
            None => self.rewound_checkpoint(number)?.with_context(|| {
                format!(
                    "there is no checkpoint {number}; the last is {}",
                    head.ledger.last_number(&head.progress)
                )
            })?,
        };
        let state = self.journal.read(&self.history, value).await?;
        Ok(text::printable_json(&pretty_json::indent(&String::from_utf8_lossy(&state))) + "\n")
    }

    /// Finds the state of a checkpoint that has been rewound over.
    fn rewound_checkpoint(&self, wanted: u64) -> anyhow::Result<Option<ValueId>> {
        for written in self.history.written() {
            let written = written?;
            let is_it =
                |record: &Record| matches!(record, Record::Checkpoint { number, .. } if *number == wanted);
            if let Some((position, _)) = (0..).zip(&written.records).find(|(_, record)| is_it(record)) {
                return Ok(Some(ValueId(written.slot, position)));
            }
        }
        Ok(None)
    }

    /// A unified diff of the states at two checkpoints; empty if they are the same.
    pub async fn diff(&self, from: u64, to: u64, reveal: bool) -> anyhow::Result<String> {
        let (old, new) = (self.state(from, reveal).await?, self.state(to, reveal).await?);
        Ok(tokio::task::block_in_place(|| {
            let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&old, &new);
            diff.unified_diff().header(&format!("checkpoint {from}"), &format!("checkpoint {to}")).to_string()
        }))
    }

    pub fn asked(&self, request: &PendingRequest, reveal: bool) -> anyhow::Result<Asked> {
        let question = self.history.question(&request.id)?.unwrap_or_default();
        let mut parts: std::collections::HashMap<_, _> =
            question.parts().filter(|_| reveal || !question.sensitive).collect();
        let PendingRequest { id, kind, key, subject, .. } = request.clone();
        let subject = parts.remove("subject").or(subject);
        Ok(Asked { id, kind, key, subject, details: parts.remove("details"), sensitive: question.sensitive })
    }
}
