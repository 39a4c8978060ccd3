//! The points at which an agent can be killed, and the choice among them.

use std::{fmt, str::FromStr};

use anyhow::ensure;

use crate::util::ambient::Id;

/// A point at which the agent is killed. Commits count from 1, over all of a run's attempts, and without the
/// one that completes the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kill {
    /// The work is done, and its commit is lost.
    Before(u64),
    /// The commit is durable, and the agent never gets the reply.
    After(u64),
    /// The agent has finished, and the commit that says so is lost.
    End,
}

impl fmt::Display for Kill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Before(commit) => write!(f, "before-{commit}"),
            Self::After(commit) => write!(f, "after-{commit}"),
            Self::End => f.write_str("end"),
        }
    }
}

impl FromStr for Kill {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('-').map(|(side, number)| (side, number.parse())) {
            Some(("before", Ok(commit @ 1..))) => Ok(Self::Before(commit)),
            Some(("after", Ok(commit @ 1..))) => Ok(Self::After(commit)),
            _ if text == "end" => Ok(Self::End),
            _ => Err("it is not before-N, after-N or end, with N from 1"),
        }
    }
}

/// Which of the kill points a rehearsal tries.
pub enum Selection {
    All,
    Sample { size: usize, seed: u64 },
    Named(Vec<Kill>),
}

/// Every kill point of a run. The kill at the end comes first, since it has the whole run replayed and so
/// finds the most.
pub fn all(commits: u64) -> Vec<Kill> {
    let around = (1..=commits).flat_map(|commit| [Kill::Before(commit), Kill::After(commit)]);
    [Kill::End].into_iter().chain(around).collect()
}

impl Selection {
    pub(super) fn choose(&self, commits: u64) -> anyhow::Result<Vec<Kill>> {
        let mut kills = all(commits);
        match self {
            Self::All => {}
            Self::Sample { size, seed } => {
                // Unlike a shuffle, sorting by digest gives the same sample with any version of a library.
                kills[1..].sort_by_cached_key(|kill| {
                    Id::digest(&[&seed.to_be_bytes(), kill.to_string().as_bytes()])
                });
                kills.truncate(*size);
            }
            Self::Named(named) => {
                for kill in named {
                    ensure!(kills.contains(kill), "--kill {kill}: the first run has only {commits} commits");
                }
                kills.retain(|kill| named.contains(kill));
            }
        }
        Ok(kills)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_depends_on_its_seed_alone_and_begins_with_the_end() {
        let sample = |seed| Selection::Sample { size: 5, seed }.choose(40).unwrap();
        assert_eq!(sample(1), sample(1));
        assert_ne!(sample(1), sample(2));
        assert_eq!((sample(1)[0], sample(1).len()), (Kill::End, 5));
    }
}
