//! Listens to the calls of a rehearsed agent, on their way to its runtime.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    body::to_bytes,
    extract::{Request, State},
    http::Method,
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::{
    clock::{SkippingClock, mentions_today},
    fields::Fields,
    script::{Moment, Script},
    trace::{Call, EffectState, Event, Reply, Trace},
};
use crate::{
    api::parse_duration,
    local::interceptor::{Interceptor, refuse, replay, reply},
    protocol::{CallError, StepPage},
    runtime,
    util::{ambient::Id, text},
};

/// The size limit of an input that a report shows. A larger one is only compared by its digest.
const LARGEST_SHOWN: usize = 64 << 10;

pub struct CallRecorder {
    trace: Arc<Mutex<Trace>>,
    clock: Arc<SkippingClock>,
    /// The key of each step that the agent was told to run, by its token. Probes are left out.
    tokens: Mutex<HashMap<String, String>>,
    script: Option<Arc<Script>>,
}

impl CallRecorder {
    pub fn interceptor(
        trace: Arc<Mutex<Trace>>,
        clock: Arc<SkippingClock>,
        script: Option<Arc<Script>>,
    ) -> Interceptor {
        let recorder = Arc::new(Self { trace, clock, tokens: Mutex::default(), script });
        // Each attempt has a server of its own, which starts once the attempt is bound.
        Arc::new(move |app| {
            let attempt = recorder.trace.lock().attempt;
            app.layer(middleware::from_fn_with_state((recorder.clone(), attempt), Self::listen))
        })
    }

    async fn listen(
        State((recorder, attempt)): State<(Arc<Self>, u32)>,
        request: Request,
        next: Next,
    ) -> Response {
        if let Some(script) = &recorder.script
            && let Err(refusal) = script.admit(attempt).await
        {
            return refusal.into_response();
        }
        match (request.method(), request.uri().path()) {
            // Serve no page of steps: one that the client replayed from it would be missing from the trace.
            (&Method::GET, "/v1/steps") => reply(StepPage { items: Vec::new() }),
            (
                &Method::POST,
                "/v1/steps/begin" | "/v1/steps/complete" | "/v1/steps/fail" | "/v1/waits" | "/v1/children"
                | "/v1/complete",
            ) => recorder.relay(attempt, request, next).await.unwrap_or_else(|error| {
                error.downcast::<CallError>().map_or_else(refuse, IntoResponse::into_response)
            }),
            _ => next.run(request).await,
        }
    }

    /// Lets a test crash the agent at this moment of a step.
    async fn reach(&self, attempt: u32, moment: Moment, key: Option<&String>) -> Result<(), CallError> {
        match self.script.as_ref().zip(key) {
            Some((script, key)) => script.reach(attempt, moment, key).await,
            None => Ok(()),
        }
    }

    async fn relay(&self, attempt: u32, request: Request, next: Next) -> anyhow::Result<Response> {
        let (parts, body) = request.into_parts();
        let (path, body) = (parts.uri.path().to_owned(), to_bytes(body, runtime::LARGEST_BODY).await?);
        let json = text::decode(&body).unwrap_or_default();
        let call = Fields::of_call(&path, &json);
        // The call is noted before it is forwarded, since the agent may be killed before the reply.
        match &*path {
            "/v1/steps/begin" => self.skip_timeout(&call),
            "/v1/steps/complete" => self.note_end(&call, Some(call.result.unwrap_or(RawValue::NULL))),
            "/v1/steps/fail" => self.note_end(&call, None),
            "/v1/complete" => {
                let outputs = call.outputs.and_then(|outputs| serde_json::from_str(outputs.get()).ok());
                self.trace.lock().sent_outputs = outputs.unwrap_or_default();
            }
            _ => {}
        }
        let ended = self.script.as_ref().and_then(|script| script.note_end(&call, path == "/v1/steps/fail"));
        self.reach(attempt, Moment::Before, call.key.as_ref().filter(|_| path == "/v1/steps/begin")).await?;
        self.reach(attempt, Moment::During, ended.as_ref()).await?;
        let response = next.run(Request::from_parts(parts, body.clone().into())).await;
        self.reach(attempt, Moment::After, ended.as_ref()).await?;
        let Some(key) = call.key.as_ref().filter(|_| response.status().is_success()) else {
            return Ok(response);
        };
        let (parts, body) = response.into_parts();
        let body = to_bytes(body, usize::MAX).await?;
        let answer: Fields = serde_json::from_slice(&body)?;
        self.note_call(key, &call, &answer)?;
        if let Some(script) = &self.script {
            script.note_call(attempt, key, &call, serde_json::from_slice(&body)?, &answer);
        }
        // For an effect marked as applied, replay the result as the agent sent it. A decision's value is
        // limited in size, and loses the order of its keys.
        let is_replay = answer.action.as_deref() == Some("replay");
        Ok(match self.trace.lock().marked.get(key).filter(|_| is_replay) {
            Some(result) => replay(result.to_string(), None),
            None => Response::from_parts(parts, body.into()),
        })
    }

    /// Advances the clock past the timeout of an effect in doubt, which the runtime would otherwise wait out
    /// before it has the agent probe.
    fn skip_timeout(&self, call: &Fields) {
        let (Some(key), Some(timeout)) = (&call.key, &call.timeout) else { return };
        if self.trace.lock().unresolved.get(key).is_some_and(|state| *state != EffectState::UnderWay) {
            let text = timeout.as_str().map_or_else(|| timeout.to_string(), str::to_owned);
            let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            self.clock.skip(seconds.or_else(|| parse_duration(&text).ok()).unwrap_or_default());
        }
    }

    fn note_end(&self, call: &Fields, result: Option<&RawValue>) {
        let Some(key) = call.token.as_ref().and_then(|token| self.tokens.lock().remove(token)) else {
            return;
        };
        let mut trace = self.trace.lock();
        if let Some(state) = trace.unresolved.get_mut(&key) {
            *state = match result {
                Some(result) => EffectState::Performed(result.get().into()),
                None if call.outcome.as_deref() == Some("notApplied") => EffectState::NotPerformed,
                None => EffectState::Failed,
            };
        }
        trace.date_is_recorded |= result.is_some_and(|result| mentions_today(result.get()));
        trace.events.push(match result {
            Some(result) => Event::Finished(key, Id::digest(&[result.get().as_bytes()])),
            None => Event::Failed(key),
        });
    }

    fn note_call(&self, key: &str, call: &Fields, answer: &Fields) -> anyhow::Result<()> {
        let (kind, input) = call.kind_and_input();
        let reply = match answer.action.as_deref() {
            Some("run") => Reply::Run,
            Some("replay" | "failed" | "resolved" | "joined" | "spawned") => Reply::Replay,
            // The client has only looked for a record, and begun nothing.
            Some("absent" | "pending") => return Ok(()),
            _ => Reply::Other,
        };
        let json = input.unwrap_or(RawValue::NULL).get();
        let may_show = call.sensitive != Some(true) && json.len() <= LARGEST_SHOWN;
        let shown = may_show.then(|| serde_json::from_str(json).ok()).flatten();
        let input = runtime::input_digest(Some(json))?;

        let mut trace = self.trace.lock();
        if !trace.date_is_recorded && trace.dated.is_none() && (mentions_today(key) || mentions_today(json)) {
            trace.dated = Some(key.to_owned());
        }
        if reply == Reply::Run {
            self.tokens.lock().extend(answer.token.clone().map(|token| (token, key.to_owned())));
            if let Some(state) = trace.unresolved.get_mut(key) {
                *state = EffectState::UnderWay;
            }
            if call.effect.as_deref() == Some("idempotent") {
                trace.idempotency_keys.extend(answer.idempotency_key.clone());
            }
        }
        trace.events.push(Event::Called(Call { kind, key: key.to_owned(), input, shown, reply }));
        Ok(())
    }
}
