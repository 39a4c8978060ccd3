//! A fork that is cut short, and made again later.

use agentrun::{
    api::AgentRun,
    journal::{Forking, Record, SlotNumber},
};
use serde_json::json;

use crate::support::run::{RUN_ID, Run, commit_steps, from_json, journal};

#[tokio::test]
async fn a_fork_has_all_of_its_sources_slots_wherever_it_was_cut_and_however_the_source_has_grown() {
    let from = json!({"runId": RUN_ID, "checkpoint": 0, "allowRunning": true});
    let fork: AgentRun =
        from_json(json!({"metadata": {"name": "fork", "uid": "fork"}, "spec": {"forkFrom": from}}));
    let from = fork.spec.fork_from.as_ref().unwrap();
    let mut copied = Vec::new();
    for requests in 0..40 {
        let source = Run::new().await;
        let (session, spy) = (source.open(1).await, source.spy());
        commit_steps(&session, 10).await;
        spy.go_down_after(requests);
        let _ = journal(spy).sibling("fork").fork(&fork, from, SlotNumber(0)).await;
        commit_steps(&session, 30).await;
        source.packed().await;

        let own = source.journal().sibling("fork");
        if own.head(None).await.unwrap().is_none() {
            assert!(matches!(own.fork(&fork, from, SlotNumber(0)).await, Ok(Forking::Done)));
        }
        let known = own.head(None).await.unwrap().unwrap().known();
        let history = own.load(known, &std::env::temp_dir()).await.unwrap();
        let records = history.written().flat_map(|written| written.unwrap().records);
        copied.push(records.filter(|record| matches!(record, Record::Step { .. })).count());
    }
    copied.dedup();
    // Once a try has settled how much of the source is copied, that holds.
    assert_eq!(copied, [40, 10]);
}
