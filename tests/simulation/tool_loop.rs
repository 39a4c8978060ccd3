//! An agent that knows nothing of runs. It calls its model as an SDK does, and runs the tools that it is given.

use std::{sync::Arc, time::Duration};

use agentrun::{handoff::GATEWAY_PATH, journal::EffectKind};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{
    client::Stopped,
    machine::Tenant,
    model::{self, Script, calls_in},
    nemesis,
    network::{Access, Link},
    provider::Payment,
    runtime::{Call, Port},
    tally::{Mishap, Service},
    world::say,
};

const TRIES: u32 = 3;
const BACKOFF: Duration = Duration::from_millis(500);
/// The exit code after an error that not even a sloppy agent catches.
const UNCAUGHT: i32 = 1;

pub struct ToolLoop<'a> {
    link: &'a Link,
    port: &'a Port,
    pod: &'a Arc<Tenant>,
    script: Script,
}

/// As much of an answer as has come.
struct Answer {
    id: Option<u64>,
    message: Value,
    is_whole: bool,
}

enum Failure {
    Refused,
    OfProvider,
    NoReply,
}

impl Answer {
    fn whole(body: &[u8]) -> Self {
        let mut body: Value = serde_json::from_slice(body).unwrap();
        Self { id: id_of(&body), message: body["choices"][0]["message"].take(), is_whole: true }
    }

    fn streamed(body: &[u8]) -> Self {
        let mut events = str::from_utf8(body).unwrap().lines().filter_map(|line| line.strip_prefix("data: "));
        let (mut id, mut text, mut calls) = (None, String::new(), Vec::new());
        for chunk in events.clone().filter_map(|data| serde_json::from_str::<Value>(data).ok()) {
            let delta = &chunk["choices"][0]["delta"];
            id = id.or(id_of(&chunk));
            text += delta["content"].as_str().unwrap_or_default();
            let unnumbered =
                |it: &Value| json!({"id": it["id"], "type": it["type"], "function": it["function"]});
            calls.extend(calls_in(delta).iter().map(unnumbered));
        }
        let message = json!({"role": "assistant", "content": text, "tool_calls": calls});
        Self { id, message, is_whole: events.next_back() == Some("[DONE]") }
    }
}

fn id_of(answer: &Value) -> Option<u64> {
    answer["id"].as_str()?.parse().ok()
}

impl<'a> ToolLoop<'a> {
    pub fn new(link: &'a Link, port: &'a Port, script: Script) -> Self {
        Self { link, port, pod: link.process.pod.as_ref().unwrap(), script }
    }

    /// Returns its exit code.
    pub async fn run(&self) -> Result<i32, Stopped> {
        let site = &self.link.site;
        site.oracle.lock().started(self.pod);
        let mut messages = vec![json!({"role": "user", "content": "Settle the orders."})];
        loop {
            let message = match self.ask(&messages).await {
                Ok(message) => message,
                Err(Failure::Refused) => return Err(Stopped),
                Err(Failure::OfProvider) => return Err(self.give_up()),
                Err(Failure::NoReply) => {
                    self.give_up();
                    return Ok(UNCAUGHT);
                }
            };
            let calls = calls_in(&message);
            if calls.is_empty() {
                site.oracle.lock().conversation_ended(site, self.pod, message["content"].as_str().unwrap());
                return Ok(0);
            }
            let ids = calls.iter().map(|call| call["id"].as_str().unwrap());
            let keys: Vec<_> = ids.map(|id| site.oracle.lock().tool_given(site, self.pod, id)).collect();
            messages.push(message.clone());
            for (call, key) in calls.iter().zip(keys) {
                sleep(site.world.dice.millis(16, 3_000)).await;
                if let Some(key) = key {
                    self.pay(key).await?;
                }
                messages.push(json!({"role": "tool", "tool_call_id": call["id"], "content": "It is done."}));
            }
        }
    }

    fn give_up(&self) -> Stopped {
        self.link.site.oracle.lock().agent_failed(self.pod);
        Stopped
    }

    async fn pay(&self, key: String) -> Result<(), Stopped> {
        let (pod, kind) = (self.pod.clone(), EffectKind::Once);
        let payment = Payment { pod, key: key.clone(), kind, idempotency_key: String::new(), expires: None };
        let pay = move |link: &Link| link.site.provider.lock().pay(&link.site.world, &payment);
        let paid = self.link.exchange((Service::Provider, Access::Write), &key, pay).await;
        if paid == Ok(true) { Ok(()) } else { Err(self.give_up()) }
    }

    async fn ask(&self, messages: &[Value]) -> Result<Value, Failure> {
        let (site, streams) = (&self.link.site, self.script.streams);
        let body = json!({"model": "scripted", "messages": messages, "stream": streams}).to_string();
        let path = format!("{GATEWAY_PATH}/{}/v1/chat/completions", model::NAME);
        let call = Call { path, key: None, body: Some(body.into()) };
        let mut failure = Failure::NoReply;
        for earlier in 0..TRIES {
            sleep(BACKOFF * earlier).await;
            let Some((status, body)) = self.try_once(&call, earlier == 0).await else {
                site.oracle.lock().reply_missed();
                failure = Failure::NoReply;
                continue;
            };
            say!(site.world, self.link.process, "{} messages -> {status} {body:?}", messages.len());
            failure = match status {
                200 => {
                    let answer = if streams { Answer::streamed(&body) } else { Answer::whole(&body) };
                    if answer.is_whole || !calls_in(&answer.message).is_empty() {
                        site.oracle.lock().answer_given(self.pod, answer.id.unwrap(), messages);
                    }
                    if answer.is_whole {
                        nemesis::after_write(self.link);
                        return Ok(answer.message);
                    }
                    Failure::OfProvider
                }
                400 | 409 => return Err(Failure::Refused),
                401 => return Err(Failure::OfProvider),
                429 | 500.. => Failure::OfProvider,
                _ => panic!("the gateway answers {status}: {body:?}"),
            };
        }
        Err(failure)
    }

    /// Only a first try is hung up on. Two that wait for an abandoned one would be woken in random order.
    async fn try_once(&self, call: &Call, may_hang_up: bool) -> Option<(u16, Bytes)> {
        let runtime = self.port.lock().clone()?;
        let served = runtime.serve(call.clone());
        match may_hang_up.then(|| self.link.mishap(Service::Runtime, &call.path)).flatten() {
            None => served.await,
            Some(Mishap::LostRequest) => None,
            Some(Mishap::LostReply | Mishap::Repeated) => served.await.and(None),
            Some(_) => timeout(self.link.site.world.dice.millis(8, 4_000), served).await.ok()?,
        }
    }
}
