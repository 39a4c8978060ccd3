//! A command's output as a step's result: a string or, where that cannot hold it, `{"base64": ...}`.

use std::{borrow::Cow, collections::BTreeMap};

use base64::{display::Base64Display, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{runtime::LARGEST_BODY, util::json_string};

/// The largest body, less room for the call's other fields.
const LARGEST_RESULT: usize = LARGEST_BODY - (64 << 10);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Binary<'a> {
    #[serde(borrow)]
    base64: &'a RawValue,
}

pub fn over_limit() -> String {
    format!("the command's output is over the limit of {} MiB", LARGEST_BODY >> 20)
}

/// Encodes a command's output as a step's result, or says why it cannot be recorded. The size is checked
/// before the JSON is allocated.
pub fn encode(output: &[u8]) -> Result<String, String> {
    let as_base64 = output.len().div_ceil(3) * 4 + r#"{"base64":""}"#.len();
    let as_text = str::from_utf8(output).ok().map(|text| (text, json_string::quoted_len(text)));
    if let Some((text, len @ ..=LARGEST_RESULT)) = as_text {
        let mut json = Vec::with_capacity(len);
        serde_json::to_writer(&mut json, text).map_err(|error| error.to_string())?;
        return String::from_utf8(json).map_err(|error| error.to_string());
    }
    if as_base64 > LARGEST_RESULT {
        let least = as_text.map_or(as_base64, |(_, len)| len.min(as_base64));
        return Err(format!("{} as JSON, which takes {least} bytes. Write it to a file", over_limit()));
    }
    let mut json = Vec::with_capacity(as_base64);
    // The base64 text is formatted straight into the result, with no intermediate copy.
    let base64 = Base64Display::new(output, &BASE64_STANDARD);
    serde_json::to_writer(&mut json, &BTreeMap::from([("base64", format_args!("{base64}"))]))
        .map_err(|error| error.to_string())?;
    String::from_utf8(json).map_err(|error| error.to_string())
}

/// The output that a step's result encodes. A result in any other form, as another client may record, is
/// returned as its JSON text.
pub fn decode(result: &RawValue) -> Cow<'_, [u8]> {
    let json = result.get();
    let mut bytes = Vec::with_capacity(json.len());
    let decoded = if json.starts_with('{') {
        serde_json::from_str(json).ok().and_then(|Binary { base64 }| {
            json_string::unquote_base64(base64.get(), |part| bytes.extend_from_slice(part))
        })
    } else {
        json_string::unquote(json, |text| {
            bytes.extend_from_slice(text.as_bytes());
            Some(())
        })
    };
    decoded.map_or(Cow::Borrowed(json.as_bytes()), |()| Cow::Owned(bytes))
}
