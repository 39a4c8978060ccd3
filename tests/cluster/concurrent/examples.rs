//! The files of `examples/`, as they are. Their placeholder keys are the test cluster's own.

use std::{fs, path::Path};

use crate::support::{Command, Kind, Spent, World, name_of};

#[test]
fn every_example_runs_to_success() {
    let world = World::without_store();
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    Command::new(root.join("hack/s3-service")).arg(&world.namespace).run();

    for file in fs::read_dir(root.join("examples")).unwrap() {
        world.kubectl("apply --filename").arg(file.unwrap().path()).run();
    }

    world.wait_for_store("True");
    for object in world.list(Kind::Run, "").unwrap() {
        assert_eq!(world.run(name_of(&object)).succeeded().spent(), Spent::NOTHING, "{}", name_of(&object));
    }
    assert_eq!(world.run("counter").succeeded()["outputs"]["sum"], 2870);
}
