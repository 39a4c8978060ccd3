//! What `agentrun step` makes of output that outlives its command, or is very large.

use std::process::Output;

use serde_json::json;

use crate::support::{
    PATIENCE,
    agent::Agent,
    assert_mentions,
    command::{assert_complains, assert_prints},
    eventually,
    scene::{Scene, effect},
};

/// Runs a script with the program as `$0`, in 1 GiB.
async fn shell(agent: &Agent, folder: &std::path::Path, script: &str) -> Output {
    let mut shell = tokio::process::Command::new("bash");
    shell.args(["-c", &format!("ulimit -d 1048576; {script}"), env!("CARGO_BIN_EXE_agentrun")]);
    shell.env("AGENTRUN_URL", &agent.url).current_dir(folder).kill_on_drop(true);
    tokio::time::timeout(PATIENCE, shell.output()).await.unwrap().unwrap()
}

/// Prints a line and leaves a process that, once told to, writes far more than a pipe holds.
const SERVER: &str = "(until [ -e go ] || [ ! -d $PWD ]; do sleep 0.02; done; \
                      head -c 1000000 /dev/zero && echo more && touch unharmed) 2>/dev/null & echo started";

#[tokio::test]
async fn a_step_and_a_probe_return_when_their_command_exits_and_its_child_lives_on() {
    let scene = Scene::new().await;
    let first = scene.agent().await;
    first.ask(&effect("probed", "reconcile")).await;
    let agent = scene.next().await;
    scene.pass(61);
    let probing = r#"probed --input '{"amount":5}' --effect reconcile --timeout 1m --probe"#;
    for step in [format!("plain -- sh -c '{SERVER}'"), format!("{probing} '{SERVER}' -- false")] {
        let folder = tempfile::tempdir().unwrap();
        let output = shell(&agent, folder.path(), &format!(r#""$0" step {step}"#)).await;
        assert_mentions(&String::from_utf8_lossy(&output.stderr), "what it writes there is dropped");
        assert_prints(output, 0, "started\n");
        std::fs::write(folder.path().join("go"), "").unwrap();
        eventually("the child has written", async || folder.path().join("unharmed").exists()).await;
    }
    assert_eq!(agent.begin("plain", json!(null)).await["result"], "started\n");
}

#[tokio::test]
async fn output_that_escapes_past_the_limit_is_recorded_as_base64() {
    let (agent, folder) = (Scene::new().await.agent().await, tempfile::tempdir().unwrap());
    for command in ["head -c 51M /dev/zero", "false"] {
        let script = format!(r#""$0" step a -- {command} | cmp - <(head -c 51M /dev/zero)"#);
        assert_prints(shell(&agent, folder.path(), &script).await, 0, "");
    }
}

#[tokio::test]
async fn an_effect_whose_output_fits_in_no_form_is_refused_and_stays_in_doubt() {
    let (scene, folder) = (Scene::new().await, tempfile::tempdir().unwrap());
    let script =
        r#""$0" step a --effect once --not-applied-code 1 -- sh -c 'printf "\377"; head -c 226M /dev/zero'"#;
    assert_complains(shell(&scene.agent().await, folder.path(), script).await, 1, "the limit of 300 MiB");
    assert_eq!(scene.unresolved().await, ["a"]);
}
