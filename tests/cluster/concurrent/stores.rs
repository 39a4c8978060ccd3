//! No run starts on a store that does not work. The cause is in status, and clears by itself.

use serde_json::{Value, json};

use crate::support::{Agent, Kind, Mode, Proxy, Run, Spent, TlsStore, World, assert_mentions, merged};

fn world_with_store(changes: Value) -> World {
    let world = World::without_store();
    world.apply_credentials(json!({}));
    world.apply_store(changes);
    world
}

/// Submits a run, which must report the store's own reason and get no pod.
#[track_caller]
fn submit_blocked<'a>(world: &'a World, reason: &str, phrases: &[&str]) -> Run<'a> {
    let run = world.submit(&Agent::new("save 1"));
    assert_eq!(run.blocked(reason, phrases).phase(), "Pending");
    assert_eq!(world.wait_for_store("False"), reason);
    assert_eq!(run.owned(Kind::Pod).unwrap().len(), 0);
    run
}

#[track_caller]
fn assert_clears(world: &World, run: &Run) {
    world.wait_for_store("True");
    let status = run.succeeded();
    assert_eq!(status.endings(), ["Completed"]);
    assert_eq!(status.spent(), Spent::NOTHING);
}

#[test]
fn a_missing_store_is_reported_until_it_exists() {
    let world = World::without_store();
    let run = world.submit(&Agent::new("save 1"));
    run.blocked("StoreNotFound", &["default"]);

    world.apply_credentials(json!({}));
    world.apply_store(json!({}));
    assert_clears(&world, &run);
}

#[test]
fn a_missing_secret_is_reported_until_it_exists() {
    let world = World::without_store();
    world.apply_store(json!({}));
    let run = submit_blocked(&world, "SecretNotFound", &["s3"]);

    world.apply_credentials(json!({}));
    assert_clears(&world, &run);
}

#[test]
fn a_secret_that_lacks_a_key_is_reported_until_it_has_it() {
    let world = World::without_store();
    world.apply_credentials(json!({"AWS_SECRET_ACCESS_KEY": null}));
    world.apply_store(json!({}));
    let run = submit_blocked(&world, "SecretInvalid", &["AWS_SECRET_ACCESS_KEY"]);

    world.apply_credentials(json!({}));
    assert_clears(&world, &run);
}

#[test]
fn wrong_keys_are_reported_without_being_shown_until_they_are_right() {
    let world = World::without_store();
    world.apply_credentials(json!({"AWS_SECRET_ACCESS_KEY": "a-mistyped-key"}));
    world.apply_store(json!({}));
    let run = submit_blocked(&world, "AccessDenied", &["credentials"]);
    assert!(
        !world
            .kubectl("get agentruns,checkpointstores,events --output json")
            .run()
            .contains("a-mistyped-key")
    );

    world.apply_credentials(json!({}));
    assert_clears(&world, &run);
}

#[test]
fn a_missing_bucket_is_reported_until_it_exists() {
    let world = world_with_store(json!({"createBucket": false}));
    let run = submit_blocked(&world, "BucketNotFound", &[&world.namespace]);

    world.bucket().create();
    assert_clears(&world, &run);
}

#[test]
fn a_server_that_is_down_is_reported_until_it_answers() {
    let proxy = Proxy::start(Mode::Down);
    let world = world_with_store(json!({"endpoint": proxy.endpoint()}));
    let run = submit_blocked(&world, "StoreUnavailable", &[&proxy.endpoint()]);

    proxy.set(Mode::Faithful);
    assert_clears(&world, &run);
}

#[test]
fn a_server_that_ignores_conditional_writes_is_not_used_until_it_honours_them() {
    let world = World::without_store();
    let bucket = world.bucket();
    bucket.create();
    bucket.allow_anonymous_writes();
    let proxy = Proxy::start(Mode::IgnoreConditions);
    world.apply_credentials(json!({}));
    world.apply_store(json!({"endpoint": proxy.endpoint()}));
    let run = submit_blocked(&world, "ConditionalWritesBroken", &["If-None-Match"]);

    proxy.set(Mode::Faithful);
    assert_clears(&world, &run);
}

#[test]
fn the_operator_lends_its_identity_to_no_store_that_the_chart_does_not_name() {
    let world = world_with_store(json!({"credentialsSecretRef": null}));
    let run = submit_blocked(&world, "IdentityNotAllowed", &["credentialsSecretRef"]);

    world.apply_store(json!({}));
    assert_clears(&world, &run);
}

#[test]
fn a_store_that_hangs_does_not_hold_up_runs_on_another() {
    let world = World::shared();
    let proxy = Proxy::start(Mode::Faithful);
    world.apply(&merged(
        world.store(json!({"endpoint": proxy.endpoint()})),
        json!({"metadata": {"name": "hung"}}),
    ));
    world.kubectl("wait checkpointstore/hung --for=condition=Ready --timeout=90s").run();
    proxy.set(Mode::Hung);
    let stuck =
        world.submit(&Agent::new("save 1").named("stuck").spec(json!({"storeRef": {"name": "hung"}})));
    proxy.wait_until_holding();

    world.submit(&Agent::new("save 1").named("healthy")).succeeded();
    stuck.blocked("StoreUnavailable", &[]);

    proxy.set(Mode::Faithful);
    assert_eq!(stuck.succeeded().spent(), Spent::NOTHING);
}

#[test]
fn a_private_authority_is_trusted_only_through_the_bundle_and_objects_are_encrypted_on_request() {
    let world = World::without_store();
    let server = TlsStore::start();
    let untrusted = json!({"endpoint": server.endpoint, "serverSideEncryption": {"algorithm": "AES256"}});
    world.apply_credentials(json!({}));
    world.apply_store(untrusted.clone());
    let run = submit_blocked(&world, "StoreUnavailable", &["certificate"]);

    world.apply_store(merged(untrusted, json!({"caBundleRef": {"name": "private-ca"}})));
    run.blocked("CaBundleNotFound", &["private-ca"]);

    let data = json!({"ca.crt": server.authority()});
    world.apply(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "private-ca"}, "data": data}),
    );
    assert_clears(&world, &run);

    // Some slots are the operator's, and some the runtime's.
    let (status, bucket) = (run.succeeded(), world.bucket());
    let slots = status["journal"]["slot"].as_u64().unwrap();
    assert!(slots > 1);
    for slot in 1..=slots {
        let key = bucket.key(status["runId"].as_str().unwrap(), &format!("slots/00000000/{slot:012}"));
        assert_mentions(&server.headers(&world.namespace, &key), &["x-amz-server-side-encryption: aes256"]);
    }
}
