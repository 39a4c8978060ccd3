//! Finds the rule of `spec.gateway.tools` for a tool, and names the effect and the approval of each call.

use std::collections::HashMap;

use globset::Glob;
use parking_lot::Mutex;

use crate::{
    api::{ToolKind, ToolRule},
    journal::{History, TOOL_KEY_PREFIX, ToolCallMark, TurnId},
    util::{ambient::Id, text},
};

/// The most names whose rules are remembered.
const MAX_REMEMBERED: usize = 4096;

pub fn glob_matches(pattern: &str, name: &str) -> bool {
    pattern == name
        || (pattern.contains(['*', '?'])
            && Glob::new(pattern).is_ok_and(|it| it.compile_matcher().is_match(name)))
}

pub struct Rules {
    all: Vec<ToolRule>,
    by_name: Mutex<HashMap<String, Option<usize>>>,
}

/// The effect that stands for one call of a `once` tool.
#[derive(Clone, Debug)]
pub struct ToolEffect {
    /// The same for all calls with one name and one set of arguments, so that a repeat is noticed.
    pub key: String,
    /// Tells this call from its repeats.
    pub input: Id,
}

/// What the keys for a call start with.
pub fn key_of(call: &ToolCallMark) -> String {
    let name = text::head(&call.name.replace(char::is_control, " "), 200);
    format!("{TOOL_KEY_PREFIX}{name}/{}", call.signature.short(6))
}

/// How many calls before the one at `position` have its name and arguments.
pub fn earlier_twins(calls: &[ToolCallMark], position: usize) -> u32 {
    calls[..position].iter().filter(|call| call.signature == calls[position].signature).count() as u32
}

impl ToolEffect {
    pub fn of(turn: TurnId, calls: &[ToolCallMark], position: usize) -> Self {
        let key = match earlier_twins(calls, position) {
            0 => key_of(&calls[position]),
            twins => format!("{}#{}", key_of(&calls[position]), twins + 1),
        };
        Self { key, input: Id::digest(&[&turn.0.to_be_bytes(), &(position as u64).to_be_bytes()]) }
    }

    pub fn is_recorded(&self, history: &History) -> bool {
        history.effects.get(&self.key).is_some_and(|effect| {
            effect.intent.input == self.input || effect.results.iter().any(|(input, _)| *input == self.input)
        })
    }
}

impl Rules {
    pub fn new(all: Vec<ToolRule>) -> Self {
        Self { all, by_name: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn of(&self, name: &str) -> Option<&ToolRule> {
        let mut known = self.by_name.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        let found = || self.all.iter().position(|rule| glob_matches(&rule.pattern, name));
        self.all.get((*known.entry(name.to_owned()).or_insert_with(found))?)
    }

    /// The first rule that names one of these. A rule for every tool names none.
    pub fn naming(&self, names: &[String]) -> Option<&ToolRule> {
        let mut named = self.all.iter().filter(|rule| rule.pattern.contains(|c| c != '*' && c != '?'));
        named.find(|rule| names.iter().any(|name| glob_matches(&rule.pattern, name)))
    }

    /// The kind of a call. One that is recorded as an effect stays `once`, whatever the rules say now.
    pub fn kind_of(
        &self,
        history: &History,
        turn: TurnId,
        calls: &[ToolCallMark],
        position: usize,
    ) -> Option<ToolKind> {
        match ToolEffect::of(turn, calls, position).is_recorded(history) {
            true => Some(ToolKind::Once),
            false => self.of(&calls[position].name).map(|rule| rule.kind),
        }
    }
}

/// Why a run cannot be resumed past a tool that no rule matches.
pub fn undeclared(name: &str) -> String {
    let name = text::head(name, 200);
    format!(
        "the agent has been given a call of the tool {name:?}, which no rule matches, so it is unknown whether that may \
         run again. Add {{match: {name:?}, kind: once}} to spec.gateway.tools, or the kind repeatable or stateful"
    )
}
