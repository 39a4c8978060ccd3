//! A run that cannot use its store, or one of its names, escalates or gets round that.

use serde_json::json;

use crate::support::{Agent, Kind, Mode, Proxy, STEADY, Spent, World, assert_mentions, name_of, text};

pub fn world_behind(proxy: &Proxy) -> World {
    let world = World::without_store();
    world.apply_credentials(json!({}));
    world.apply_store(json!({"endpoint": proxy.endpoint()}));
    world.wait_for_store("True");
    world
}

#[test]
fn a_pod_that_cannot_write_to_a_ready_store_escalates_and_frees_its_place() {
    let proxy = Proxy::start(Mode::Faithful);
    let world = world_behind(&proxy);
    let queue = json!({"concurrency": {"key": "one", "limit": 1}});
    let cut =
        world.submit(&Agent::new(STEADY).named("cut").spec(queue.clone()).spec(json!({"runId": "cut"})));
    cut.heard("saved:1");
    cut.edit(json!({"startTimeout": "10s"}));
    let next = world.submit(&Agent::new("save 1").named("next").spec(queue));

    proxy.set(Mode::Deny { method: "PUT", under: "/cut/" });
    assert_mentions(cut.escalated("StartFailed").message(), &["AccessDenied"]);
    next.succeeded();
    assert_eq!(world.wait_for_store("True"), "Probed");

    proxy.set(Mode::Faithful);
    cut.open("finish");
    cut.edit(json!({"startTimeout": "10m"}));
    assert_eq!(cut.succeeded().spent(), Spent::NOTHING);
}

#[test]
fn a_fault_that_runs_meet_is_soon_in_the_stores_status_and_the_deadline_holds_through_it() {
    let proxy = Proxy::start(Mode::Faithful);
    let world = world_behind(&proxy);
    let run = world.submit(&Agent::new(STEADY));
    run.heard("saved:1");

    // The listing by which a Ready store is checked goes on passing.
    proxy.set(Mode::Deny { method: "PUT", under: "/" });
    assert_eq!(world.wait_for_store("False"), "AccessDenied");
    run.edit(json!({"budget": {"deadline": "1s"}}));
    assert_mentions(run.escalated("ResourceBudgetExhausted").message(), &["deadline", "AccessDenied"]);
    run.wait_until_no_pod_runs();

    proxy.set(Mode::Faithful);
    run.open("finish");
    run.edit(json!({"budget": {"deadline": "1h"}}));
    assert_eq!(run.succeeded().spent(), Spent::NOTHING);
}

#[test]
fn a_store_that_refuses_deletions_gets_no_object_until_it_is_mended() {
    let (world, proxy) = (World::without_store(), Proxy::start(Mode::Deny { method: "DELETE", under: "/" }));
    world.bucket().create();
    world.apply_credentials(json!({}));
    world.apply_store(json!({"endpoint": proxy.endpoint()}));
    assert_eq!(world.wait_for_store("False"), "AccessDenied");
    assert_eq!(proxy.take_puts().len(), 0);

    proxy.set(Mode::Faithful);
    world.wait_for_store("True");
}

#[test]
fn a_pod_name_that_is_taken_is_passed_over() {
    let world = World::shared();
    let run = world.submit(&Agent::new("first_attempt || exit 0; gate fail; exit 1"));
    let taken = format!("{}2", name_of(&run.pod()).strip_suffix('1').unwrap());
    let mut spec = world.manifest(&Agent::new(""))["spec"]["template"]["spec"].clone();
    spec["nodeSelector"] = json!({"absent": "true"});
    world.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": taken}, "spec": spec}));

    run.open("fail");
    let status = run.succeeded();
    assert_eq!(
        (status.endings(), status.spent()),
        (vec!["Error", "Replaced", "Completed"], Spent::failures(1))
    );
    assert_mentions(text(&status.attempts()[1]["message"]), &[&taken]);
}

#[test]
fn a_service_account_that_is_in_the_way_is_reported_until_it_is_deleted() {
    let world = World::shared();
    let run = world.submit(&Agent::new("first_attempt || exit 0; gate fail; exit 1"));
    run.pod();
    let account = run.owned(Kind::ServiceAccount).unwrap().remove(0);
    world.kubectl("annotate serviceaccount").arg(name_of(&account)).arg("agentrun.dev/run-uid-").run();

    run.open("fail");
    run.blocked("NameTaken", &["ServiceAccount", name_of(&account)]);
    world.kubectl("delete serviceaccount --cascade=foreground").arg(name_of(&account)).run();
    run.succeeded();
}
