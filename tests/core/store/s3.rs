//! `S3Store` against a real MinIO server: a refusal is never taken for an absent key.

use std::time::Duration;

use agentrun::{
    store::{ErrorKind, Keys, S3Access, S3Store, Store, probe},
    util::ambient::Id,
};
use serde_json::json;
use tokio::sync::OnceCell;

use crate::support::{assert_mentions, run::from_json};

const BUCKET: &str = "store-contract";

fn setting(name: &str) -> String {
    let name = format!("AGENTRUN_TEST_S3_{name}");
    std::env::var(&name).unwrap_or_else(|_| panic!("{name} is not set; run the tests with `make test`"))
}

async fn connect(bucket: &str, access_key: &str, secret_key: &str) -> S3Store {
    connect_to(&setting("ENDPOINT"), bucket, access_key, secret_key).await
}

pub async fn connect_to(endpoint: &str, bucket: &str, access_key: &str, secret_key: &str) -> S3Store {
    let spec = from_json(json!({"bucket": bucket, "endpoint": endpoint, "forcePathStyle": true}));
    let keys = Keys::from_entries(|name| match name {
        "AWS_ACCESS_KEY_ID" => Some(access_key.into()),
        "AWS_SECRET_ACCESS_KEY" => Some(secret_key.into()),
        _ => None,
    });
    let access = S3Access { keys: keys.unwrap(), ..S3Access::default() };
    S3Store::connect(&spec, access, Duration::from_secs(60)).await.unwrap()
}

pub async fn bucket() -> S3Store {
    static CREATED: OnceCell<()> = OnceCell::const_new();
    let store = connect(BUCKET, &setting("ACCESS_KEY"), &setting("SECRET_KEY")).await;
    CREATED.get_or_init(async || store.create_bucket().await.unwrap()).await;
    store
}

async fn assert_every_request_fails(store: &S3Store, kind: ErrorKind, bucket: &str) {
    let errors = [
        store.get("a/key").await.unwrap_err(),
        store.create("a/key", "x".into()).await.unwrap_err(),
        store.put("a/key", "x".into()).await.unwrap_err(),
        store.delete("a/key").await.unwrap_err(),
        store.list("a/").await.unwrap_err(),
        probe(store, "a/", Id::default()).await.unwrap_err(),
    ];
    for error in errors {
        assert_eq!(error.kind, kind, "{error}");
        assert_mentions(&error.message, bucket);
    }
}

#[tokio::test]
async fn a_missing_bucket_is_an_error() {
    let store = connect("never-created", &setting("ACCESS_KEY"), &setting("SECRET_KEY")).await;
    assert_every_request_fails(&store, ErrorKind::BucketNotFound, "never-created").await;
}

#[tokio::test]
async fn wrong_keys_are_an_error() {
    bucket().await;
    for (access_key, secret_key) in
        [(&*setting("ACCESS_KEY"), "mistyped"), ("mistyped", &setting("SECRET_KEY"))]
    {
        let store = connect(BUCKET, access_key, secret_key).await;
        assert_every_request_fails(&store, ErrorKind::AccessDenied, BUCKET).await;
    }
}

#[tokio::test]
async fn creating_a_bucket_again_succeeds() {
    assert_eq!(bucket().await.create_bucket().await, Ok(()));
}
