//! A label selector as kubectl takes it, for runs that no API server can select any more.

use std::{collections::BTreeMap, str::FromStr, sync::LazyLock};

use kube::core::{Expression, SelectorExt};
use regex_lite::Regex;

/// One requirement, and the comma or the end that follows it.
const REQUIREMENT: &str = r"^\s*(?:!\s*([\w./-]+)|([\w./-]+)(?:\s*(==|=|!=)\s*([\w.-]*)|\s+(in|notin)\s*\(([\w.,\s-]*)\))?)\s*(?:,|$)";

#[derive(Clone)]
pub struct Selector(Vec<Expression>);

impl FromStr for Selector {
    type Err = String;

    /// An empty selector is refused, so that a shell variable that is not set does not come to mean every run.
    fn from_str(text: &str) -> Result<Self, String> {
        static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(REQUIREMENT).ok());
        let (mut rest, mut all) = (text, Vec::new());
        while !rest.is_empty() || all.is_empty() {
            let found = PATTERN.as_ref().and_then(|pattern| pattern.captures(rest));
            let found = found.ok_or("it must be a label selector, such as team=search,tier!=free")?;
            let part = |group| found.get(group).map_or("", |part| part.as_str()).to_owned();
            let values = || part(6).split(',').map(|value| value.trim().to_owned()).collect();
            all.push(match (&*part(3), &*part(5)) {
                _ if found.get(1).is_some() => Expression::DoesNotExist(part(1)),
                ("!=", _) => Expression::NotEqual(part(2), part(4)),
                ("=" | "==", _) => Expression::Equal(part(2), part(4)),
                (_, "in") => Expression::In(part(2), values()),
                (_, "notin") => Expression::NotIn(part(2), values()),
                _ => Expression::Exists(part(2)),
            });
            rest = &rest[found[0].len()..];
        }
        Ok(Self(all))
    }
}

impl Selector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_as_kubectl_does() {
        let labels = [("team".into(), "search".into()), ("a.dev/tier".into(), "paid".into())].into();
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
        for text in [
            "team=search",
            "team == search, a.dev/tier!=free",
            "team in (ads, search),!old",
            "team",
            "x notin (y)",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in ["team=ads", "team,x", "!team", "team notin (search)", "team="] {
            assert!(!matches(text), "{text}");
        }
        for text in ["", " ", "team=a b", "team in search", "=a", "a>1"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
