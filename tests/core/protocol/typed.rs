//! The runtime's core, called with types and no HTTP, as a second front end would call it.

use agentrun::{
    journal::Halt,
    protocol::{BeginReply, BeginRequest, CallError, CheckpointRequest, CompleteStepRequest, RawJson},
};

use crate::support::run::{Run, node_loss};

#[tokio::test]
async fn a_step_and_a_checkpoint_survive_a_takeover_that_fences_their_session() {
    let (run, json) = (Run::new().await, r#"{"b": 1.0, "a": 18446744073709551616}"#);
    let step = || BeginRequest { key: "draft".into(), input: RawJson::parse("[1]"), ..Default::default() };
    let state =
        || CheckpointRequest { step: "one".into(), state: RawJson::stored(json), ..Default::default() };

    let first = run.open(1).await;
    let BeginReply::Run(started) = first.begin_step(step(), None).await.unwrap() else {
        panic!("it did not run")
    };
    let result =
        CompleteStepRequest { token: started.token, result: RawJson::parse(json), ..Default::default() };
    assert!(first.record_result(result).await.unwrap().recorded);
    assert_eq!(first.save_checkpoint(state(), None).await.unwrap().number, 1);
    run.append(node_loss(1)).await;

    let second = run.open(2).await;
    let BeginReply::Replay(replayed) = second.begin_step(step(), None).await.unwrap() else {
        panic!("it ran again")
    };
    assert_eq!(replayed.result.text(), json);
    assert_eq!(second.get_run(true).await.unwrap().checkpoint.unwrap().state.text(), json);

    assert!(matches!(first.save_checkpoint(state(), None).await, Err(CallError::Halted(Halt::Fenced(_)))));
    assert!(matches!(first.get_run(false).await, Err(CallError::Halted(Halt::Fenced(_)))));
}
