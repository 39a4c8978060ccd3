//! What a workspace costs its pod, and how the pod saves it.

use serde_json::json;

use crate::support::{Agent, Command, Kind, World, assert_mentions, cluster::client};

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

/// The image's own entrypoint, or none, runs what `args` names.
fn without_command(script: &str) -> Agent {
    let script = format!("PATH=/agentrun/bin:$PATH; cd /repo; {script}");
    Agent::new("").container(json!({"command": null, "args": ["sh", "-euc", script]}))
}

/// As a replay of the run's export finds it.
fn saved_file(world: &World, run: &str, name: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let export = folder.path().join("export");
    let plugin = client(env!("CARGO_BIN_EXE_kubectl-agentrun"));
    plugin.words(&format!("export --namespace {} {run}", world.namespace)).arg(&export).run();
    let replay = Command::new(env!("CARGO_BIN_EXE_agentrun")).words("local --replay").arg(&export);
    replay.words("-- sh -c").arg(format!("cat $AGENTRUN_WORKSPACE/{name}")).run()
}

#[test]
fn an_exit_with_0_saves_the_files_or_is_no_success() {
    let world = World::shared();
    let spec = json!({"workspace": {"path": "/repo"}, "budget": {"failures": 0}});
    let submit =
        |name: &str, agent: Agent| world.submit(&agent.named(name).spec(spec.clone()).grace_seconds(30));
    let (writes, spoils) = ("echo last >/repo/last", "touch /repo/closed; chmod 0 /repo/closed");
    let saved = [submit("supervised", Agent::new(writes)), submit("entrypoint", without_command(writes))];
    let unsaved =
        [submit("supervised-bad", Agent::new(spoils)), submit("entrypoint-bad", without_command(spoils))];
    for run in saved {
        run.succeeded();
        assert_eq!(saved_file(&world, &run.name, "last").trim(), "last");
    }
    for run in unsaved {
        let status = run.escalated("FailureBudgetExhausted");
        assert_mentions(&status["attempts"].to_string(), &["its files were not saved", "closed"]);
    }
}

#[test]
fn a_writer_that_never_rests_is_paused_and_its_files_agree_after_a_crash() {
    let world = World::shared();
    // The shell that writes is the agent's first process. At any instant `b` is `a`, or one behind.
    let script = r#"
        cd /repo
        if first_attempt; then
            head -c 8000000 /dev/zero | tee a >b
            { until [ -e begun ]; do sleep 0.05; done; save 1; save 2; touch /tmp/saved; } &
            n=1000000000
            until [ -e /tmp/saved ]; do n=$((n + 1)); echo $n 1<>a; echo $n 1<>b; : >>begun; done
            exit 1
        fi
        agentrun complete "{\"apart\": $(($(head -n 1 a) - $(head -n 1 b)))}"
    "#;
    let run = world.submit(&Agent::new(script).spec(json!({"workspace": {"path": "/repo"}})));
    let status = run.succeeded();
    assert!(matches!(status["outputs"]["apart"].as_i64(), Some(0 | 1)), "{}", status["outputs"]);
}

#[test]
fn a_volume_inside_or_above_the_workspace_is_warned_of() {
    let world = World::shared();
    let mounts = ["/data", "/data/repo/out", "/data/repo/cache"]
        .map(|path| json!({"name": path.rsplit('/').next(), "mountPath": path}));
    let volumes = mounts.each_ref().map(|mount| json!({"name": mount["name"], "emptyDir": {}}));
    let agent =
        Agent::new("true").container(json!({"volumeMounts": mounts})).pod(json!({"volumes": volumes}));
    let run = world.submit(&agent.spec(json!({"workspace": {"path": "/data/repo", "exclude": ["cache"]}})));
    run.succeeded();
    let events = world.list(Kind::Event, "").unwrap();
    let warnings = events
        .iter()
        .filter(|it| it["reason"] == "WorkspaceOverlap" && it["involvedObject"]["name"] == run.name);
    let said = warnings.map(|event| event["message"].to_string()).collect::<String>();
    assert_mentions(&said, &["hides what the volume data has", "the volume out is mounted inside"]);
    assert!(!said.contains("cache"), "{said}");
}
