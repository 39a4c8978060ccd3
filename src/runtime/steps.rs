//! Steps: work whose result is recorded once, and replayed from then on.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    canonical,
    error::{CallError, check_name},
    session::{LONGEST_MESSAGE, Reply, Session, reply},
};
use crate::{ambient::Id, journal::Record, text};

const DEEPEST_INPUT: usize = 128;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Begin<'a> {
    key: String,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CompleteStep<'a> {
    token: String,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FailStep {
    token: String,
    #[serde(default)]
    message: String,
}

/// A step under way. Beginning one writes nothing, so its token holds all there is to know, and
/// stays good when the runtime restarts.
struct Token {
    key: String,
    input: Id,
    run: Id,
}

impl Session {
    /// Catches a token that was mangled, or kept from another attempt. It is no secret.
    fn seal(&self, token: &Token) -> String {
        let Token { key, input, run } = token;
        let (journal, attempt) = (self.assignment.journal.id, self.assignment.attempt.0.to_be_bytes());
        let check = Id::digest(&[&journal.0, &attempt, key.as_bytes(), &input.0, &run.0]).short(4);
        format!("{check}.{input}.{run}.{}", hex::encode(key))
    }

    fn unseal(&self, text: &str) -> Result<Token, CallError> {
        let read = || {
            let [_, input, run, key] = text.splitn(4, '.').collect::<Vec<_>>()[..] else { return None };
            Some(Token {
                key: String::from_utf8(hex::decode(key).ok()?).ok()?,
                input: input.parse().ok()?,
                run: run.parse().ok()?,
            })
        };
        let token = read().filter(|token| self.seal(token) == text);
        token.ok_or_else(|| {
            CallError::BadRequest("token is not one that /v1/steps/begin gave in this attempt".into())
        })
    }

    pub async fn begin(&self, request: Begin<'_>, call: Option<Id>) -> Result<Reply, CallError> {
        let Begin { key, input } = request;
        check_name("key", &key)?;
        let input = canonical::digest("input", input.unwrap_or(RawValue::NULL), DEEPEST_INPUT)?;
        let (recorded, stopped) = self
            .writer
            .look(|history| (history.steps.get(&key).cloned(), history.head.ledger.verdict.is_some()));
        match recorded.filter(|step| step.input == input) {
            // A resent call gets its first reply, even once that has been acted on.
            Some(step) if Some(step.run) != call => {
                return Ok(vec![
                    r#"{"action":"replay","result":"#.into(),
                    self.writer.read(step.result).await?,
                    "}".into(),
                ]);
            }
            None if stopped => return Ok(reply(json!({"action": "stop"}))),
            _ => {}
        }
        let idempotency_key = Id::digest(&[&self.assignment.journal.id.0, key.as_bytes(), &input.0]);
        let token =
            Token { key, input, run: call.unwrap_or_else(|| self.writer.journal().ambient().random_id()) };
        Ok(reply(json!({"action": "run", "token": self.seal(&token), "idempotencyKey": idempotency_key})))
    }

    /// Of two runs of one step at the same time, the first to complete is the one that is replayed.
    pub async fn complete_step(&self, request: CompleteStep<'_>, body: &Bytes) -> Result<Reply, CallError> {
        let Token { key, input, run } = self.unseal(&request.token)?;
        let result = request
            .result
            .map_or(Bytes::from_static(b"null"), |result| body.slice_ref(result.get().as_bytes()));
        let staged = self.writer.stage(result, None).await?;
        let recorded = self.writer.commit(format!("step/{key}"), move |history| {
            match history.steps.get(&key).filter(|step| step.input == input) {
                Some(first) => (vec![], first.run == run),
                None => {
                    (vec![staged.entry(|result| Record::Step { key: key.clone(), input, run, result })], true)
                }
            }
        });
        Ok(reply(json!({"recorded": recorded.await?})))
    }

    pub async fn fail_step(&self, request: FailStep) -> Result<Reply, CallError> {
        let Token { key, run, .. } = self.unseal(&request.token)?;
        let message = text::head(&request.message, LONGEST_MESSAGE);
        let noted = self.writer.commit(format!("step/{key}"), move |history| {
            match history.calls.contains_key(&run) {
                true => (vec![], ()),
                false => {
                    (vec![Record::StepFailed { key: key.clone(), run, message: message.clone() }.into()], ())
                }
            }
        });
        noted.await?;
        Ok(reply(json!({})))
    }
}
