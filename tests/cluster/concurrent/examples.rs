//! The files of `examples/`, as they are. Their placeholder keys are the test cluster's own.

use std::{fs, path::Path};

use crate::support::{Command, Kind, Spent, World, administrator, name_of};

#[test]
fn every_example_runs_to_success() {
    let world = World::without_store();
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    Command::new(root.join("hack/s3-service")).arg(&world.namespace).run();

    // This leaves out the folder of decisions.
    world.kubectl("apply --filename examples").run();

    world.wait_for_store("True");
    let asking = world.run("refund").waiting("AwaitingApproval");
    let approval = fs::read_to_string(root.join("examples/decisions/approve.yaml")).unwrap();
    let approval = approval
        .replace("REQUEST_ID", asking.request("refund/order-17"))
        .replace("USER_NAME", administrator());
    world.kubectl("create --filename -").input(approval).run();

    for object in world.list(Kind::Run, "").unwrap() {
        assert_eq!(world.run(name_of(&object)).succeeded().spent(), Spent::NOTHING, "{}", name_of(&object));
    }
    assert_eq!(world.run("counter").succeeded()["outputs"]["sum"], 2870);
    assert_eq!(world.run("refund").succeeded()["outputs"]["refunded"], 42);
}
