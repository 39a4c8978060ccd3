//! What `kubectl apply` refuses and accepts, and what `kubectl explain` says.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{Agent, World, assert_mentions, text};

fn agent() -> Agent {
    Agent::new("true")
}

#[track_caller]
fn assert_refused(world: &World, manifest: &Value, field: &str, reason: &str) {
    eprintln!("expecting a refusal of {field}");
    assert_mentions(&world.applying(manifest).refusal(), &[field, reason]);
}

#[test]
fn a_bad_spec_is_refused_with_the_field_and_the_reason() {
    let world = World::without_store();
    let duration = "must be a duration such as";
    let rule = |codes: Value, action: &str| json!({"failureRules": [{"exitCodes": codes, "action": action}]});
    for (spec, field, reason) in [
        (json!({"leaseDuration": "2s"}), "spec.leaseDuration", "must be at least 3s"),
        (json!({"leaseDuration": "15"}), "spec.leaseDuration", duration),
        (json!({"leaseDuration": 15}), "spec.leaseDuration", "must be of type string"),
        (json!({"startTimeout": "0s"}), "spec.startTimeout", "must be at least 1s"),
        (json!({"startTimeout": "0w0d"}), "spec.startTimeout", "must be at least 1s"),
        (json!({"startTimeout": "soon"}), "spec.startTimeout", duration),
        (json!({"backoff": {"initial": "-5s"}}), "spec.backoff.initial", duration),
        (json!({"backoff": {"max": "1 year"}}), "spec.backoff.max", duration),
        (json!({"backoff": {"factor": 0.5}}), "spec.backoff.factor", "greater than or equal to 1"),
        (json!({"budget": {"failures": -1}}), "spec.budget.failures", "greater than or equal to 0"),
        (json!({"budget": {"retries": 3}}), "spec.budget.retries", "unknown field"),
        (json!({"runId": "Orders_2026"}), "spec.runId", "must be a DNS label"),
        (json!({"agentContainer": "other"}), "spec.agentContainer", "must name one of"),
        (json!({"storeRef": {"name": "other/store"}}), "spec.storeRef.name", "should match"),
        (json!({"retention": {"onDelete": "Keep"}}), "spec.retention.onDelete", "Unsupported value"),
        (rule(json!([0]), "Fail"), "spec.failureRules[0].exitCodes[0]", "greater than or equal to 1"),
        (rule(json!([]), "Fail"), "spec.failureRules[0].exitCodes", "at least 1"),
        (rule(json!([2]), "Ignore"), "spec.failureRules[0].action", "Unsupported value"),
    ] {
        assert_refused(&world, &world.manifest(&agent().spec(spec)), field, reason);
    }
}

#[test]
fn a_bad_template_is_refused_with_the_field_and_the_reason() {
    let world = World::without_store();
    let (exposes, reserved) = ("read the runtime's credentials", "kept for what the operator adds");
    let init = Agent::container_running("agentrun", &["true"]);
    for (agent, field, reason) in [
        (agent().pod(json!({"shareProcessNamespace": true})), "shareProcessNamespace", exposes),
        (agent().pod(json!({"hostPID": true})), "hostPID", exposes),
        (agent().pod(json!({"hostNetwork": true})), "hostNetwork", "the whole node"),
        (agent().pod(json!({"restartPolicy": "Always"})), "restartPolicy", "must be Never"),
        (agent().pod(json!({"containers": []})), "containers", "at least 1"),
        (agent().pod(json!({"initContainers": [init]})), "initContainers[0].name", reserved),
        (agent().pod(json!({"volumes": [{"name": "agentrun-bin"}]})), "volumes[0].name", reserved),
        (agent().container(json!({"name": "agentrun"})), "containers[0].name", reserved),
        (agent().container(json!({"image": null})), "containers[0].image", "Required value"),
        (agent().container(json!({"comand": ["true"]})), "containers[0].comand", "unknown field"),
    ] {
        assert_refused(&world, &world.manifest(&agent), &format!("spec.template.spec.{field}"), reason);
    }

    let mut bare = world.manifest(&agent());
    bare["spec"] = json!({});
    assert_refused(&world, &bare, "spec.template", "Required value");
}

#[test]
fn a_bad_store_is_refused_with_the_field_and_the_reason() {
    let world = World::without_store();
    let encryption = |settings: Value| json!({"serverSideEncryption": settings});
    for (s3, field, reason) in [
        (json!({"bucket": "s3://runs"}), "bucket", "without s3://"),
        (json!({"bucket": null}), "bucket", "Required value"),
        (json!({"prefix": "a/../b"}), "prefix", "starts with a dot"),
        (json!({"endpoint": "s3:9000"}), "endpoint", "must be an http:// or https:// URL"),
        (json!({"endpoint": "http://user:password@s3:9000"}), "endpoint", "without a user name"),
        (json!({"region": "us east"}), "region", "should match"),
        (encryption(json!({"algorithm": "ROT13"})), "serverSideEncryption.algorithm", "Unsupported value"),
        (
            encryption(json!({"algorithm": "AES256", "kmsKeyId": "key"})),
            "serverSideEncryption.kmsKeyId",
            "aws:kms",
        ),
    ] {
        assert_refused(&world, &world.store(s3), &format!("spec.s3.{field}"), reason);
    }
}

#[test]
fn the_fields_that_locate_a_journal_cannot_be_changed() {
    let world = World::shared();
    let anonymous = agent().named("anonymous").spec(json!({"suspend": true}));
    let identified = anonymous.clone().named("identified").spec(json!({"runId": "one"}));
    world.submit(&anonymous);
    world.submit(&identified);

    for (manifest, field) in [
        (world.manifest(&identified.clone().spec(json!({"runId": "two"}))), "spec.runId"),
        (world.manifest(&identified.spec(json!({"runId": null}))), "spec.runId"),
        (world.manifest(&anonymous.clone().spec(json!({"runId": "two"}))), "spec.runId"),
        (world.manifest(&anonymous.spec(json!({"storeRef": {"name": "other"}}))), "spec.storeRef"),
        (world.store(json!({"bucket": "other"})), "spec.s3.bucket"),
        (world.store(json!({"prefix": "other"})), "spec.s3.prefix"),
        (world.store(json!({"prefix": null})), "spec.s3.prefix"),
    ] {
        assert_refused(&world, &manifest, field, "is immutable");
    }
}

#[test]
fn durations_are_taken_as_people_type_them() {
    let world = World::shared();
    let runs = [("90s", 90), ("1m30s", 90), ("1.5h", 5400), ("7d", 604_800), ("0d2m", 120)].map(|(typed, seconds)| {
        let spec = json!({"leaseDuration": typed, "startTimeout": typed, "backoff": {"initial": typed, "max": typed}});
        let name = format!("waits-{}", typed.replace('.', "-"));
        (world.submit(&Agent::new("exit 1").named(&name).spec(spec)), seconds)
    });

    for (run, seconds) in runs {
        let status = run.wait_for("back off", |status| status["nextAttemptAt"].is_string());
        let second = |time: &Value| text(time).parse::<Timestamp>().unwrap().as_second();
        let backoff = second(&status["nextAttemptAt"]) - second(&status.attempts()[0]["endedAt"]);
        // Jitter takes up to a fifth off, and both times are rounded.
        assert!((seconds * 4 / 5 - 2..=seconds + 2).contains(&backoff), "{} waits {backoff}s", run.name);
    }
}

#[test]
fn a_run_with_only_a_template_gets_the_documented_defaults() {
    let world = World::without_store();
    let mut spec = world.submit(&agent().spec(json!({"backoff": null}))).object().unwrap()["spec"].take();

    spec.as_object_mut().unwrap().remove("template");
    assert_eq!(spec["backoff"]["factor"].take().as_f64(), Some(2.0));
    let defaults = json!({
        "storeRef": {"name": "default"},
        "resumeOnly": false,
        "suspend": false,
        "leaseDuration": "15s",
        "startTimeout": "10m",
        "budget": {"failures": 6, "disruptions": 20, "deferrals": 50},
        "backoff": {"initial": "10s", "max": "5m", "factor": null},
        "retention": {"onDelete": "Retain"},
    });
    assert_eq!(spec, defaults);
}

#[test]
fn kubectl_explain_describes_the_fields() {
    let world = World::without_store();
    for (path, phrase) in [
        ("agentrun", "checkpoint"),
        ("agentrun.spec.leaseDuration", "silent"),
        ("agentrun.spec.budget.disruptions", "eviction"),
        ("agentrun.status.attempts.charge", "budget"),
        ("checkpointstore.spec.s3.credentialsSecretRef", "AWS_ACCESS_KEY_ID"),
    ] {
        assert_mentions(&world.kubectl("explain").arg(path).run(), &[phrase]);
    }
}
