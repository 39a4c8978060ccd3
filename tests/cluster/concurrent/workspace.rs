//! What a workspace costs its pod.

use serde_json::json;

use crate::support::{Agent, World};

#[test]
fn a_file_is_saved_and_restored_without_being_held_in_memory() {
    const BYTES: u64 = 128 << 20;
    let world = World::shared();
    let script = format!(
        r#"
        if first_attempt; then head -c {BYTES} /dev/urandom >/repo/large; save 1; fi
        md5sum /repo/large | report "sum:$AGENTRUN_ATTEMPT"
        gate "leave-$AGENTRUN_ATTEMPT"
        ! first_attempt
        "#
    );
    let run = world.submit(&Agent::new(&script).spec(json!({"workspace": {"path": "/repo"}})));

    let [saved, restored] = [1, 2].map(|attempt| {
        let sum = run.heard(&format!("sum:{attempt}")).body;
        run.wait_for("show the attempt", |status| status["attempt"] == attempt);
        for sidecar in ["agentrun", "agentrun-files"] {
            let peak = run.container(sidecar).peak_memory();
            assert!(peak < BYTES, "{sidecar} held {peak} bytes in attempt {attempt}");
        }
        run.open(&format!("leave-{attempt}"));
        sum
    });
    assert!(saved.contains("/repo/large"), "{saved}");
    assert_eq!(restored, saved);
    run.succeeded();
}
