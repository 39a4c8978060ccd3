//! Targets for manifests, and the resources in them.

use serde_json::{Value, json};

use crate::{
    api::{AgentRun, Guarded, Template, quote_quantities, read_spec},
    user_input::manifest::{self, Objects},
};

pub fn manifest(bytes: &[u8]) -> Option<()> {
    let read = |text: &str| Objects::parse("run.yaml".as_ref(), text)?.run();
    let text = crate::util::text::decode(bytes)?;
    let run = read(&text).ok()?;
    assert_eq!(run["kind"], "AgentRun");
    if !text.contains('\r') {
        assert_eq!(read(&text.replace('\n', "\r\n")).unwrap(), run);
    }
    Some(())
}

/// The input is a spec, and then a `PATH=VALUE` on each line.
pub fn set(bytes: &[u8]) -> Option<()> {
    let mut lines = str::from_utf8(bytes).ok()?.lines();
    let mut spec = manifest::json_argument(lines.next().filter(|json| !json.starts_with('@'))?).ok()?;
    for line in lines {
        let (path, value) = manifest::pair_argument(line).ok()?;
        manifest::set(&mut spec, &path, &value).ok()?;
        let found =
            path.strip_prefix("spec.").unwrap_or(&path).split('.').fold(&spec, |field, name| match field {
                Value::Array(items) => &items[name.parse::<usize>().unwrap()],
                _ => field.get(name).unwrap(),
            });
        let value = value.strip_prefix('\u{feff}').unwrap_or(&value);
        assert_eq!(
            *found,
            serde_json::from_str(value).unwrap_or_else(|_| json!(value.trim_end_matches('\r')))
        );
    }
    Some(())
}

/// Local mode stores the spec that it has parsed, so any accepted spec must parse again once serialized.
pub fn spec(bytes: &[u8]) -> Option<()> {
    let spec = read_spec(serde_json::from_slice(bytes).ok()?);
    let spec = spec.inspect_err(|why| assert!(why.starts_with("spec"), "{why} names no field")).ok()?;
    read_spec(json!(spec)).unwrap();
    Some(())
}

pub fn quantities(bytes: &[u8]) -> Option<()> {
    /// Whether two values are equal, apart from numbers that have become strings.
    fn is_same(before: &Value, after: &Value) -> bool {
        match (before, after) {
            (Value::Number(number), Value::String(text)) => number.to_string() == *text,
            (Value::Array(a), Value::Array(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
            }
            (Value::Object(a), Value::Object(b)) => {
                a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| is_same(a, b))
            }
            _ => before == after,
        }
    }
    let given: Value = serde_json::from_slice(bytes).ok()?;
    let mut quoted = given.clone();
    quote_quantities(&mut quoted, false);
    assert!(is_same(&given, &quoted));
    let template = Template(given.into()).parse().ok()?;
    assert_eq!(Template(json!(template).into()).parse(), Ok(template));
    Some(())
}

/// No spec may break a watch: an AgentRun must always deserialize at least as far as its name.
pub fn resource(bytes: &[u8]) -> Option<()> {
    use kube::ResourceExt;
    let spec = serde_json::from_slice::<&serde_json::value::RawValue>(bytes).ok()?;
    let object = format!(r#"{{"metadata":{{"name":"a","uid":"b"}},"spec":{spec}}}"#);
    let guarded: Guarded<AgentRun> = serde_json::from_str(&object).unwrap();
    assert_eq!(guarded.name_any(), "a");
    let Guarded::Readable(run) = guarded else { return None };
    assert!(run.lease_name().len() <= 63 && run.queue_name().unwrap_or_default().len() <= 63);
    let _ = (run.deadline(), run.pod_spec_hash(), run.spec.own_template());
    Some(())
}
