//! A fuzz target for each parser. They are compiled into the library, to reach its private parts.
//!
//! `hack/fuzz` runs them under libFuzzer. The test here runs them on `fuzz/corpus`, which holds
//! their seeds and every input that has ever made one fail.

#![allow(clippy::unwrap_used)]

mod gateway;
mod journal;
mod local;
mod manifests;
mod operator;
mod plugin;
mod runtime;
mod support;
mod texts;
mod workspace;

/// Panics if a property fails. Returns `Some` if the input was accepted.
pub type Target = fn(&[u8]) -> Option<()>;

pub const TARGETS: &[(&str, Target)] = &[
    ("annotations", operator::annotations),
    ("arguments", plugin::arguments),
    ("canonical", runtime::canonical),
    ("completion", plugin::completion),
    ("delta", journal::delta),
    ("duration", texts::duration),
    ("endpoint", operator::endpoint),
    ("envelope", journal::envelope),
    ("export", local::export),
    ("indent", texts::indent),
    ("keyring", journal::keyring),
    ("launch", local::launch),
    ("link", workspace::link),
    ("manifest", manifests::manifest),
    ("names", journal::names),
    ("pack", journal::pack),
    ("place", local::place),
    ("prompt", local::prompt),
    ("protocol", runtime::protocol),
    ("quantities", manifests::quantities),
    ("request", gateway::request),
    ("resource", manifests::resource),
    ("schedule", texts::schedule),
    ("set", manifests::set),
    ("slot-set", texts::slot_set),
    ("slots", journal::slots),
    ("snapshot", journal::snapshot),
    ("spec", manifests::spec),
    ("stream", gateway::stream),
    ("text", texts::text),
    ("token", runtime::token),
    ("usage", texts::usage),
    ("value", journal::value),
    ("workspace", workspace::workspace),
];

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    #[test]
    fn every_target_holds_on_its_corpus_and_accepts_some_of_it() {
        let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/corpus");
        assert_eq!(fs::read_dir(&corpus).unwrap().count(), TARGETS.len(), "hack/fuzz goes by these folders");
        for (name, target) in TARGETS {
            let accepted = fs::read_dir(corpus.join(name)).unwrap().filter_map(|entry| {
                let path = entry.unwrap().path();
                println!("{}", path.display());
                target(&fs::read(path).unwrap())
            });
            assert!(accepted.count() > 0, "no seed gets through {name}");
        }
    }
}
