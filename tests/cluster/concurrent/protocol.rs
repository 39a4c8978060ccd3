//! What agents send comes back, through a real sidecar, store and restart.

use serde_json::{Value, json};

use crate::support::{Agent, Kind, Spent, World, assert_mentions, text, wait};

#[test]
fn the_agent_is_told_who_it_is_and_gets_its_input() {
    let world = World::shared();
    let script = r#"
        echo "$AGENTRUN_URL $AGENTRUN_RUN_ID $AGENTRUN_ATTEMPT" | report environment
        agentrun input | report input
        agentrun info | report info
        agentrun heartbeat
    "#;
    let input = json!({"endpoint": "/orders", "literal": "$(HOME) $$ \"é\"", "list": [1, 2.5, true]});
    let run = world.submit(&Agent::new(script).spec(json!({"runId": "orders", "input": input})));

    assert_eq!(run.succeeded().endings(), ["Completed"]);
    assert_eq!(run.heard("environment").body.trim(), "http://127.0.0.1:7420 orders 1");
    assert_eq!(run.heard("input").json(), input);
    let info = run.heard("info").json();
    assert_eq!((text(&info["runId"]), &info["attempt"], &info["input"]), ("orders", &json!(1), &input));
    assert!(info["checkpoint"].is_null());
}

#[test]
fn a_later_attempt_replays_recorded_steps_and_runs_failed_or_changed_ones() {
    let world = World::shared();
    let script = r#"
        a=$AGENTRUN_ATTEMPT
        same=$(agentrun step same --input 0 -- echo "$a")
        changed=$(agentrun step changed --input "$a" -- echo "$a")
        failing=$(agentrun step failing -- sh -c "echo $a; [ $a = 2 ] || exit 9")
        agentrun complete "{\"same\": $same, \"changed\": $changed, \"failing\": $failing}"
    "#;

    let status = world.submit(&Agent::new(script)).succeeded();

    assert_eq!(status.attempts()[0]["exitCode"], 9);
    assert_eq!(status["outputs"], json!({"same": 1, "changed": 2, "failing": 2}));
}

#[test]
fn json_comes_back_as_it_was_sent() {
    const STATE: &str = r#"{"z":123456789012345678901234567890,"a":[1.10,1e400,-0,9007199254740993], "m":{"y":"\u00e9é","b":null}}"#;
    let world = World::shared();
    let script = format!(
        "
        if first_attempt; then printf %s '{STATE}' | agentrun checkpoint exact; exit 1; fi
        agentrun state | report state
        agentrun info | report info
        "
    );
    let run = world.submit(&Agent::new(&script));

    run.succeeded();
    assert_eq!(run.heard("state").body, STATE);
    assert_mentions(&run.heard("info").body, &[STATE]);
}

#[test]
fn a_state_of_256_mib_survives_a_restart_byte_for_byte() {
    let world = World::shared();
    // 192 MiB of random bytes are 256 MiB of base64.
    let script = r#"
        if first_attempt; then
            { printf '"'; head -c 201326592 /dev/urandom | base64 -w0; printf '"'; } >/tmp/state
            agentrun checkpoint large </tmp/state
        else
            agentrun state >/tmp/state
        fi
        echo "$(wc -c </tmp/state) $(md5sum </tmp/state)" | report "state:$AGENTRUN_ATTEMPT"
        rm /tmp/state
        if first_attempt; then exit 1; fi
    "#;
    let memory = json!({"resources": {"requests": {"memory": "64Mi"}, "limits": {"memory": "1Gi"}}});
    let run = world.submit(&Agent::new(script).container(memory).spec(json!({"budget": {"failures": 1}})));

    let restored = || run.notes().into_iter().find(|note| note.what == "state:2");
    let restored = wait::within(3 * wait::PATIENCE, "the state to be restored", restored).unwrap().body;

    assert_eq!(restored, run.heard("state:1").body);
    let bytes: u64 = restored.split(' ').next().unwrap().parse().unwrap();
    assert!(bytes > 256 << 20, "the state had only {bytes} bytes");
    assert_eq!(run.succeeded().spent(), Spent::failures(1));
    let pod = run.owned(Kind::Pod).unwrap().pop().unwrap();
    assert_eq!(pod["status"]["initContainerStatuses"][0]["restartCount"], 0);
}

#[test]
fn a_malformed_or_oversized_call_is_refused_with_the_cause_and_loses_nothing() {
    let world = World::shared();
    // wget hides the body of an error. nc's input stays open, as a server may take its end for a hang-up.
    let script = r#"
        post() {
            rm -f /tmp/reply
            {
                printf 'POST %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n' "$2"
                printf 'Content-Length: %s\r\n\r\n%s' "${#3}" "$3"
                until [ -s /tmp/reply ]; do sleep 0.1; done
            } | nc 127.0.0.1 7420 >/tmp/reply
            report "$1" </tmp/reply
        }
        save 1
        post malformed /v1/checkpoints '{"step": 7, "state": 2}'
        post oversized /v1/checkpoints "{\"step\": \"$(printf %0600d 0)\", \"state\": 2}"
        resume
    "#;
    let run = world.submit(&Agent::new(script));

    let status = run.succeeded();
    for (call, http_status, code, cause) in
        [("malformed", "400", "badRequest", "step"), ("oversized", "413", "tooLarge", "512")]
    {
        let reply = run.heard(call).body;
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        assert_eq!(head.split(' ').nth(1), Some(http_status), "{reply}");
        let error = serde_json::from_str::<Value>(body).unwrap()["error"].take();
        assert_eq!(error["code"], code);
        assert_mentions(text(&error["message"]), &[cause]);
    }
    assert_eq!(run.numbers("resumed"), [1]);
    assert_eq!(status["lastCheckpoint"]["number"], 1);
    assert_eq!(status.endings(), ["Completed"]);
}
