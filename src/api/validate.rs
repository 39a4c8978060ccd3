//! Validates a spec that no API server has checked, against the schema of the CRD.

use std::sync::Arc;

use cel::extractors::This;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{AgentRunSpec, ModelProviderSpec, ToolRule, run::NEEDS_RESUMING};

/// Validates and parses a run's spec. The error gives the path and cause of what is wrong with it.
pub fn read_spec(spec: Value) -> Result<AgentRunSpec, String> {
    let spec: AgentRunSpec = read(spec)?;
    spec.own_template()?;
    let unresumed = spec.gateway.as_ref().filter(|gateway| !gateway.resume && spec.resume_command.is_empty());
    match unresumed.is_some_and(|gateway| gateway.tools.iter().any(ToolRule::needs_resuming)) {
        true => Err(format!("spec.gateway.tools: {NEEDS_RESUMING}")),
        false => Ok(spec),
    }
}

/// Like [`read_spec`], for a ModelProvider.
pub fn read_provider_spec(spec: Value) -> Result<ModelProviderSpec, String> {
    read(spec)
}

fn read<T: JsonSchema + DeserializeOwned>(mut spec: Value) -> Result<T, String> {
    // The CRD has the same schema in another dialect, which takes ten times as long to make.
    let generator =
        SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    check(&mut spec, generator.into_root_schema_for::<T>().as_value(), "spec")?;
    serde_path_to_error::deserialize(spec).map_err(|error| {
        format!("{}: {}", format!("spec.{}", error.path()).trim_end_matches('.'), error.inner())
    })
}

/// Checks what the Rust types do not: unknown fields, bounds and patterns. Drops
/// nulls, as the API server does.
fn check(value: &mut Value, schema: &Value, path: &str) -> Result<(), String> {
    let within = |amount: f64, least: &str, most: &str, unit: &str| match (
        schema[least].as_f64(),
        schema[most].as_f64(),
    ) {
        (Some(least), _) if amount < least => Err(format!("{path}: must be at least {least}{unit}")),
        (_, Some(most)) if amount > most => Err(format!("{path}: must be at most {most}{unit}")),
        _ => Ok(()),
    };
    // An optional field has the type null too.
    let takes = |kind: &str| schema["type"] == kind || schema["type"][0] == kind;
    match value {
        Value::Number(number) => {
            within(number.as_f64().unwrap_or_default(), "minimum", "maximum", "")?;
            // The rules for strings also catch a duration that was written as a number, without its unit.
            obeys_rules(&number.to_string(), schema, path)
        }
        Value::String(text) => {
            within(text.chars().count() as f64, "minLength", "maxLength", " characters long")?;
            obeys_rules(text, schema, path)
        }
        // Serde would accept a list for a struct, and assign its items to the fields in order.
        Value::Array(_) if takes("object") => Err(format!("{path}: must have fields, not be a list")),
        Value::Array(items) if takes("array") => {
            within(items.len() as f64, "minItems", "maxItems", " items long")?;
            (items.iter_mut().enumerate())
                .try_for_each(|(index, item)| check(item, &schema["items"], &format!("{path}[{index}]")))
        }
        Value::Object(fields) if takes("object") => {
            fields.retain(|_, field| !field.is_null());
            fields.iter_mut().try_for_each(|(name, field)| {
                let path = format!("{path}.{name}");
                match schema["properties"].get(name).or(schema.get("additionalProperties")) {
                    Some(schema) => check(field, schema, &path),
                    None => Err(format!("{path}: there is no such field")),
                }
            })
        }
        _ => Ok(()),
    }
}

/// Checks a string against its schema's CEL rules.
fn obeys_rules(text: &str, schema: &Value, path: &str) -> Result<(), String> {
    // The template's rules keep room for what the operator adds to a pod, and local mode makes none.
    if path.starts_with("spec.template.") {
        return Ok(());
    }
    for rule in schema["x-kubernetes-validations"].as_array().into_iter().flatten() {
        if evaluate(rule["rule"].as_str().unwrap_or_default(), text) == Some(cel::Value::Bool(false)) {
            return Err(format!("{path}: {text:?} {}", rule["message"].as_str().unwrap_or_default()));
        }
    }
    Ok(())
}

/// Evaluates a CEL rule on a string. Returns `None` if the rule expects an object;
/// deserializing then rejects the string.
fn evaluate(rule: &str, text: &str) -> Option<cel::Value> {
    let mut context = cel::Context::default();
    context.add_variable_from_value("self", text);
    // Kubernetes gets `replace` from CEL's optional string library.
    context.add_function("replace", |This(text): This<Arc<String>>, old: Arc<String>, new: Arc<String>| {
        text.replace(&*old, &new)
    });
    cel::Program::compile(rule).ok()?.execute(&context).ok()
}
