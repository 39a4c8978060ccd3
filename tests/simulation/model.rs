//! A model provider. Its model asks for the operations of the program as tool calls, and checks that
//! each request has the whole true conversation.

use agentrun::{
    api::ModelProviderSpec,
    gateway::{NoReply, Pieces, StandIn},
    journal::EffectKind,
};
use async_trait::async_trait;
use axum::http::{Request, Response};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::sleep};

use crate::{
    dice::Dice,
    keys::{MODEL_KEY, MODEL_SECRET},
    network::{Access, Link},
    program::Op,
    tally::{Event, Service},
    world::{Invariant, say},
};

pub const NAME: &str = "model";
/// The text of the last answer.
pub const DONE: &str = "All done.";
/// What each answer costs, beside its input.
pub const OUTPUT_TOKENS: u64 = 7;

#[derive(Clone, Copy, Debug)]
pub struct Script {
    pub streams: bool,
    /// How many tools one answer calls.
    width: usize,
    on_reject: &'static str,
}

impl Script {
    pub fn draw(dice: &Dice) -> Self {
        let on_reject = dice.pick(&["Tell", "Tell", "Escalate"]);
        Self { streams: dice.percent(50), width: dice.pick(&[1, 1, 2, 3]), on_reject }
    }

    pub fn program(dice: &Dice) -> Vec<Op> {
        let op = |_| match dice.between(0, 9) {
            0..4 => Op::Steps(1),
            4..8 => Op::Pay(EffectKind::Once),
            _ => Op::AskAndPay(EffectKind::Once),
        };
        (0..dice.between(3, 7)).map(op).collect()
    }

    /// The run's `spec.gateway`.
    pub fn gateway(self) -> Value {
        let tools = json!([
            {"match": "look", "kind": "repeatable"},
            {"match": "pay", "kind": "once"},
            {"match": "refund", "kind": "once", "approval": true, "onReject": self.on_reject},
        ]);
        json!({"providers": [{"name": NAME}], "resume": true, "tools": tools})
    }
}

pub fn provider() -> ModelProviderSpec {
    let key = json!({"name": MODEL_SECRET, "key": "apiKey"});
    serde_json::from_value(json!({"api": "OpenAI", "url": "http://model.invalid/v1", "keySecretRef": key}))
        .unwrap()
}

fn tool_for(op: Op) -> &'static str {
    match op {
        Op::Pay(_) => "pay",
        Op::AskAndPay(_) => "refund",
        _ => "look",
    }
}

/// The operation that a tool call asks for, by the call's id.
pub fn op_of(call: &str) -> usize {
    call.rsplit('-').next().unwrap().parse().unwrap()
}

/// The tool calls of a message.
pub fn calls_in(message: &Value) -> &[Value] {
    message["tool_calls"].as_array().map_or(&[], Vec::as_slice)
}

struct Reply {
    status: u16,
    content_type: &'static str,
    pieces: Vec<Result<String, String>>,
}

impl Reply {
    fn whole(status: u16, body: &Value) -> Self {
        Self { status, content_type: "application/json", pieces: vec![Ok(body.to_string())] }
    }

    fn stream(id: &str, message: &Value, (reason, usage): (&str, &Value)) -> Self {
        let chunk = |choices: Value, usage: &Value| {
            let chunk =
                json!({"id": id, "object": "chat.completion.chunk", "choices": choices, "usage": usage});
            format!("data: {chunk}\n\n")
        };
        let delta = |delta: Value, reason: Option<&str>| {
            chunk(json!([{"index": 0, "delta": delta, "finish_reason": reason}]), &Value::Null)
        };
        let call = |(index, call): (usize, &Value)| {
            let mut call = call.clone();
            call["index"] = index.into();
            delta(json!({"tool_calls": [call]}), None)
        };
        let pieces = [
            delta(json!({"role": "assistant", "content": message["content"]}), None),
            calls_in(message).iter().enumerate().map(call).collect(),
            delta(json!({}), Some(reason)) + &chunk(json!([]), usage) + "data: [DONE]\n\n",
        ];
        Self { status: 200, content_type: "text/event-stream", pieces: pieces.map(Ok).into() }
    }
}

impl Link {
    /// Returns how many operations the conversation has behind it.
    fn follow_conversation(&self, messages: &[Value]) -> usize {
        let (site, pod) = (&self.site, self.process.pod.as_ref().unwrap());
        let called: Vec<_> =
            messages.iter().flat_map(calls_in).filter_map(|call| call["id"].as_str()).collect();
        let mut results: Vec<_> = messages.iter().filter_map(|it| it["tool_call_id"].as_str()).collect();
        results.sort_by_key(|call| op_of(call));
        let is_whole = called.iter().map(|call| op_of(call)).eq(0..called.len()) && results == called;
        site.world.require(is_whole, Invariant::Conversation, || {
            format!("the model is sent the calls {called:?}, and the results of {results:?}")
        });
        site.oracle.lock().require_tools_ran(site, pod, called.len());
        called.len()
    }

    fn answer(&self, request: &Value) -> Reply {
        let (site, world) = (&self.site, &self.site.world);
        let done = self.follow_conversation(request["messages"].as_array().unwrap());
        if site.is_stormy() && world.dice.percent(12) {
            world.count(Event::ModelQuotedKey);
            let error = json!({"error": {"message": format!("not now, for the key {MODEL_KEY}")}});
            return Reply::whole(world.dice.pick(&[401, 429, 429, 500, 503]), &error);
        }
        let input = site.oracle.lock().bill();
        let call = |(index, op): (usize, &Op)| {
            let function = json!({"name": tool_for(*op), "arguments": json!({"order": index}).to_string()});
            json!({"id": format!("call-{input}-{index}"), "type": "function", "function": function})
        };
        let width = world.settings.script.unwrap().width;
        let calls: Vec<_> = site.program.iter().enumerate().skip(done).take(width).map(call).collect();
        say!(world, NAME, "gives answer {input}, with {} calls from {done} on", calls.len());
        let (message, reason) = match calls.is_empty() {
            true => (json!({"role": "assistant", "content": DONE}), "stop"),
            false => (json!({"role": "assistant", "content": "Next.", "tool_calls": calls}), "tool_calls"),
        };
        let (id, usage) =
            (input.to_string(), json!({"prompt_tokens": input, "completion_tokens": OUTPUT_TOKENS}));
        let mut reply = if request["stream"] == true {
            Reply::stream(&id, &message, (reason, &usage))
        } else {
            let choices = json!([{"index": 0, "message": message, "finish_reason": reason}]);
            Reply::whole(
                200,
                &json!({"id": id, "object": "chat.completion", "choices": choices, "usage": usage}),
            )
        };
        if site.is_stormy() && world.dice.percent(8) {
            world.count(Event::StreamCut);
            *reply.pieces.last_mut().unwrap() = Err("the connection was reset".into());
        }
        reply
    }
}

#[async_trait]
impl StandIn for Link {
    fn key(&self) -> String {
        MODEL_KEY.into()
    }

    async fn send(&self, request: Request<Bytes>) -> Result<Response<Pieces>, NoReply> {
        assert_eq!(request.headers()["authorization"], format!("Bearer {MODEL_KEY}"));
        let request: Value = serde_json::from_slice(request.body()).unwrap();
        let reply = self.exchange((Service::Provider, Access::Read), NAME, move |link| link.answer(&request));
        let reply = reply.await.map_err(|trouble| NoReply { why: format!("{trouble:?}"), was_sent: true })?;
        let (link, (pieces, body)) = (self.clone(), mpsc::channel(4));
        tokio::spawn(async move {
            for piece in reply.pieces {
                sleep(link.site.world.dice.millis(16, 2_000)).await;
                link.process.awake().await;
                let _ = pieces.send(piece.map(Bytes::from)).await;
            }
        });
        Ok(Response::builder()
            .status(reply.status)
            .header("content-type", reply.content_type)
            .body(body)
            .unwrap())
    }
}
