//! The pod template of a run, and its schema.

use std::borrow::Cow;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Json;

/// A pod template in a manifest, kept as JSON text until it is needed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Template(pub Json);

impl Template {
    /// Parses the template. The error gives the path and cause of what is wrong with it.
    pub fn parse(&self) -> Result<PodTemplateSpec, String> {
        let mut value = self.0.value().map_err(|error| format!("spec.template: {error}"))?;
        quote_quantities(&mut value, false);
        serde_path_to_error::deserialize(value)
            .map_err(|error| format!("spec.template.{}: {}", error.path(), error.inner()))
    }
}

/// The fields of a pod that hold a quantity, or a map of them.
const QUANTITIES: [&str; 5] = ["limits", "requests", "overhead", "sizeLimit", "divisor"];

/// Turns numeric quantities into strings. A Pod accepts `cpu: 0.5`, but the Rust type only `cpu: "0.5"`.
pub fn quote_quantities(value: &mut Value, is_quantity: bool) {
    match value {
        Value::Number(number) if is_quantity => *value = number.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(|item| quote_quantities(item, false)),
        Value::Object(fields) => {
            for (name, field) in fields {
                quote_quantities(field, is_quantity || QUANTITIES.contains(&name.as_str()));
            }
        }
        _ => {}
    }
}

/// Shrinks the pod schema. The structure stays, so that a misspelt field is refused. The descriptions go, as
/// they alone would take the CRD past the 262,144 bytes that client-side `kubectl apply` can record.
fn trim(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    let description = fields.remove("description");
    if description.as_ref().and_then(Value::as_str).is_some_and(|text| text.starts_with("Quantity is")) {
        // A structural schema has no way to say "a number or a string".
        *schema = json!({"x-kubernetes-preserve-unknown-fields": true});
        return;
    }
    for (keyword, inner) in fields {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(trim);
                if let Some(metadata) = properties.get_mut("metadata") {
                    let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
                    *metadata = json!({"type": "object", "properties": {
                        "name": {"type": "string"},
                        "creationTimestamp": {"type": "string", "nullable": true},
                        "labels": texts,
                        "annotations": texts,
                    }});
                }
            }
            ("items" | "additionalProperties", inner) => trim(inner),
            _ => {}
        }
    }
}

/// A CEL rule that forbids setting the boolean `field` to true.
fn refuse_true(field: &str, why: &str) -> Value {
    json!({
        "rule": format!("!has(self.{field}) || !self.{field}"),
        "fieldPath": format!(".{field}"),
        "message": format!("is not allowed: {why}"),
    })
}

/// Adds the operator's own validation rules to the schema of a pod's spec.
fn constrain(pod: &mut Value) {
    for list in ["containers", "initContainers", "volumes"] {
        // The bounds let the API server work out the cost of the rules.
        let list = &mut pod["properties"][list];
        list["maxItems"] = 256.into();
        list["items"]["properties"]["name"]["maxLength"] = 63.into();
        list["items"]["properties"]["name"]["x-kubernetes-validations"] = json!([{
            "rule": "self != 'agentrun' && !self.startsWith('agentrun-')",
            "message": "the names agentrun and agentrun-* are kept for what the operator adds",
        }]);
    }
    let containers = &mut pod["properties"]["containers"];
    containers["minItems"] = 1.into();
    containers["items"]["required"] = json!(["name", "image"]);
    let exposes = "it would let the agent read the runtime's credentials";
    pod["x-kubernetes-validations"] = json!([
        refuse_true("shareProcessNamespace", exposes),
        refuse_true("hostPID", exposes),
        refuse_true("hostNetwork", "it would open this run's journal to the whole node"),
        {
            "rule": "!has(self.restartPolicy) || self.restartPolicy == 'Never'",
            "fieldPath": ".restartPolicy",
            "message": "must be Never or unset: the operator does the retries, within spec.budget",
        },
    ]);
}

impl JsonSchema for Template {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Template".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let mut schema = SchemaSettings::openapi3()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator()
            .subschema_for::<PodTemplateSpec>()
            .to_value();
        trim(&mut schema);
        constrain(&mut schema["properties"]["spec"]);
        json_schema!({"type": "object", "required": ["spec"], "properties": schema["properties"]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_may_be_numbers() {
        let template = Template(
            json!({"spec": {"containers": [{
                "name": "agent",
                "ports": [{"containerPort": 80}],
                "resources": {"limits": {"cpu": 0.5, "memory": 1024}},
            }]}})
            .into(),
        );
        let container = template.parse().unwrap().spec.unwrap().containers.remove(0);
        let limits = container.resources.unwrap().limits.unwrap();
        assert_eq!((limits["cpu"].0.as_str(), limits["memory"].0.as_str()), ("0.5", "1024"));
    }

    #[test]
    fn a_wrong_type_is_reported_with_its_path() {
        let template = Template(json!({"spec": {"containers": [{"name": 7}]}}).into());
        assert!(template.parse().unwrap_err().starts_with("spec.template.spec.containers[0].name"));
    }
}
