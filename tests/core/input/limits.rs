//! Each limit of `docs/limits.md` may be reached, and is named past that. Those on names, nesting
//! and outputs in a call are in `protocol::bodies`.

use serde_json::{Value, json};

use crate::support::{
    agent::Agent,
    assert_mentions,
    command::{assert_complains, assert_prints, dry_run, launch, local, manifest},
    data::nested,
    scene::{Scene, effect},
};

async fn agent() -> Agent {
    Scene::new().await.agent().await
}

fn text(json_len: usize) -> String {
    "x".repeat(json_len - 2)
}

fn names(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| number.to_string())
}

#[tokio::test]
async fn each_limit_of_a_call_is_named_and_may_be_reached() {
    type Body = fn(usize) -> Value;
    let saving = "/v1/checkpoints";
    let cases: [(&str, Body, usize, u16, &str); 10] = [
        ("/v1/steps/begin", |n| json!({"key": "a", "input": text(n)}), 8 << 20, 413, "8 MiB"),
        (
            "/v1/steps/begin",
            |n| json!({"key": "a", "effect": "once", "uses": vec!["seen"; n]}),
            64,
            413,
            "is 64",
        ),
        ("/v1/steps/begin", |n| json!({"key": "a", "maxAge": format!("{n}d")}), 36_500, 400, "100 years"),
        (
            "/v1/waits",
            |n| json!({"key": "a", "kind": "approval", "subject": 1, "details": text(n - 1)}),
            1 << 20,
            413,
            "1 MiB",
        ),
        (
            "/v1/values",
            |n| json!({"puts": [{"key": "a"}], "deletes": vec!["b"; n - 1]}),
            1000,
            413,
            "is 1000",
        ),
        ("/v1/values", |n| json!({"deletes": vec!["b"; n]}), 1000, 413, "is 1000"),
        ("/v1/values", |n| json!({"puts": [{"key": "k".repeat(n)}]}), 512, 413, "512 bytes"),
        (
            saving,
            |n| json!({"step": "s", "state": 1, "usage": Value::from_iter(names(n).map(|name| (name, 1)))}),
            32,
            413,
            "is 32",
        ),
        (saving, |n| json!({"step": "s", "state": 1, "usage": {"c".repeat(n): 1}}), 63, 400, "63 bytes"),
        (saving, |n| json!({"step": "s", "state": 1, "usage": {"c": n}}), 1_000_000_000_000_000, 400, "1e15"),
    ];
    for (path, body, limit, status, named) in cases {
        let agent = agent().await;
        agent.step("seen", Value::Null, json!(1)).await;
        let code = if status == 413 { "tooLarge" } else { "badRequest" };
        agent.post(path, body(limit + 1)).await.assert_refused(status, code, named);
        agent.post(path, body(limit)).await.ok();
    }
}

#[tokio::test]
async fn a_list_far_past_its_limit_is_refused_and_not_cut_short() {
    let (agent, many) = (agent().await, names(5000).collect::<Vec<_>>());
    let puts: Vec<_> = many.iter().map(|key| json!({"key": key})).collect();
    for (path, body, named) in [
        ("/v1/values", json!({"deletes": many}), "is 1000"),
        ("/v1/values", json!({"puts": puts}), "is 1000"),
        ("/v1/values", json!({"usage": Value::from_iter(many.iter().map(|name| (name, 1)))}), "is 32"),
        ("/v1/steps/begin", json!({"key": "a", "effect": "once", "uses": many}), "is 64"),
    ] {
        agent.post(path, body).await.assert_refused(413, "tooLarge", named);
    }
}

#[tokio::test]
async fn at_256_unresolved_effects_a_new_one_is_refused_and_the_others_go_on() {
    let agent = agent().await;
    let begin = async |key: &str| agent.post("/v1/steps/begin", effect(key, "idempotent")).await;
    for key in names(256) {
        assert_eq!(begin(&key).await.ok()["action"], "run");
    }
    begin("more").await.assert_refused(400, "badRequest", "the limit is 256");
    agent.finish(&begin("0").await.ok(), json!(1)).await.ok();
    assert_eq!(begin("more").await.ok()["action"], "run");
}

#[tokio::test]
async fn at_64_pending_waits_a_new_one_is_refused_and_the_others_go_on() {
    let agent = agent().await;
    let wait = async |key: &str| agent.post("/v1/waits", json!({"key": key, "kind": "signal"})).await;
    for key in names(64) {
        wait(&key).await.ok();
    }
    wait("more").await.assert_refused(413, "tooLarge", "the limit is 64");
    assert_eq!(wait("0").await.ok()["action"], "stop");
}

#[tokio::test]
async fn a_page_ends_at_1000_items_or_16_mib() {
    let agent = agent().await;
    agent.get("/v1/values?limit=1001").await.assert_refused(400, "badRequest", "1 to 1000");
    for (first, items) in [((16 << 20) - 1, 2), (16 << 20, 1)] {
        agent.put("a", &vec![0; first]).await;
        agent.put("b", b"1").await;
        let page = agent.get("/v1/values?limit=1000&values=true").await.ok();
        assert_eq!((page["items"].as_array().unwrap().len(), &page["more"]), (items, &json!(items == 1)));
    }
}

#[tokio::test]
async fn in_a_very_large_body_only_the_agents_data_may_be_large() {
    let (agent, large) = (agent().await, text(33 << 20));
    for (path, body, field) in [
        ("/v1/fail", r#"{"class":"final","message":"@"}"#, "message"),
        ("/v1/values", r#"{"puts":[{"key":"@"}]}"#, "puts.key"),
        ("/v1/values", r#"{"usage":{"state":"@"}}"#, "usage.state"),
        ("/v1/checkpoints", r#"{"@":1}"#, "a field's name"),
    ] {
        let named = format!("{field} is over the limit of 64 KiB");
        agent.send(path, &[], body.replace('@', &large)).await.assert_refused(413, "tooLarge", &named);
    }
    let batch =
        format!(r#"{{"puts":[{{"key":"a","value":"{large}"}}],"checkpoint":{{"step":"s","state":1}}}}"#);
    agent.send("/v1/values", &[], batch).await.ok();
}

#[tokio::test]
async fn a_long_message_is_cut() {
    let scene = Scene::new().await;
    scene.agent().await.post("/v1/fail", json!({"class": "final", "message": text(5000)})).await.ok();
    assert_eq!(json!(scene.head().await.ledger.verdict)["fail"]["message"].as_str().unwrap().len(), 1000);
}

#[tokio::test]
async fn the_verbs_read_no_more_than_a_body_can_hold() {
    let agent = agent().await;
    let verb = |script: &'static str| {
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-c", script, env!("CARGO_BIN_EXE_agentrun")]).env("AGENTRUN_URL", &agent.url).output()
    };
    assert_complains(verb(r#""$0" checkpoint a </dev/zero"#).await.unwrap(), 1, "the limit of 300 MiB");
    let step = verb(r#""$0" step a -- sh -c 'head -c 301M /dev/zero && echo unharmed >&2'"#).await.unwrap();
    assert_mentions(&String::from_utf8_lossy(&step.stderr), "unharmed");
    assert_complains(step, 1, "the limit of 300 MiB");
    assert_prints(launch(Some(&agent.url), &["step", "a", "--", "echo", "again"], b"").await, 0, "again\n");
}

/// What the plugin makes of a manifest.
async fn submit(manifest: &str, flags: &[&str]) -> std::process::Output {
    dry_run(&[&["-f", "-"], flags].concat(), manifest.as_bytes()).await
}

#[tokio::test]
async fn each_limit_of_a_manifest_is_named_and_may_be_reached() {
    type Text = fn(usize) -> String;
    fn padded(len: usize) -> String {
        let start = r#"{"apiVersion":"agentrun.dev/v1alpha1","kind":"AgentRun"}"#;
        start.to_owned() + &" ".repeat(len - start.len())
    }
    /// A first document that is left aside.
    fn after(other: String) -> String {
        format!("{other}\n---\n{}", manifest("1"))
    }
    let cases: [(Text, usize, &str); 6] = [
        (padded, 6 << 20, "6 MiB"),
        (|n| manifest(&nested(n - 2)), 64, "64 levels"),
        (|n| format!(r#"{{"a":{}}}{}"#, nested(n - 1), padded(100)), 127, "127 levels"),
        (|n| "a: 1\n---\n".repeat(n - 1) + &manifest("1"), 1024, "1024 documents"),
        (|n| after(format!("[&a 1{}]", ",*a".repeat(n))), 50_000, "50000 aliases"),
        (|n| after(format!("[&a {{}}{}]", ",{<<: *a}".repeat(n))), 10_000, "10000 merge keys"),
    ];
    for (text, limit, named) in cases {
        assert_complains(submit(&text(limit + 1), &[]).await, 1, named);
        let output = submit(&text(limit), &[]).await;
        assert!(output.status.success(), "{named}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

#[tokio::test]
async fn json_in_a_flag_may_be_127_levels_deep() {
    let flags = |levels: usize| {
        [
            ("--input", nested(levels)),
            ("--set", format!("input={}", nested(levels))),
            ("--set", vec!["a"; levels].join(".") + "=1"),
        ]
    };
    for ((flag, at), (_, past)) in flags(127).into_iter().zip(flags(128)) {
        assert!(submit(&manifest("1"), &[flag, &at]).await.status.success());
        let output = submit(&manifest("1"), &[flag, &past]).await;
        assert!(!output.status.success());
        assert_mentions(&String::from_utf8_lossy(&output.stderr), "127 levels");
    }
}

#[tokio::test]
async fn a_decisions_value_may_have_256_kib() {
    let folder = tempfile::tempdir().unwrap();
    let waiting = local(folder.path(), &["--no-wait", "--", "agentrun", "signal", "go"]).await;
    assert_eq!(waiting.status.code(), Some(4), "{waiting:?}");
    let signal = async |len| {
        std::fs::write(folder.path().join("value"), json!(text(len)).to_string()).unwrap();
        local(folder.path(), &["signal", "--value", "@value"]).await
    };
    assert_complains(signal((256 << 10) + 1).await, 1, "256 KiB");
    assert!(signal(256 << 10).await.status.success());
}
