//! Tells the agent's author of each difference, once.

use std::{collections::BTreeSet, io::Write};

use super::{kill::Kill, trace::Kind};
use crate::util::text;

/// Further ones are only counted.
const MOST_TOLD: usize = 50;

/// What a difference is about: a key, a file's name or a path in the outputs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic(pub Kind, pub String);

impl Topic {
    /// A name that may be another in each run is reduced to its shape, so that one fault is told once.
    pub fn of_shape(kind: Kind, name: &str) -> Self {
        let words = name.split_inclusive(|c: char| !c.is_ascii_alphanumeric());
        Self(kind, words.filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect())
    }

    /// The items of one list in the outputs are one topic.
    fn without_indexes(&self) -> Self {
        let parts = self.1.split('.').filter(|part| self.0 != Kind::Output || part.parse::<usize>().is_err());
        Self(self.0, parts.collect::<Vec<_>>().join("."))
    }
}

pub struct Difference {
    pub topic: Topic,
    pub what: String,
    pub advice: String,
}

pub struct Report {
    ignored_outputs: Vec<String>,
    topics: BTreeSet<Topic>,
}

/// If nobody reads the report any more, the exit code still tells.
pub fn print(text: &str) {
    let _ = writeln!(std::io::stdout(), "{}", text::printable(text));
}

impl Report {
    pub fn new(ignored_outputs: Vec<String>) -> Self {
        Self { ignored_outputs, topics: BTreeSet::new() }
    }

    pub fn count(&self) -> usize {
        self.topics.len()
    }

    pub fn has_any(&self, kind: Kind) -> bool {
        self.topics.iter().any(|topic| topic.0 == kind)
    }

    /// Whether a difference in this is neither ignored nor told already.
    pub fn wants(&self, topic: &Topic) -> bool {
        let covers = |ignored: &String| {
            topic.1.strip_prefix(ignored).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let is_ignored = topic.0 == Kind::Output && self.ignored_outputs.iter().any(covers);
        !is_ignored && !self.topics.contains(&topic.without_indexes())
    }

    /// `killed` is the kill that brought it out, with what the commit there held.
    pub fn add(&mut self, Difference { topic, what, advice }: Difference, killed: Option<&(Kill, String)>) {
        if !self.wants(&topic) || !self.topics.insert(topic.without_indexes()) || self.count() > MOST_TOLD {
            return;
        }
        let when = match killed {
            None => "with no kill".into(),
            Some((kill, commit)) => {
                let moment = match kill {
                    Kill::Before(number) => format!("just before commit {number}, {commit}"),
                    Kill::After(number) => format!("just after commit {number}, {commit}"),
                    Kill::End => "as the agent finished".into(),
                };
                format!("after a kill {moment}. To repeat it, add --kill {kill}")
            }
        };
        let what = what.replace('\n', "\n    ");
        print(&format!("Difference {}: {what}\n  Seen {when}\n  Fix: {advice}\n", self.count()));
    }
}
