//! A CronAgentRun in the night that Berlin's clocks change. Its runs are only objects that end after a while.

mod api;
mod controller;

use std::{sync::Arc, time::Duration};

use agentrun::api::CronAgentRun;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::time::sleep;

use self::api::{Api, LONGEST_RUN};
use crate::{
    dice::Dice,
    operator::Replica,
    tally::{Event, Fault},
    world::{NAMESPACE, Site},
};

#[derive(Clone, Copy, Debug)]
pub struct Cron {
    schedule: &'static str,
    is_spring: bool,
    policy: &'static str,
    deadline: Option<u64>,
    history_limit: u32,
}

impl Cron {
    pub const FAULTS: &[Fault] = &[
        Fault::OperatorCrash,
        Fault::OperatorPause,
        Fault::SecondLeader,
        Fault::ClockJump,
        Fault::CutFromApi,
        Fault::ApiOutage,
    ];

    pub fn draw(dice: &Dice) -> Self {
        Self {
            schedule: dice.pick(&[
                "*/10 * * * *",
                "*/10 * * * *",
                "30 2 * * *",
                "15,45 1-3 * * *",
                "@every 17m",
            ]),
            is_spring: dice.percent(50),
            policy: dice.pick(&["Allow", "Forbid", "Replace"]),
            deadline: dice.pick(&[None, None, Some(30), Some(600)]),
            history_limit: dice.pick(&[0, 2]),
        }
    }

    /// Two hours before the clocks change.
    pub fn created(self) -> Timestamp {
        if self.is_spring { "2030-03-30T23:00Z" } else { "2030-10-26T23:00Z" }.parse().unwrap()
    }

    /// The ticks of its first twelve hours. They are written out, so that they owe nothing to the product.
    fn ticks(self) -> Vec<Timestamp> {
        let minutes: Vec<i64> = match (self.schedule, self.is_spring) {
            ("30 2 * * *", true) => vec![120],
            ("30 2 * * *", false) => vec![90],
            ("15,45 1-3 * * *", true) => vec![75, 105, 120, 135, 165],
            ("15,45 1-3 * * *", false) => vec![15, 45, 75, 105, 195, 225],
            ("@every 17m", _) => (17..720).step_by(17).collect(),
            _ => (10..720).step_by(10).collect(),
        };
        minutes.into_iter().map(|minutes| self.created() + SignedDuration::from_mins(minutes)).collect()
    }

    fn object(self) -> CronAgentRun {
        let metadata = json!({
            "name": "report", "namespace": NAMESPACE, "uid": "report.1", "generation": 1,
            "creationTimestamp": self.created(),
        });
        let spec = json!({
            "schedule": self.schedule,
            "timeZone": "Europe/Berlin",
            "concurrencyPolicy": self.policy,
            "startingDeadlineSeconds": self.deadline,
            "successfulJobsHistoryLimit": self.history_limit,
            "runTemplate": {"spec": {"templateRef": {"name": "agent"}}},
        });
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }
}

/// `site` has no run. It lends the operators its network.
pub async fn unfold(site: Arc<Site>, cron: Cron, replicas: [Arc<Replica>; 2]) {
    let (world, api) = (&site.world, Arc::new(Api::new(site.world.clone(), cron)));
    for replica in replicas {
        tokio::spawn(controller::keep_running(site.clone(), api.clone(), replica));
    }
    world.unrest.over().await;
    let calm = world.now();
    sleep(2 * LONGEST_RUN + Duration::from_millis(world.settings.skew)).await;
    api.check_settled_up_to(calm);
    world.count(if cron.is_spring { Event::SummerTimeBegan } else { Event::SummerTimeEnded });
}
