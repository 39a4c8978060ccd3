//! The answers to a rehearsed agent's requests, as flags give them.

use std::{cell::Cell, str::FromStr};

use anyhow::ensure;
use globset::{Glob, GlobMatcher};
use serde_json::Value;

use crate::{
    api::{AgentRunStatus, DecisionAction, PendingRequest},
    user_input::{decision::Choice, manifest::json_argument},
    util::text,
};

/// A key, or a glob over keys.
#[derive(Clone)]
pub struct KeyPattern {
    pub text: String,
    /// `None` if the text is no valid glob. It still matches itself.
    glob: Option<GlobMatcher>,
}

impl FromStr for KeyPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("it needs a key, or a glob such as '*'".into());
        }
        Ok(Self { text: text.into(), glob: Glob::new(text).ok().map(|glob| glob.compile_matcher()) })
    }
}

impl KeyPattern {
    pub fn matches(&self, key: &str) -> bool {
        self.text == key || self.glob.as_ref().is_some_and(|glob| glob.is_match(key))
    }
}

/// `KEY` or `KEY=JSON`, where the key may be a glob.
#[derive(Clone)]
pub struct Answer {
    key: KeyPattern,
    value: Option<Value>,
}

impl FromStr for Answer {
    type Err = String;

    /// A key may have an `=` of its own, so the value begins at the first one that JSON or `@FILE` follows.
    fn from_str(argument: &str) -> Result<Self, String> {
        let (mut key, mut value) = (argument, None);
        for (at, _) in argument.match_indices('=') {
            let rest = &argument[at + 1..];
            match json_argument(rest) {
                Ok(json) => (key, value) = (&argument[..at], Some(json)),
                Err(why) if rest.starts_with(['@', '{', '[', '"']) => return Err(why),
                Err(why) if serde_json::from_str::<serde::de::IgnoredAny>(rest).is_ok() => return Err(why),
                Err(_) => continue,
            }
            break;
        }
        Ok(Self { key: key.parse()?, value })
    }
}

struct Rule {
    action: DecisionAction,
    answer: Answer,
    used: Cell<bool>,
}

pub struct Answers {
    rules: Vec<Rule>,
    /// In the order in which they are sent.
    messages: Vec<Rule>,
}

fn flag(action: DecisionAction) -> &'static str {
    match action {
        DecisionAction::Approve => "--approve",
        DecisionAction::Reject => "--reject",
        DecisionAction::MarkApplied => "--applied",
        DecisionAction::MarkNotApplied => "--not-applied",
        _ => "--signal",
    }
}

impl Answers {
    pub fn new(flags: impl IntoIterator<Item = (DecisionAction, Vec<Answer>)>) -> anyhow::Result<Self> {
        let mut rules = Vec::<Rule>::new();
        for (action, answers) in flags {
            let opposite = match action {
                DecisionAction::Reject => DecisionAction::Approve,
                DecisionAction::MarkNotApplied => DecisionAction::MarkApplied,
                same => same,
            };
            for answer in answers {
                let clashes = |rule: &Rule| {
                    rule.answer.key.text == answer.key.text && [action, opposite].contains(&rule.action)
                };
                ensure!(
                    !rules.iter().any(clashes),
                    "{} {:?} is answered twice",
                    flag(action),
                    answer.key.text
                );
                rules.push(Rule { action, answer, used: Cell::new(false) });
            }
        }
        Ok(Self { rules, messages: Vec::new() })
    }

    pub fn with_messages(self, messages: Vec<Answer>) -> Self {
        let rule = |answer| Rule { action: DecisionAction::Signal, answer, used: Cell::new(false) };
        Self { messages: messages.into_iter().map(rule).collect(), ..self }
    }

    /// The answer that the flags give to `request`. An exact key wins over a glob, and a longer glob over a
    /// shorter one. A request for a message gets the next of its queue.
    pub(super) fn choose(&self, request: &PendingRequest, status: &AgentRunStatus) -> Option<Choice> {
        let fits =
            |rule: &&Rule| request.is_answered_by(rule.action) && rule.answer.key.matches(&request.key);
        let rule = if request.kind == "message" {
            let queue = status.messages.iter().find(|queue| queue.key == request.key);
            self.messages.iter().filter(fits).nth(queue.map_or(0, |queue| queue.accepted as usize))?
        } else {
            self.rules
                .iter()
                .filter(fits)
                .max_by_key(|rule| (rule.answer.key.text == request.key, rule.answer.key.text.len()))?
        };
        rule.used.set(true);
        Some(Choice { value: rule.answer.value.clone(), ..Choice::new(rule.action) })
    }

    /// The flags that no request has matched, as they were typed.
    pub(super) fn unused(&self) -> impl Iterator<Item = String> {
        let rules = self.rules.iter().map(|rule| (flag(rule.action), rule));
        let unused = rules
            .chain(self.messages.iter().map(|rule| ("--message", rule)))
            .filter(|(_, rule)| !rule.used.get());
        unused.map(|(flag, rule)| format!("{flag} {}", text::shell_word(&rule.answer.key.text)))
    }
}

/// Says which flag would answer the request.
pub fn missing(request: &PendingRequest) -> String {
    let (key, word) = (&request.key, text::shell_word(&request.key));
    let with_value = text::shell_word(&format!("{key}=JSON"));
    match request.kind.as_str() {
        "approval" => format!(
            "it waits for the approval {key:?}. Give --approve {word} or --reject {word}, or a glob such as '*'"
        ),
        "signal" => format!(
            "it waits for the signal {key:?}. Give --signal {with_value}, where a string needs its double quotes"
        ),
        "message" => format!(
            "it waits for another message under {key:?}. Give --message {with_value} for each, up to one that ends the run"
        ),
        _ => format!(
            "the effect {key:?} failed, and whether it happened is unknown. Give --applied {with_value} or \
             --not-applied {word}"
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_may_have_an_equals_sign_and_so_may_a_value() {
        let parts = |text: &str| text.parse::<Answer>().map(|answer| (answer.key.text, answer.value));
        assert_eq!(parts("edit/a=b"), Ok(("edit/a=b".into(), None)));
        assert_eq!(parts(r#"edit/a=b={"x":"y=1"}"#), Ok(("edit/a=b".into(), Some(json!({"x": "y=1"})))));
        assert!(parts("key={oops}").unwrap_err().contains("not JSON"));
        assert!(parts("=1").is_err());
    }
}
