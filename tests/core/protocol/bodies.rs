//! What a body may look like, and what is said about one that is wrong.

use serde_json::{Value, json};

use crate::support::{
    agent::replay,
    data::nested,
    run::{Run, node_loss},
};

#[tokio::test]
async fn states_and_results_come_back_byte_for_byte() {
    let values = [
        "123456789012345678901234567890123456789",
        "[1.10, 1e400, -0, 1E+2]",
        r#"{"z":1,"a":2,"z":3}"#,
        r#""\u00e9 é \/ \ud83d\ude00 \ud800 \u0000""#,
        "{ \"spaced\" :\r\n\t[ ] }",
        "null",
        &nested(100_000),
    ];
    for value in values {
        let run = Run::new().await;
        let first = run.agent(1).await;
        let token = &first.begin("a", Value::Null).await["token"];
        first.send("/v1/steps/complete", &[], format!(r#"{{"token":{token},"result":{value}}}"#)).await.ok();
        first.send("/v1/checkpoints", &[], format!(r#"{{"step":"s","state":{value}}}"#)).await.ok();
        run.append(node_loss(1)).await;

        let second = run.agent(2).await;
        let replayed = second.post("/v1/steps/begin", json!({"key": "a"})).await.text;
        assert!(replayed.contains(&format!(r#""result":{value}}}"#)), "{replayed:.200}");
        let about = second.get("/v1/run").await.text;
        assert!(about.contains(&format!(r#""state":{value}}}"#)), "{about:.400}");
    }
}

#[tokio::test]
async fn a_byte_order_mark_and_crlf_are_accepted() {
    let agent = Run::new().await.agent(1).await;
    agent
        .send("/v1/checkpoints", &[], "\u{feff}\r\n{\r\n\"step\": \"s\",\r\n\"state\": 7\r\n}\r\n")
        .await
        .ok();
    assert_eq!(agent.run().await["checkpoint"]["state"], 7);
}

#[tokio::test]
async fn an_empty_body_is_an_empty_object() {
    let run = Run::new().await;
    let agent = run.agent(1).await;
    for body in ["", "\r\n", "\u{feff}"] {
        agent.send("/v1/heartbeat", &[], body).await.ok();
        agent.send("/v1/checkpoints", &[], body).await.assert_refused(400, "badRequest", "step");
        agent.send("/v1/complete", &[], body).await.ok();
    }
    assert_eq!(json!(run.head().await.ledger.verdict), json!({"complete": {"outputs": null}}));
}

#[tokio::test]
async fn the_content_type_does_not_matter() {
    let agent = Run::new().await.agent(1).await;
    for kind in
        ["application/x-www-form-urlencoded", "text/plain; charset=latin1", "multipart/form-data", "?"]
    {
        let state = format!("a+b%20é {kind}");
        let body = json!({"step": "s", "state": state}).to_string();
        agent.send("/v1/checkpoints", &[("Content-Type", kind)], body).await.ok();
        assert_eq!(agent.run().await["checkpoint"]["state"], state);
    }
}

#[tokio::test]
async fn a_malformed_call_is_told_its_cause_and_loses_nothing() {
    let cases: [(&str, &[u8], &str); 17] = [
        ("/v1/checkpoints", b"step=a", "JSON object"),
        ("/v1/checkpoints", br#"["a", 1]"#, "JSON object"),
        ("/v1/checkpoints", b"{\0}\0", "UTF-8"),
        ("/v1/checkpoints", b"{\"step\":\"a\",\"state\":\"\xe9\"}", "unicode"),
        ("/v1/checkpoints", br#"{"step":"a","state":{"cut":"#, "EOF"),
        ("/v1/checkpoints", br#"{"step":"a","state":NaN}"#, "state"),
        ("/v1/checkpoints", br#"{"step":"a","state":1} {}"#, "trailing"),
        ("/v1/checkpoints", br#"{"step":"a"}"#, "missing field `state`"),
        ("/v1/checkpoints", br#"{"step":7,"state":1}"#, "step"),
        ("/v1/checkpoints", br#"{"step":"","state":1}"#, "step must not be empty"),
        ("/v1/steps/begin", br#"{"key":"a\nb"}"#, "control characters"),
        ("/v1/steps/begin", br#"{"key":"a","inptu":1}"#, "inptu"),
        ("/v1/steps/complete", br#"{"result":1}"#, "token"),
        ("/v1/complete", br#"{"outputs":1e400}"#, "outputs"),
        ("/v1/fail", br#"{"class":"fatal"}"#, "rateLimited"),
        ("/v1/fail", br#"{"class":"transient","retryAfter":"soon"}"#, "retryAfter"),
        ("/v1/fail", br#"{"class":"transient","retryAfter":-1}"#, "retryAfter"),
    ];
    let run = Run::new().await;
    let agent = run.agent(1).await;
    agent.checkpoint("kept", json!(1)).await;
    let (under_way, head) = (agent.begin("a", Value::Null).await, run.head().await);
    for (path, body, cause) in cases {
        agent.send(path, &[], body).await.assert_refused(400, "badRequest", cause);
    }
    assert_eq!(run.head().await, head);
    assert_eq!(agent.run().await["checkpoint"]["step"], "kept");
    agent.finish(&under_way, json!(2)).await.ok();
    assert_eq!(agent.begin("a", Value::Null).await, replay(json!(2)));
}

#[tokio::test]
async fn each_limit_is_named_and_may_be_reached() {
    type Body = fn(usize) -> String;
    let cases: [(&str, Body, usize, &str); 4] = [
        ("/v1/checkpoints", |n| json!({"step": "s".repeat(n), "state": 1}).to_string(), 512, "512 bytes"),
        ("/v1/steps/begin", |n| json!({"key": "k".repeat(n)}).to_string(), 512, "512 bytes"),
        ("/v1/steps/begin", |n| format!(r#"{{"key":"k","input":{}}}"#, nested(n)), 128, "128 levels"),
        ("/v1/complete", |n| format!(r#"{{"outputs":{}}}"#, nested(n)), 32, "32 levels"),
    ];
    for (path, body, limit, named) in cases {
        let agent = Run::new().await.agent(1).await;
        agent.send(path, &[], body(limit + 1)).await.assert_refused(413, "tooLarge", named);
        agent.send(path, &[], body(limit)).await.ok();
    }
}

#[tokio::test]
async fn an_oversized_body_is_told_the_limit_and_loses_nothing() {
    let agent = Run::new().await.agent(1).await;
    agent.checkpoint("kept", json!(1)).await;
    agent
        .send("/v1/checkpoints", &[], vec![0; (300 << 20) + 1])
        .await
        .assert_refused(413, "tooLarge", "300 MiB");
    assert_eq!(agent.run().await["checkpoint"]["step"], "kept");
}
