//! The inputs that attempts were given. Each is a blob, named by its object's UID and generation.

use std::collections::HashSet;

use bytes::Bytes;
use serde_json::Value;

use super::{Damage, Head, Journal, Result};
use crate::{api::AgentRun, util::ambient::Id};

/// How many generations of each owner are searched for an input. Every spec edit,
/// even a suspension, adds one.
const MAX_GENERATIONS: i64 = 16_384;

/// Names an input's blob. A digest of the input is not used: it would confirm a guess despite encryption.
fn blob_id(owner: &str, generation: i64) -> Id {
    Id::digest(&[owner.as_bytes(), &generation.to_be_bytes()])
}

impl Head {
    /// Whether an attempt may have had another input: the spec has been edited, or the journal adopted.
    pub fn may_have_had_other_inputs(&self, run: &AgentRun) -> bool {
        run.metadata.generation > Some(1) || !self.ledger.former_owners.is_empty()
    }
}

impl Journal {
    /// Stores the run's input for its next attempt, and gives the blob that the attempt is to read.
    pub async fn write_input(&self, head: &Head, run: &AgentRun) -> Result<Option<Id>> {
        let text = match &run.spec.input {
            Some(input) => input.text(),
            // Store an explicit null, or an earlier input would be taken for the latest.
            None if head.may_have_had_other_inputs(run) => "null",
            None => return Ok(None),
        };
        let blob = blob_id(run.owner_id(), run.metadata.generation.unwrap_or_default());
        self.write_blob(head.id, blob, Bytes::copy_from_slice(text.as_bytes())).await?;
        Ok(run.spec.input.is_some().then_some(blob))
    }

    /// The input of the latest attempt: null if it had none, and `None` if there has been no attempt.
    pub async fn latest_input(&self, head: &Head) -> Result<Option<Value>> {
        let ledger = &head.ledger;
        let names = self.store.list(&self.keys.blobs(head.id)).await?;
        let mut blobs: HashSet<Id> = names.iter().filter_map(|name| name.parse().ok()).collect();
        let mut inputs = Vec::new();
        for generation in 0..=MAX_GENERATIONS {
            if blobs.is_empty() {
                break;
            }
            for (order, owner) in ledger.former_owners.iter().chain([&ledger.owner]).enumerate() {
                inputs
                    .extend(blobs.take(&blob_id(owner, generation)).map(|blob| ((order, generation), blob)));
            }
        }
        let Some((_, blob)) = inputs.into_iter().max_by_key(|(age, _)| *age) else {
            let has_run = head.progress.steps > 0
                || ledger.bound.is_some()
                || ledger.past.iter().any(|past| past.bound.is_some());
            if has_run {
                // Fail if the first slot is gone: whatever deleted it will have deleted the input too.
                self.read_slot(ledger.own_first()).await?;
            }
            return Ok(has_run.then_some(Value::Null));
        };
        let input = serde_json::from_slice(&self.read_blob(head.id, blob).await?);
        Ok(Some(input.map_err(|_| Damage::corrupt(&self.keys.blob(head.id, blob), "holds no JSON"))?))
    }
}
