//! Whatever names a reason outside `api::Reason` is checked against that enum.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use agentrun::{
    api::Reason,
    journal::{EndReason, Escalation},
};
use regex_lite::Regex;
use strum::{VariantArray, VariantNames};

type Words = BTreeSet<String>;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn files_in(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { files_in(path, extension) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

fn words<T: ToString>(all: impl IntoIterator<Item = T>) -> Words {
    all.into_iter().map(|word| word.to_string()).collect()
}

/// The first group of each match.
fn found(pattern: &str, text: &str) -> Words {
    words(Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()))
}

fn of_a_status() -> Words {
    words([&Reason::ORDINARY[..], &Reason::FAILURES, &Reason::OBSTACLES, &Reason::ESCALATIONS].concat())
}

#[test]
fn every_reason_is_in_a_group_and_every_stored_one_is_a_reason() {
    let mut grouped = of_a_status();
    grouped.extend(words(
        [&Reason::DECISIONS[..], &Reason::EVENTS, &[Reason::New, Reason::NotRunning]].concat(),
    ));
    grouped.extend(words(EndReason::VARIANTS));
    assert_eq!(grouped, words(Reason::VARIANTS));
    assert!(words(Escalation::VARIANTS).is_subset(&words(Reason::ESCALATIONS)));
}

#[test]
fn the_runbook_has_an_entry_for_each_reason_of_a_status_and_for_no_other() {
    let runbook = read("docs/runbook.md");
    let headings = found(r"(?m)^### `(\w+)`", &runbook);
    assert_eq!(headings, words(Reason::ESCALATIONS));
    let first_cells = found(r"(?m)^\| (`[^|]*)\|", &runbook).into_iter().collect::<String>();
    assert_eq!(&found(r"`(\w+)`", &first_cells) | &headings, of_a_status());
}

#[test]
fn the_manual_names_every_other_reason() {
    let manual: String = files_in("docs", "md").iter().map(read).collect();
    let wanted = &words([&Reason::DECISIONS[..], &Reason::EVENTS].concat()) | &words(EndReason::VARIANTS);
    assert_eq!(&wanted - &found(r"`(\w+)`", &manual), Words::new());
}

#[test]
fn the_web_view_has_words_for_each_escalation_and_knows_no_other_ending() {
    let causes = read("web/js/inbox/causes.js");
    assert_eq!(found(r"(?m)^  (\w+): \{", &causes), words(Reason::ESCALATIONS));
    let endings = found(r#"(?m)^  (\w+): ""#, &causes);
    assert!(!endings.is_empty() && endings.is_subset(&words(EndReason::VARIANTS)), "{endings:?}");
}

#[test]
fn the_web_views_inbox_knows_each_obstacle() {
    assert_eq!(found(r#"(?m)^  "(\w+)",$"#, &read("web/js/inbox/obstacles.js")), words(Reason::OBSTACLES));
}

#[test]
fn scripts_and_queries_compare_only_with_reasons_that_exist() {
    let comparison = r#"(?:reason ?[!=]=*~? ?|INPUT_CONFLICT = )\\?"([A-Z]\w+)"#;
    for (folder, extension) in
        [("web/js", "js"), ("charts", "json"), ("examples/gitops", "yaml"), ("sdk/python/src", "py")]
    {
        let named = found(comparison, &files_in(folder, extension).iter().map(read).collect::<String>());
        // An entry of a timeline has a `reason` too, which may be one of these.
        let known = &words(Reason::VARIANTS) | &words(["Pruned", "Rewind"]);
        assert!(!named.is_empty() && named.is_subset(&known), "{folder}: {named:?}");
    }
}

#[test]
fn the_source_spells_out_no_reason_as_a_string() {
    // These are also words of Kubernetes, of S3, or of the conditions that GitOps tools read.
    let shared = words(["Error", "Evicted", "OOMKilled", "Suspended", "Cancelled"]);
    for path in files_in("src", "rs").iter().filter(|path| !path.ends_with("deprecated/mod.rs")) {
        let source = read(path);
        let quoted = found(r#""(\w+)""#, source.split("#[cfg(test)]").next().unwrap());
        assert_eq!(&(&quoted & &words(Reason::VARIANTS)) - &shared, Words::new(), "{}", path.display());
    }
}
