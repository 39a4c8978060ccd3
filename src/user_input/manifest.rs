//! Reads what people write: manifests, JSON and `PATH=VALUE`, from flags and from files.

use std::{
    collections::HashSet,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;

use crate::{api::ExactIntegers, util::text};

/// The largest input file: twice the request size that an API server accepts.
const MAX_FILE_LEN: usize = 6 << 20;
/// The nesting limit of serde_json.
const MAX_JSON_DEPTH: usize = 127;
const MAX_YAML_DEPTH: usize = 64;
const MAX_DOCUMENTS: usize = 1024;
/// The limit on YAML keys and values, with aliases expanded.
const MAX_NODES: usize = 250_000;
/// The limit on YAML text, with aliases expanded.
const MAX_YAML_TEXT: usize = 64 << 20;
const MAX_ALIASES: usize = 50_000;
const MAX_MERGES: usize = 10_000;

/// Reads all of `source`, and fails if it has more than `limit` bytes.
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

/// Strips the byte order mark that `"$(cat FILE)"` copies from a file into an argument.
fn strip_bom(argument: &str) -> &str {
    argument.strip_prefix('\u{feff}').unwrap_or(argument)
}

/// The value of a flag that takes JSON, or `@FILE`.
pub fn json_argument(argument: &str) -> Result<Value, String> {
    json_value(&argument_text(argument)?)
}

/// Like [`json_argument`], for a decision's value, in which no decimal may be rounded either.
pub fn value_argument(argument: &str) -> Result<Value, String> {
    let text = argument_text(argument)?;
    let value = json_value(&text)?;
    ExactIntegers::Local.check_with_decimals(&text).map(|()| value)
}

fn argument_text(argument: &str) -> Result<String, String> {
    match argument.strip_prefix('@') {
        Some(path) => read_text(path.as_ref(), MAX_FILE_LEN).map_err(|error| format!("{error:#}")),
        None => Ok(strip_bom(argument).to_owned()),
    }
}

/// Parses JSON, and fails if that would round an integer.
pub fn json_value(text: &str) -> Result<Value, String> {
    let value = serde_json::from_str(text).map_err(|error| {
        if is_too_deep(&error) { too_deep(MAX_JSON_DEPTH) } else { format!("it is not JSON: {error}") }
    })?;
    ExactIntegers::Local.check(text).map(|()| value)
}

/// The value of a flag that takes `NAME=VALUE`.
pub fn pair_argument(argument: &str) -> Result<(String, String), &'static str> {
    let pair = argument.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("it needs a name, an = and a value")
}

/// Parses a manifest's YAML documents, or its concatenated JSON objects.
fn documents(text: &str) -> Result<Vec<Value>, String> {
    // Concatenated files may each start with a byte order mark.
    let text = &text.replace("\n\u{feff}", "\n");
    // Try JSON first, as kubectl does: a YAML parser refuses some JSON, such as concatenated objects.
    if text.trim_start().starts_with('{') {
        let objects = serde_json::Deserializer::from_str(text).into_iter().collect();
        match objects {
            Ok(objects) => return Ok(objects),
            Err(error) if is_too_deep(&error) => return Err(too_deep(MAX_JSON_DEPTH)),
            Err(_) => {}
        }
    }
    let options = serde_saphyr::options! {
        // kubectl reads a volume mode such as 0644 as octal.
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! {
            max_depth: MAX_YAML_DEPTH,
            max_documents: MAX_DOCUMENTS,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_YAML_TEXT,
            max_recorded_anchor_bytes: MAX_YAML_TEXT,
            max_aliases: MAX_ALIASES,
            max_anchors: MAX_ALIASES,
            max_merge_keys: MAX_MERGES,
            // The ratio check would refuse one anchor that is used a hundred times.
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        yaml_limit(&error).unwrap_or_else(|| {
            format!(
                "it is not YAML: {}",
                text::printable(
                    &error.to_string().replace(", set DuplicateKeyPolicy in Options if acceptable", "")
                )
            )
        })
    })
}

/// Names the limit that a YAML error is about, if any. The parser's own message gives
/// the count, not the limit.
fn yaml_limit(error: &serde_saphyr::Error) -> Option<String> {
    use serde_saphyr::Error;
    let limit = match error {
        Error::WithSnippet { error, .. } | Error::AliasError { error, .. } => return yaml_limit(error),
        Error::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => return Some(too_deep(MAX_YAML_DEPTH)),
            BudgetBreach::Documents { .. } => format!("{MAX_DOCUMENTS} documents"),
            BudgetBreach::Aliases { .. } => format!("{MAX_ALIASES} aliases"),
            BudgetBreach::Anchors { .. } => format!("{MAX_ALIASES} anchors"),
            BudgetBreach::MergeKeys { .. } => format!("{MAX_MERGES} merge keys"),
            BudgetBreach::Nodes { .. } => format!("{MAX_NODES} keys and values, with its aliases expanded"),
            BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. } => {
                format!("{} MiB of text, with its aliases expanded", MAX_YAML_TEXT >> 20)
            }
            _ => return None,
        },
        _ => return None,
    };
    Some(format!("it is over the limit of {limit}"))
}

/// The objects of a manifest.
#[derive(Clone)]
pub struct Objects {
    path: PathBuf,
    all: Vec<Value>,
    /// The integers in the text that the parser would have had to round.
    wide_integers: Vec<String>,
}

/// The floats in `value` that are large enough to be a rounded integer.
fn large_floats(value: &Value) -> Vec<f64> {
    match value {
        Value::Number(number) if number.is_f64() => {
            number.as_f64().into_iter().filter(|float| float.abs() >= i64::MAX as f64).collect()
        }
        Value::Array(items) => items.iter().flat_map(large_floats).collect(),
        Value::Object(fields) => fields.values().flat_map(large_floats).collect(),
        _ => Vec::new(),
    }
}

impl Objects {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Self::parse(path, &read_text(path, MAX_FILE_LEN)?)
    }

    pub fn parse(path: &Path, text: &str) -> anyhow::Result<Self> {
        let documents = documents(text).map_err(|why| anyhow!("{}: {why}", path.display()))?;
        let objects = documents.into_iter().flat_map(|mut document| match document.get_mut("items") {
            Some(Value::Array(items)) => std::mem::take(items),
            _ => vec![document],
        });
        let words = text.split(|c: char| !c.is_alphanumeric() && !"-.".contains(c));
        let is_wide = |word: &&str| word.parse::<f64>().is_ok() && ExactIntegers::Local.check(word).is_err();
        let wide_integers = words.filter(is_wide).map(String::from).collect();
        Ok(Self { path: path.to_owned(), all: objects.collect(), wide_integers })
    }

    /// Every object, with the items of a List in its place. An empty document is none.
    #[cfg(feature = "cluster")]
    pub fn iter(&self) -> impl Iterator<Item = &Value> {
        self.all.iter().filter(|object| !object.is_null())
    }

    pub fn named(&self, kind: &str, name: &str) -> Option<&Value> {
        self.all.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
    }

    /// The YAML parser makes a wide integer a float without a word. One that is quoted, or is in a comment,
    /// leaves no such float.
    pub fn refuse_rounding(&self, input: &Value) -> Result<(), String> {
        let floats: HashSet<u64> = large_floats(input).into_iter().map(f64::to_bits).collect();
        // A parser may be off in a float's last bits.
        let is_near = |bits: u64| (bits.saturating_sub(4)..=bits + 4).any(|near| floats.contains(&near));
        let input_has = |integer: &&String| integer.parse().map(f64::to_bits).is_ok_and(is_near);
        let rounded = self.wide_integers.iter().find(input_has);
        rounded.map_or(Ok(()), |integer| ExactIntegers::Local.check(integer))
    }

    /// The manifest's AgentRun. It is an error if there is not exactly one.
    pub fn run(&self) -> anyhow::Result<Value> {
        let path = &self.path;
        let mut runs: Vec<&Value> = self.all.iter().filter(|object| object["kind"] == "AgentRun").collect();
        match (runs.pop(), runs.len()) {
            (Some(run), 0) if run["apiVersion"] == "agentrun.dev/v1alpha1" => {
                let checked = self.refuse_rounding(&run["spec"]["input"]);
                checked.map(|()| run.clone()).map_err(|why| anyhow!("{}: spec.input: {why}", path.display()))
            }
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
        names.clone().count() <= MAX_JSON_DEPTH,
        "--set {}: {}",
        text::head(path, 100),
        too_deep(MAX_JSON_DEPTH)
    );
    let value = match serde_json::from_str(strip_bom(value)) {
        Ok(json) => {
            ExactIntegers::Local.check(strip_bom(value)).map_err(|why| anyhow!("--set {path}: {why}"))?;
            json
        }
        Err(error) if is_too_deep(&error) => bail!("--set {path}: {}", too_deep(MAX_JSON_DEPTH)),
        // A shell keeps the carriage return at the end of a line from a Windows file.
        Err(_) => strip_bom(value).trim_end_matches('\r').into(),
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
