//! Prints each difference that a rehearsal finds, once.

use std::{collections::BTreeSet, io::Write};

use super::{kill::Kill, trace::Kind};
use crate::util::text;

/// The most differences that are printed. Further ones are only counted.
const MAX_PRINTED: usize = 50;

/// What a difference is about: a key, a file's name or a path in the outputs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic(pub Kind, pub String);

impl Topic {
    /// A topic for a name that may vary between runs. Words with digits are dropped, so that one fault is
    /// reported once.
    pub fn of_shape(kind: Kind, name: &str) -> Self {
        let words = name.split_inclusive(|c: char| !c.is_ascii_alphanumeric());
        Self(kind, words.filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect())
    }

    /// Drops array indexes from an output's path, so that the items of one list are one topic.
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

/// Prints to standard output. A write error is ignored, since the exit code still gives the result.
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

    /// Whether a difference in `topic` is neither ignored nor reported already.
    pub fn wants(&self, topic: &Topic) -> bool {
        let covers = |ignored: &String| {
            topic.1.strip_prefix(ignored).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let is_ignored = topic.0 == Kind::Output && self.ignored_outputs.iter().any(covers);
        !is_ignored && !self.topics.contains(&topic.without_indexes())
    }

    /// Counts and prints a new difference. `killed` is the kill that exposed it, with a description of the
    /// commit there.
    pub fn add(&mut self, Difference { topic, what, advice }: Difference, killed: Option<&(Kill, String)>) {
        if !self.wants(&topic) || !self.topics.insert(topic.without_indexes()) || self.count() > MAX_PRINTED {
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
