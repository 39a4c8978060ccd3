//! Reads what people write: manifests, JSON and `PATH=VALUE`, from flags and from files.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;

use crate::util::text;

/// Twice what an API server takes.
const LARGEST_FILE: usize = 6 << 20;
/// Where serde_json stops.
const DEEPEST_JSON: usize = 127;
const DEEPEST_YAML: usize = 64;
const MOST_DOCUMENTS: usize = 1024;
/// These two count what aliases stand for as well.
const MOST_NODES: usize = 250_000;
const LARGEST_YAML_TEXT: usize = 64 << 20;
const MOST_ALIASES: usize = 50_000;
const MOST_MERGES: usize = 10_000;

/// All of `source`, unless that is more than `limit` bytes.
pub fn read_within(source: impl Read, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= limit, "it is over the limit of {} MiB", limit >> 20);
    Ok(bytes)
}

/// A file's text, or standard input's for `-`.
pub fn read_text(path: &Path, limit: usize) -> anyhow::Result<String> {
    let read = || {
        let bytes = if path == Path::new("-") {
            read_within(std::io::stdin(), limit)?
        } else {
            read_within(std::fs::File::open(path)?, limit)?
        };
        text::decode(&bytes)
            .map(String::from)
            .with_context(|| format!("it is not text in {}", text::ENCODINGS))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn is_too_deep(error: &serde_json::Error) -> bool {
    error.to_string().starts_with("recursion limit")
}

fn too_deep(levels: usize) -> String {
    format!("it is nested too deeply; the limit is {levels} levels")
}

/// `"$(cat FILE)"` brings the file's byte order mark along.
fn unmarked(argument: &str) -> &str {
    argument.strip_prefix('\u{feff}').unwrap_or(argument)
}

/// The value of a flag that takes JSON, or `@FILE`.
pub fn json_argument(argument: &str) -> Result<Value, String> {
    let text = match argument.strip_prefix('@') {
        Some(path) => read_text(path.as_ref(), LARGEST_FILE).map_err(|error| format!("{error:#}"))?,
        None => unmarked(argument).to_owned(),
    };
    serde_json::from_str(&text).map_err(|error| {
        if is_too_deep(&error) { too_deep(DEEPEST_JSON) } else { format!("it is not JSON: {error}") }
    })
}

/// The value of a flag that takes `NAME=VALUE`.
pub fn pair_argument(argument: &str) -> Result<(String, String), &'static str> {
    let pair = argument.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("it needs a name, an = and a value")
}

fn documents(text: &str) -> Result<Vec<Value>, String> {
    // Files that were joined each bring their byte order mark.
    let text = &text.replace("\n\u{feff}", "\n");
    // As kubectl does, since not all JSON is YAML to a parser: objects that follow each other, for one.
    if text.trim_start().starts_with('{') {
        let objects = serde_json::Deserializer::from_str(text).into_iter().collect();
        match objects {
            Ok(objects) => return Ok(objects),
            Err(error) if is_too_deep(&error) => return Err(too_deep(DEEPEST_JSON)),
            Err(_) => {}
        }
    }
    let options = serde_saphyr::options! {
        // To kubectl, the 0644 of a volume's mode is octal.
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST_YAML,
            max_documents: MOST_DOCUMENTS,
            max_nodes: MOST_NODES,
            max_total_scalar_bytes: LARGEST_YAML_TEXT,
            max_recorded_anchor_bytes: LARGEST_YAML_TEXT,
            max_aliases: MOST_ALIASES,
            max_anchors: MOST_ALIASES,
            max_merge_keys: MOST_MERGES,
            // It would refuse one anchor that is used a hundred times.
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        yaml_limit(&error)
            .unwrap_or_else(|| format!("it is not YAML: {}", text::printable(&error.to_string())))
    })
}

/// The parser's own errors say how far it got, and not how far it may go.
fn yaml_limit(error: &serde_saphyr::Error) -> Option<String> {
    use serde_saphyr::Error;
    let limit = match error {
        Error::WithSnippet { error, .. } | Error::AliasError { error, .. } => return yaml_limit(error),
        Error::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => return Some(too_deep(DEEPEST_YAML)),
            BudgetBreach::Documents { .. } => format!("{MOST_DOCUMENTS} documents"),
            BudgetBreach::Aliases { .. } => format!("{MOST_ALIASES} aliases"),
            BudgetBreach::Anchors { .. } => format!("{MOST_ALIASES} anchors"),
            BudgetBreach::MergeKeys { .. } => format!("{MOST_MERGES} merge keys"),
            BudgetBreach::Nodes { .. } => format!("{MOST_NODES} keys and values, with its aliases expanded"),
            BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. } => {
                format!("{} MiB of text, with its aliases expanded", LARGEST_YAML_TEXT >> 20)
            }
            _ => return None,
        },
        _ => return None,
    };
    Some(format!("it is over the limit of {limit}"))
}

/// The objects of a manifest.
pub struct Objects {
    path: PathBuf,
    all: Vec<Value>,
}

impl Objects {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Self::parse(path, &read_text(path, LARGEST_FILE)?)
    }

    pub fn parse(path: &Path, text: &str) -> anyhow::Result<Self> {
        let documents = documents(text).map_err(|why| anyhow!("{}: {why}", path.display()))?;
        let objects = documents.into_iter().flat_map(|mut document| match document.get_mut("items") {
            Some(Value::Array(items)) => std::mem::take(items),
            _ => vec![document],
        });
        Ok(Self { path: path.to_owned(), all: objects.collect() })
    }

    pub fn named(&self, kind: &str, name: &str) -> Option<&Value> {
        self.all.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
    }

    /// There must be exactly one.
    pub fn run(&self) -> anyhow::Result<Value> {
        let path = &self.path;
        let mut runs: Vec<&Value> = self.all.iter().filter(|object| object["kind"] == "AgentRun").collect();
        match (runs.pop(), runs.len()) {
            (Some(run), 0) if run["apiVersion"] == "agentrun.dev/v1alpha1" => Ok(run.clone()),
            (Some(_), 0) => bail!("{}: apiVersion must be agentrun.dev/v1alpha1", path.display()),
            (None, _) => bail!("{} holds no object of kind AgentRun", path.display()),
            (_, others) => bail!("{} holds {} AgentRuns, and must hold one", path.display(), others + 1),
        }
    }
}

/// Sets the field of `spec` at a path such as `budget.failures`. A value that is no JSON is a string.
pub fn set(spec: &mut Value, path: &str, value: &str) -> anyhow::Result<()> {
    let names = path.strip_prefix("spec.").unwrap_or(path).split('.');
    ensure!(
        names.clone().count() <= DEEPEST_JSON,
        "--set {}: {}",
        text::head(path, 100),
        too_deep(DEEPEST_JSON)
    );
    let value = match serde_json::from_str(unmarked(value)) {
        Ok(json) => json,
        Err(error) if is_too_deep(&error) => bail!("--set {path}: {}", too_deep(DEEPEST_JSON)),
        // A line of a Windows file keeps its carriage return in a shell.
        Err(_) => unmarked(value).trim_end_matches('\r').into(),
    };
    let mut field = spec;
    for name in names {
        if field.is_null() {
            *field = Value::Object(Default::default());
        }
        field = match field {
            Value::Object(fields) => fields.entry(name).or_insert(Value::Null),
            Value::Array(items) => (name.parse().ok().and_then(|index: usize| items.get_mut(index)))
                .with_context(|| format!("--set {path}: the list has no item {name:?}"))?,
            _ => bail!("--set {path}: what comes before {name:?} has no fields"),
        };
    }
    *field = value;
    Ok(())
}
