//! The person who forks a run, at any time, and may then delete it.

use std::{sync::Arc, time::Duration};

use agentrun::{
    api::{AgentRun, OnDelete},
    schedule::is_active,
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    cluster::Kind,
    person,
    world::{Origin, Site, say},
};

pub async fn fork(source: Arc<Site>) {
    let (world, dice) = (&source.world, &source.world.dice);
    sleep(dice.millis(2_048, world.settings.storm.as_millis() as u64)).await;
    let (checkpoint, crossed) = loop {
        let point = source.oracle.lock().pick_fork_point();
        match point {
            Some(point) => break point,
            None if source.cluster.run().is_some_and(|run| !is_active(&run)) => return,
            None => sleep(Duration::from_secs(1)).await,
        }
    };
    let repeat = (!crossed.is_empty() && dice.percent(50)).then(|| {
        let key = dice.pick(&crossed);
        if dice.percent(50) { key } else { format!("{}*", &key[..3]) }
    });
    let mut spec = world.settings.spec.clone();
    spec["runId"] = "orders-fork".into();
    spec["forkFrom"] = json!({
        "runId": "orders",
        "checkpoint": checkpoint,
        "repeat": Vec::from_iter(repeat),
        "allowRunning": dice.percent(60),
    });
    say!(world, "person", "forks with {}", spec["forkFrom"]);
    let fork = world.add_site("fork", Origin::ForkOf(source.clone()), source.program.clone());
    fork.create_run(&spec);
    fork.oracle.lock().fork_from = serde_json::from_value(spec["forkFrom"].take()).unwrap();
    tokio::spawn(person::attend(fork.clone()));

    if dice.percent(50) {
        let is_made = |run: &AgentRun| {
            run.status.as_ref().is_some_and(|status| status.journal.is_some()) || !is_active(run)
        };
        fork.cluster.until(Kind::Run, |objects| objects.run.as_deref().is_some_and(is_made)).await;
        say!(world, "person", "deletes the source, with its journal");
        let _ = source.update_run(None, |run| run.spec.retention.on_delete = OnDelete::Delete);
        source.delete_run();
    }
}
