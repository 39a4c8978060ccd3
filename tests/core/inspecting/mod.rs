//! What a person can read of a journal, through the reader that every view shares.

mod events;
mod inputs;
mod past;
mod sample;
mod timeline;

use std::{collections::BTreeMap, sync::Arc};

use agentrun::{
    inspect::{Bucket, Reader, Showing},
    store::Store,
};

use crate::support::run::RUN_ID;

const ALL: Showing = Showing { reveal: true, limit: usize::MAX };

fn bucket(store: Arc<dyn Store>) -> Bucket {
    Bucket::new("team", "default", store, "prod")
}

async fn reader(store: Arc<dyn Store>) -> Reader {
    let bucket = bucket(store);
    let run = bucket.past_run(RUN_ID).await.unwrap();
    Reader::open(bucket, &run).await.unwrap()
}

/// The texts of the last entry about `key`, by name. A part that has none is left out.
async fn texts(reader: &Reader, key: &str, showing: Showing) -> BTreeMap<String, String> {
    let details = reader.details(&reader.entries_about(key, true).pop().unwrap(), showing).await.unwrap();
    details.parts.into_iter().filter_map(|part| Some((part.name, part.text?))).collect()
}

async fn raw(reader: &Reader, key: &str, part: &str) -> String {
    let entry = reader.entries_about(key, true).pop().unwrap();
    String::from_utf8(reader.raw_part(&entry, part, true).await.unwrap().into()).unwrap()
}
