//! Notices a limit or a tool's rule that is mistyped, and so would silently guard nothing.

use strsim::damerau_levenshtein;

use super::{pricing::COST, rules::glob_matches};
use crate::{api::ToolRule, util::text};

/// The gateway's counters, each with the names that others give it.
const COUNTERS: [(&str, &[&str]); 4] = [
    ("tokens", &["totalTokens", "maxTokens"]),
    ("inputTokens", &["promptTokens"]),
    ("outputTokens", &["completionTokens"]),
    (COST, &["cost", "usd", "dollars", "maxCost"]),
];

/// Whether two names differ only in case, in punctuation and by one slip of the hand.
fn are_alike(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|name| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), ""));
    damerau_levenshtein(&a, &b) <= usize::from(a.len().min(b.len()) > 4)
}

fn mistyped_counter(name: &str) -> Option<String> {
    let (meant, _) = COUNTERS
        .iter()
        .find(|(own, others)| others.iter().chain([own]).any(|known| are_alike(known, name)))
        .filter(|(own, _)| *own != name)?;
    Some(format!(
        "the gateway does not count spec.budget.usage.{name}, so that limits no model. Write {meant}, or give a \
         counter of the agent's own another name"
    ))
}

fn shadowed_rule(rules: &[ToolRule]) -> Option<String> {
    rules.iter().enumerate().filter(|(_, rule)| rule.needs_resuming()).find_map(|(at, rule)| {
        let earlier = rules[..at].iter().find(|earlier| glob_matches(&earlier.pattern, &rule.pattern))?;
        Some(format!(
            "the rule for {:?} in spec.gateway.tools never applies, since that for {:?} comes first. Move it up",
            rule.pattern, earlier.pattern
        ))
    })
}

/// What is wrong with the rules, or with the names of the `budgeted` counters.
pub fn mistake_in<'a>(rules: &[ToolRule], mut budgeted: impl Iterator<Item = &'a String>) -> Option<String> {
    shadowed_rule(rules).or_else(|| budgeted.find_map(|name| mistyped_counter(name)))
}

/// Finds a `once` or approval rule that seems meant for a tool which has no rule, or only one for all tools.
/// Frameworks put a server's name before that of its tool.
pub fn missed_rule(rules: &[ToolRule], tool: &str) -> Option<String> {
    let own = rules.iter().find(|rule| glob_matches(&rule.pattern, tool));
    if own.is_some_and(|rule| rule.pattern != "*") {
        return None;
    }
    let is_meant = |name: &str| {
        let prefix = tool.strip_suffix(name);
        are_alike(name, tool)
            || prefix.is_some_and(|prefix| prefix.ends_with(['.', '-']) || prefix.ends_with("__"))
    };
    let meant =
        rules.iter().find(|rule| rule.needs_resuming() && rule.pattern != "*" && is_meant(&rule.pattern))?;
    Some(format!(
        "the model calls the tool {:?}, which the rule for {:?} in spec.gateway.tools does not match. Correct that \
         rule, or give the tool one of its own",
        text::head(tool, 200),
        meant.pattern
    ))
}
