//! Finds where two JSON values differ.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::text;

const LONGEST_SHOWN: usize = 120;

/// The JSON text of each scalar and empty container, by a path such as `items.0.name`.
pub fn leaves(value: &Value) -> BTreeMap<String, String> {
    let (mut leaves, mut open) = (BTreeMap::new(), vec![(String::new(), value)]);
    while let Some((path, value)) = open.pop() {
        let below = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                open.extend(fields.iter().map(|(name, field)| (below(name), field)));
            }
            Value::Array(items) if !items.is_empty() => {
                open.extend(items.iter().enumerate().map(|(at, item)| (below(&at.to_string()), item)));
            }
            leaf => drop(leaves.insert(path, leaf.to_string())),
        }
    }
    leaves
}

/// Each path at which `old` and `new` differ, with the two values in words.
pub fn differences(old: &Value, new: &Value) -> Vec<(String, String)> {
    let (old, new) = (leaves(old), leaves(new));
    let paths: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    let differing = paths.into_iter().filter(|path| old.get(*path) != new.get(*path));
    let summary = |path: &String| format!("was {}, and is now {}", show(old.get(path)), show(new.get(path)));
    differing.map(|path| (path.clone(), summary(path))).collect()
}

pub fn show(leaf: Option<&String>) -> String {
    leaf.map_or("absent".into(), |json| text::head(json, LONGEST_SHOWN))
}
