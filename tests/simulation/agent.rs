//! An agent that follows its program, and shows the oracle all that it is told.

use std::{sync::Arc, time::Duration};

use agentrun::journal::EffectKind;
use futures::future::join_all;
use parking_lot::MutexGuard;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    client::{Client, Stopped},
    machine::Tenant,
    nemesis,
    network::{Access, Link},
    oracle::Oracle,
    program::{self, CHAT, COST, COUNTER, Fan, NEVER, Op, SIGNAL},
    provider::Payment,
    runtime::Port,
    sabotage::Sabotage,
    settings::Settings,
    tally::{Event, Service},
    tool_loop::ToolLoop,
    world::World,
};

const PAYMENT_TRIES: usize = 4;

pub struct Agent {
    client: Client,
    port: Port,
    pod: Arc<Tenant>,
    world: Arc<World>,
}

impl Agent {
    pub fn new(link: Link, port: Port) -> Self {
        let (pod, world) = (link.process.pod.clone().unwrap(), link.site.world.clone());
        Self { client: Client::new(link, port.clone()), port, pod, world }
    }

    fn oracle(&self) -> MutexGuard<'_, Oracle> {
        self.client.link.site.oracle.lock()
    }

    pub fn code_when_interrupted(&self) -> i32 {
        if self.world.settings.sloppy { 0 } else { 143 }
    }

    /// Returns its exit code.
    pub async fn run(&self) -> i32 {
        let ended = match self.world.settings.script {
            Some(script) => ToolLoop::new(&self.client.link, &self.port, script).run().await,
            None => self.follow_program().await.map(|()| 0),
        };
        ended.unwrap_or_else(|Stopped| self.code_when_interrupted())
    }

    async fn think(&self) {
        sleep(self.world.dice.millis(32, 3_000)).await;
    }

    async fn follow_program(&self) -> Result<(), Stopped> {
        let run = self.client.get("/v1/run").await?;
        self.oracle().resumed(&self.pod, &run["checkpoint"]);
        let saved: Option<usize> = run["checkpoint"]["step"].as_str().map(|step| step.parse().unwrap());
        let program = &self.client.link.site.program;
        for (index, op) in program.iter().enumerate().skip(saved.map_or(0, |saved| saved + 1)) {
            match *op {
                Op::Steps(count) => {
                    let steps =
                        (0..count).map(|number| self.step(format!("step/{index}/{number}"), number == 0));
                    join_all(steps).await.into_iter().collect::<Result<(), _>>()?;
                }
                Op::Burst(count) => {
                    nemesis::before_burst(&self.client.link);
                    for number in 0..count {
                        self.step(format!("step/{index}/{number}"), false).await?;
                    }
                }
                Op::Spend(count) => {
                    for number in 0..count {
                        self.costly_step(format!("step/{index}/{number}"), true, Some(COST)).await?;
                    }
                }
                Op::FanOut(fan) => self.fan_out(fan).await?,
                // In a queue, it would keep its place for ever.
                Op::Endless if self.world.settings.spec["concurrency"].is_null() => {
                    std::future::pending().await
                }
                Op::Endless => drop(self.ask("signal", NEVER).await?),
                Op::Receive { first, last } => {
                    for number in first..=last {
                        self.receive(number).await?;
                    }
                }
                Op::AskAll(count) => self.ask_all(index, count).await?,
                Op::Checkpoint => self.checkpoint(index).await?,
                Op::Values => self.change_values(index).await?,
                Op::Pay(kind) => self.pay(index, kind).await?,
                Op::AskAndPay(kind) => {
                    if self.ask("approval", &program::approval_key(index)).await? {
                        self.pay(index, kind).await?;
                    }
                }
                Op::AwaitSignal => drop(self.ask("signal", SIGNAL).await?),
                Op::Sleep { seconds } => {
                    let wait = json!({"key": format!("sleep/{index}"), "kind": "sleep", "duration": seconds});
                    self.client.post("/v1/waits", wait).await?;
                    self.world.count(Event::Slept);
                }
                Op::FailOnce(class) => {
                    if self.oracle().stumbles.insert(index) {
                        return self.fail(class).await;
                    }
                }
            }
        }
        self.oracle().agent_finished(&self.pod);
        self.oracle().sends(&self.pod, "verdict");
        if self.client.link.site.parent().is_some() || self.world.dice.percent(50) {
            self.client.post("/v1/complete", json!({"outputs": {"by": self.pod.uid}})).await?;
            self.oracle().acknowledged(&self.pod, "verdict");
        }
        self.oracle().agent_exits(&self.pod);
        Ok(())
    }

    async fn fail(&self, class: &str) -> Result<(), Stopped> {
        self.oracle().agent_failed(&self.pod);
        self.client.post("/v1/fail", json!({"class": class})).await?;
        self.oracle().acknowledged(&self.pod, "verdict");
        Err(Stopped)
    }

    async fn step(&self, key: String, takes_time: bool) -> Result<(), Stopped> {
        self.costly_step(key, takes_time, None).await
    }

    async fn costly_step(&self, key: String, takes_time: bool, cost: Option<f64>) -> Result<(), Stopped> {
        let begun = self.client.post_plain("/v1/steps/begin", json!({"key": key})).await?;
        self.oracle().step_begun(&self.pod, &key, begun["result"].as_str());
        if begun["action"] == "run" {
            if takes_time {
                self.think().await;
            }
            let result = program::result(&key, &self.pod.uid, self.world.settings.long_results);
            let mut done = json!({"token": begun["token"], "result": result});
            let sent = self.oracle().sends(&self.pod, &key);
            if let Some(cost) = cost {
                done["usage"] = json!({COUNTER: cost});
                self.client.post("/v1/steps/complete", done).await?;
                self.oracle().acknowledged(&self.pod, &key);
            } else {
                self.client.post_plain("/v1/steps/complete", done).await?;
                self.oracle().acknowledged_plain(&self.pod, &key, sent);
            }
        }
        Ok(())
    }

    async fn checkpoint(&self, index: usize) -> Result<(), Stopped> {
        self.think().await;
        let state = program::state(index, &self.pod.uid, self.world.settings.large);
        let sent = self.oracle().sends(&self.pod, &format!("checkpoint at {index}"));
        let saved = self
            .client
            .post_plain("/v1/checkpoints", json!({"step": index.to_string(), "state": state}))
            .await?;
        self.oracle().acknowledged_plain(
            &self.pod,
            &format!("checkpoint {} at {index}", saved["number"]),
            sent,
        );
        Ok(())
    }

    async fn change_values(&self, index: usize) -> Result<(), Stopped> {
        for key in (0..3).map(program::value_key) {
            let value = self.client.get(&format!("/v1/values/{key}")).await?;
            self.oracle().value_read(&self.pod, &key, value.as_str());
        }
        // The first key tells the oracle which operation a slot's values are from.
        let (mark, value) =
            (format!("op/{index}"), program::state(index, &self.pod.uid, self.world.settings.large));
        let puts =
            json!([{"key": mark, "value": self.pod.uid}, {"key": program::value_key(index), "value": value}]);
        let deletes: Vec<_> =
            index.is_multiple_of(2).then(|| program::value_key(index + 1)).into_iter().collect();
        let sent = self.oracle().sends(&self.pod, &mark);
        self.client.post_plain("/v1/values", json!({"puts": puts, "deletes": deletes})).await?;
        self.oracle().acknowledged_plain(&self.pod, &mark, sent);
        Ok(())
    }

    async fn ask(&self, kind: &str, key: &str) -> Result<bool, Stopped> {
        self.oracle().sends(&self.pod, key);
        let answer = self.client.post("/v1/waits", json!({"key": key, "kind": kind, "subject": key})).await?;
        let approved = answer["approved"] == true;
        self.oracle().answered(&self.pod, key, approved);
        Ok(approved)
    }

    async fn ask_all(&self, index: usize, count: u32) -> Result<(), Stopped> {
        let keys: Vec<_> =
            (0..count).map(|number| format!("{}/{number}", program::approval_key(index))).collect();
        for key in &keys {
            let wait = json!({"key": key, "kind": "approval", "subject": key, "more": true});
            self.client.post("/v1/waits", wait).await?;
        }
        for key in &keys {
            self.ask("approval", key).await?;
        }
        Ok(())
    }

    async fn receive(&self, number: u64) -> Result<(), Stopped> {
        let asked = if self.world.suffers(Sabotage::MessageNumber) { 1 } else { number };
        let wait = json!({"key": CHAT, "kind": "message", "number": asked, "reply": number - 1});
        let message = self.client.post("/v1/waits", wait).await?;
        self.oracle().message_given(&self.pod, number, &message["value"]);
        self.step(format!("handle/{number}"), number == 2).await
    }

    async fn fan_out(&self, fan: Fan) -> Result<(), Stopped> {
        let keys: Vec<_> = (0..fan.count).map(|number| format!("part-{number}")).collect();
        for (number, key) in (0..).zip(&keys) {
            let spawn = json!({"key": key, "input": number, "among": fan.count - number, "limit": fan.limit});
            let spawned = self.client.post("/v1/children", spawn).await?;
            self.oracle().spawn_acknowledged(&self.pod, key, &spawned["runId"]);
        }
        let wait = json!({"key": "parts", "kind": "children", "children": keys, "until": fan.until});
        let joined = self.client.post("/v1/waits", wait).await?;
        let results = joined["children"].as_array().unwrap();
        self.oracle().joined(&self.pod, (&keys, fan.until), results);
        for result in results {
            self.step(format!("use/{}", result["key"].as_str().unwrap()), false).await?;
        }
        Ok(())
    }

    async fn pay(&self, index: usize, kind: EffectKind) -> Result<(), Stopped> {
        let (key, settings, link) = (program::payment_key(index), &self.world.settings, &self.client.link);
        let amount = if settings.diverges && self.pod.attempt >= 3 { 6 } else { 5 };
        let mut begin = json!({"key": key, "effect": kind, "input": amount});
        match kind {
            EffectKind::Reconcile => begin["timeout"] = settings.effect_timeout().as_secs_f64().into(),
            EffectKind::Idempotent if index.is_multiple_of(4) => begin["idempotentFor"] = 10.into(),
            _ => {}
        }
        self.oracle().sends(&self.pod, &key);
        for _ in 0..PAYMENT_TRIES {
            let asked = Instant::now();
            let begun = self.client.post("/v1/steps/begin", begin.clone()).await?;
            let payment = Payment {
                pod: self.pod.clone(),
                key: key.clone(),
                kind,
                idempotency_key: begun["idempotencyKey"].to_string(),
                expires: (kind == EffectKind::Reconcile).then(|| asked + Settings::PAYMENT_VALID_FOR),
            };
            let happened = match begun["action"].as_str().unwrap() {
                "replay" => {
                    link.site.provider.lock().require_paid(&self.world, self.pod.journal, &key);
                    return Ok(());
                }
                // A person has upheld an earlier try's failure, and the loop goes on as it did then.
                "failed" => continue,
                "reconcile" => {
                    self.world.count(Event::Probed);
                    let look = move |link: &Link| {
                        link.site.provider.lock().has_paid(payment.pod.journal, &payment.key)
                    };
                    link.exchange((Service::Provider, Access::Read), &key, look).await
                }
                _ => {
                    self.oracle().told_to_perform(&self.pod, &key);
                    sleep(self.world.dice.millis(16, 1_500)).await;
                    let pay = move |link: &Link| link.site.provider.lock().pay(&link.site.world, &payment);
                    link.exchange((Service::Provider, Access::Write), &key, pay).await
                }
            };
            if happened == Ok(true) {
                let done = json!({"token": begun["token"], "result": "a receipt"});
                self.client.post("/v1/steps/complete", done).await?;
                self.oracle().payment_acknowledged(&self.pod, &key);
                return Ok(());
            }
            let outcome = if happened.is_ok() { "notApplied" } else { "unknown" };
            self.client.post("/v1/steps/fail", json!({"token": begun["token"], "outcome": outcome})).await?;
            sleep(Duration::from_millis(100)).await;
        }
        self.fail("transient").await
    }
}
