//! Generates `docs/openapi.yaml`: the routes of `operations.yaml`, with the schemas of the types.

use schemars::{Schema, SchemaGenerator, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value, json};

use super::{
    children::*, error::ErrorBody, events::*, fields::AnyBytes, run::*, steps::*, values::*, waits::*,
};

const SCHEMAS: &str = "/components/schemas";

/// The OpenAPI description of the agent protocol, as YAML.
pub fn openapi() -> anyhow::Result<String> {
    let mut schemas = request_schemas();
    schemas.extend(reply_schemas());
    for union in ["BeginReply", "WaitReply", "SpawnReply"] {
        name_variants(&mut schemas, union);
    }
    // The schemas go under `components`, which is the last key of the routes' file.
    let routes = include_str!("operations.yaml").lines().skip_while(|line| line.starts_with('#'));
    let schemas = serde_saphyr::to_string(&json!({"components": {"schemas": schemas}}))?;
    let header = "# Generated from src/protocol by `make generate`.";
    let lines = [header].into_iter().chain(routes).chain([""]).chain(schemas.lines().skip(1));
    Ok(lines.flat_map(|line| [line, "\n"]).collect())
}

fn generator(settings: SchemaSettings) -> SchemaGenerator {
    let settings = settings.with(|settings| settings.definitions_path = SCHEMAS.into());
    settings.with_transform(RecursiveTransform(use_openapi_forms)).into_generator()
}

fn request_schemas() -> Map<String, Value> {
    let settings = SchemaSettings::draft2020_12().for_deserialize();
    let mut requests = generator(settings.with_transform(RecursiveTransform(omit_null_and_default)));
    requests.subschema_for::<CheckpointRequest>();
    requests.subschema_for::<BeginRequest>();
    requests.subschema_for::<CompleteStepRequest>();
    requests.subschema_for::<FailStepRequest>();
    requests.subschema_for::<WaitRequest>();
    requests.subschema_for::<SpawnRequest>();
    requests.subschema_for::<PublishRequest>();
    requests.subschema_for::<ValueBatch>();
    requests.subschema_for::<AnyBytes>();
    requests.subschema_for::<CompleteRunRequest>();
    requests.subschema_for::<FailAttemptRequest>();
    requests.take_definitions(true)
}

fn reply_schemas() -> Map<String, Value> {
    let mut replies = generator(SchemaSettings::draft2020_12().for_serialize());
    replies.subschema_for::<Run>();
    replies.subschema_for::<CheckpointReply>();
    replies.subschema_for::<StepPage>();
    replies.subschema_for::<BeginReply>();
    replies.subschema_for::<CompleteStepReply>();
    replies.subschema_for::<FailStepReply>();
    replies.subschema_for::<WaitReply>();
    replies.subschema_for::<SpawnReply>();
    replies.subschema_for::<ValuePage>();
    replies.subschema_for::<ValueBatchReply>();
    replies.subschema_for::<ValueReply>();
    replies.subschema_for::<HeartbeatReply>();
    replies.subschema_for::<EmptyReply>();
    replies.subschema_for::<ErrorBody>();
    replies.take_definitions(true)
}

/// A client leaves an optional field out. That the runtime also takes null is no part of the protocol.
fn omit_null_and_default(schema: &mut Schema) {
    schema.remove("default");
    if let Some(Value::Array(types)) = schema.get("type") {
        schema.insert("type".into(), types[0].clone());
    }
    if let Some(Value::Array(choices)) = schema.remove("anyOf")
        && let Some(Value::Object(not_null)) = choices.into_iter().next()
    {
        schema.ensure_object().extend(not_null);
    }
}

/// Generators of clients know `enum` and `oneOf` better than `const` and `anyOf`, and no unsigned format.
fn use_openapi_forms(schema: &mut Schema) {
    if let Some(only) = schema.remove("const") {
        schema.insert("enum".into(), json!([only]));
    }
    if let Some(choices) = schema.remove("anyOf") {
        schema.insert("oneOf".into(), choices);
    }
    match schema.get("format").and_then(Value::as_str) {
        Some("uint64") => drop(schema.insert("format".into(), "int64".into())),
        Some("uint32") => drop(schema.remove("format")),
        _ => {}
    }
}

/// Makes each variant of a tagged enum a schema of its own, named by its title, as a discriminator needs.
fn name_variants(schemas: &mut Map<String, Value>, union: &str) {
    let (mut references, mut mapping) = (Vec::new(), Map::new());
    for mut variant in schemas[union]["oneOf"].as_array().cloned().unwrap_or_default() {
        let title = variant.as_object_mut().and_then(|variant| variant.remove("title")).unwrap_or_default();
        let name = title.as_str().unwrap_or_default();
        let action = variant["properties"]["action"]["enum"][0].as_str().unwrap_or_default();
        mapping.insert(action.into(), format!("#{SCHEMAS}/{name}").into());
        references.push(json!({"$ref": mapping[action]}));
        schemas.insert(name.into(), variant);
    }
    schemas[union]["oneOf"] = references.into();
    schemas[union]["discriminator"] = json!({"propertyName": "action", "mapping": mapping});
}
