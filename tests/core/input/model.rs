//! Any sequence of calls, restarts, takeovers and rewinds is answered as a model of the protocol says.

use std::collections::{BTreeMap, HashMap};

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::support::{
    agent::{Agent, replay},
    cases,
    scene::Scene,
};

type Key = &'static str;

#[derive(Clone, Debug)]
enum Call {
    /// A key that names a kind of effect is one.
    Begin(Key, u8),
    /// These count back from the latest token.
    Complete(usize, u8),
    Fail(usize, bool),
    Checkpoint(u8),
    Change(Vec<(Key, u8)>, Vec<Key>),
    List {
        prefix: Key,
        after: Option<Key>,
        limit: usize,
        reverse: bool,
    },
    Restart,
    Takeover,
    Rewind(prop::sample::Index),
}

fn call() -> impl Strategy<Value = Call> {
    let key = || select(&["a", "a/1", "a/2", "a0", "b"][..]);
    let listing = (select(&["", "a", "a/", "c"][..]), prop::option::of(key()), 1..4usize, any::<bool>());
    prop_oneof![
        8 => (select(&["x", "y", "once", "idempotent"][..]), 0..2u8).prop_map(|(key, input)| Call::Begin(key, input)),
        4 => (0..3usize, any::<u8>()).prop_map(|(back, result)| Call::Complete(back, result)),
        3 => (0..2usize, any::<bool>()).prop_map(|(back, not_applied)| Call::Fail(back, not_applied)),
        2 => (0..3u8).prop_map(Call::Checkpoint),
        3 => (vec((key(), 0..3u8), 0..4), vec(key(), 0..2)).prop_map(|(puts, deletes)| Call::Change(puts, deletes)),
        2 => listing.prop_map(|(prefix, after, limit, reverse)| Call::List { prefix, after, limit, reverse }),
        1 => Just(Call::Restart),
        1 => Just(Call::Takeover),
        1 => any::<prop::sample::Index>().prop_map(Call::Rewind),
    ]
}

/// What a rewind takes back.
#[derive(Clone, Default)]
struct Work {
    steps: HashMap<Key, (u8, u8)>,
    values: BTreeMap<Key, u8>,
    checkpoint: Option<(u64, u8)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    /// With the token that may still say that nothing happened: none, once it has been repeated.
    Unknown(Option<usize>),
    Applied(u8),
}

struct Token {
    begun: Value,
    key: Key,
    input: u8,
    attempt: u32,
    recorded: bool,
    failed: bool,
}

#[derive(Default)]
struct Model {
    work: Work,
    checkpoints: Vec<Work>,
    last_number: u64,
    effects: HashMap<Key, Effect>,
    idempotency_keys: HashMap<(Key, u8), Value>,
    tokens: Vec<Token>,
    attempt: u32,
    stopped: bool,
}

fn is_effect(key: Key) -> bool {
    key.len() > 1
}

impl Model {
    async fn begin(&mut self, agent: &Agent, key: Key, input: u8) {
        let input = if is_effect(key) { 0 } else { input };
        // Each attempt calls from a task of its own, so that no failure of an earlier one is replayed.
        let (effect, task) = (is_effect(key).then_some(key), format!("task {}", self.attempt));
        let begun = agent.ask(&json!({"key": key, "input": input, "effect": effect, "task": task})).await;
        let (effect, step) = (self.effects.get(key).copied(), self.work.steps.get(key));
        match (effect, step.filter(|(recorded, _)| *recorded == input).copied()) {
            (Some(Effect::Applied(result)), _) | (_, Some((_, result))) => {
                return assert_eq!(begun, replay(json!(result)));
            }
            (Some(Effect::Unknown(_)), _) => self.stopped |= key == "once",
            _ => {}
        }
        assert_eq!(begun["action"], if self.stopped { "stop" } else { "run" });
        if self.stopped {
            return;
        }
        if is_effect(key) {
            self.effects.insert(key, Effect::Unknown(effect.is_none().then_some(self.tokens.len())));
        }
        self.idempotency_keys.entry((key, input)).or_insert(begun["idempotencyKey"].clone());
        for (call, given) in &self.idempotency_keys {
            assert_eq!(*given == begun["idempotencyKey"], *call == (key, input));
        }
        self.tokens.push(Token { begun, key, input, attempt: self.attempt, recorded: false, failed: false });
    }

    async fn complete(&mut self, agent: &Agent, index: usize, result: u8) {
        let token = &mut self.tokens[index];
        let reply = agent.finish(&token.begun, json!(result)).await;
        if token.attempt != self.attempt {
            return reply.assert_refused(400, "badRequest", "token");
        }
        let is_open = match is_effect(token.key) {
            true => !matches!(self.effects.get(token.key), Some(Effect::Applied(_))),
            false => self.work.steps.get(token.key).is_none_or(|(input, _)| *input != token.input),
        };
        if is_open && !std::mem::replace(&mut token.recorded, true) {
            match is_effect(token.key) {
                true => drop(self.effects.insert(token.key, Effect::Applied(result))),
                false => drop(self.work.steps.insert(token.key, (token.input, result))),
            }
        }
        assert_eq!(reply.ok(), json!({"recorded": token.recorded}));
    }

    async fn fail(&mut self, agent: &Agent, index: usize, not_applied: bool) {
        let token = &mut self.tokens[index];
        let outcome = if not_applied { "notApplied" } else { "unknown" };
        let reply =
            agent.post("/v1/steps/fail", json!({"token": token.begun["token"], "outcome": outcome})).await;
        if token.attempt != self.attempt {
            return reply.assert_refused(400, "badRequest", "token");
        }
        assert_eq!(reply.ok(), json!({}));
        let is_first = !std::mem::replace(&mut token.failed, true);
        if is_first && not_applied && self.effects.get(token.key) == Some(&Effect::Unknown(Some(index))) {
            self.effects.remove(token.key);
        }
    }

    async fn list(&self, agent: &Agent, prefix: Key, after: Option<Key>, limit: usize, reverse: bool) {
        let is_past = |key: Key| after.is_none_or(|after| if reverse { key < after } else { key > after });
        let mut keys: Vec<_> =
            self.work.values.keys().filter(|key| key.starts_with(prefix) && is_past(key)).collect();
        if reverse {
            keys.reverse();
        }
        let items: Vec<_> = keys.iter().take(limit).map(|key| json!({"key": key, "size": 1})).collect();
        let after = after.map(|after| format!("&after={after}")).unwrap_or_default();
        let page =
            agent.get(&format!("/v1/values?prefix={prefix}&limit={limit}&reverse={reverse}{after}")).await;
        assert_eq!(page.ok(), json!({"items": items, "more": keys.len() > limit}));
    }

    async fn assert_resumes(&self, agent: &Agent) {
        let run = agent.run().await;
        let checkpoint = self
            .work
            .checkpoint
            .map(|(number, state)| json!({"number": number, "step": "s", "state": state}));
        assert_eq!((&run["attempt"], &run["checkpoint"]), (&json!(self.attempt), &json!(checkpoint)));
        self.list(agent, "", None, 10, false).await;
        for after in self.work.steps.keys() {
            for item in agent.get(&format!("/v1/steps?after={after}")).await.ok()["items"].as_array().unwrap()
            {
                assert_eq!(item["result"], self.work.steps[item["key"].as_str().unwrap()].1);
            }
        }
        for (key, value) in &self.work.values {
            assert_eq!(agent.value(key).await, Some(value.to_string().into()));
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn check(calls: Vec<Call>) {
    let scene = Scene::new().await;
    let (mut agent, mut model) = (scene.agent().await, Model { attempt: 1, ..Model::default() });
    for call in calls.into_iter().chain([Call::Restart]) {
        let token = |back: usize| model.tokens.len().checked_sub(back + 1);
        match call {
            Call::Begin(key, input) => model.begin(&agent, key, input).await,
            Call::Complete(back, result) if let Some(index) = token(back) => {
                model.complete(&agent, index, result).await
            }
            Call::Fail(back, not_applied) if let Some(index) = token(back) => {
                model.fail(&agent, index, not_applied).await
            }
            Call::Complete(..) | Call::Fail(..) => {}
            Call::Checkpoint(state) => {
                let reply = agent.checkpoint("s", json!(state)).await;
                model.last_number += 1;
                assert_eq!(
                    (&reply["number"], reply["action"] == "stop"),
                    (&json!(model.last_number), model.stopped)
                );
                model.work.checkpoint = Some((model.last_number, state));
                model.checkpoints.push(model.work.clone());
            }
            Call::Change(puts, deletes) => {
                let sent: Vec<_> =
                    puts.iter().map(|(key, value)| json!({"key": key, "value": value})).collect();
                agent.post("/v1/values", json!({"puts": sent, "deletes": deletes})).await.ok();
                model.work.values.extend(puts);
                model.work.values.retain(|key, _| !deletes.contains(key));
            }
            Call::List { prefix, after, limit, reverse } => {
                model.list(&agent, prefix, after, limit, reverse).await
            }
            Call::Restart => {
                agent = scene.agent().await;
                model.assert_resumes(&agent).await;
            }
            Call::Takeover | Call::Rewind(_) => {
                agent = if let Call::Rewind(to) = call {
                    model.checkpoints.truncate(to.index(model.checkpoints.len() + 1));
                    model.work = model.checkpoints.last().cloned().unwrap_or_default();
                    scene.rewind(model.work.checkpoint.map_or(0, |(number, _)| number)).await
                } else {
                    scene.next().await
                };
                (model.attempt, model.stopped) = (model.attempt + 1, false);
                model.assert_resumes(&agent).await;
            }
        }
    }
}

proptest! {
    #![proptest_config(cases(32))]
    #[test]
    fn every_reply_is_the_models(calls in vec(call(), 1..50)) {
        check(calls);
    }
}
