//! A message of any API as labelled lines, for a person to read.

use serde::Serialize;
use serde_json::Value;

use super::json::{list, text};

#[derive(Serialize)]
pub struct Line {
    /// A role, or a word such as `reasoning`, `call`, `result` or `failed`.
    pub label: String,
    pub text: String,
}

impl Line {
    /// Whether two lines say the same. A client may write a call's arguments anew when it echoes them.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let call = |line: &Self| {
            let (name, arguments) = line.text.split_once(' ').filter(|_| line.label == "call")?;
            Some((name.to_owned(), serde_json::from_str::<Value>(arguments).ok()?))
        };
        self.label == other.label
            && (self.text.trim() == other.text.trim()
                || call(self).is_some_and(|own| Some(own) == call(other)))
    }
}

pub fn write_line(out: &mut Vec<Line>, label: &str, said: &str) {
    if !said.is_empty() {
        out.push(Line { label: label.into(), text: said.trim_end().into() });
    }
}

/// Writes a message, a block or a list of them, of any API.
pub fn write_item(out: &mut Vec<Line>, speaker: &str, item: &Value) {
    let speaker = match text(&item["role"]) {
        "tool" => "result",
        role @ ("system" | "developer" | "user" | "assistant") => role,
        _ => speaker,
    };
    let call = |out: &mut Vec<Line>, name: &Value, arguments: &Value| {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), String::from);
        write_line(out, "call", &format!("{} {arguments}", text(name)));
    };
    match (item, text(&item["type"])) {
        (Value::Null, _) => {}
        (Value::String(said), _) => write_line(out, speaker, said),
        (Value::Array(parts), _) => parts.iter().for_each(|part| write_item(out, speaker, part)),
        (_, "tool_result") => write_item(out, "result", &item["content"]),
        (_, "refusal") => write_line(out, "refusal", text(&item["refusal"])),
        (_, "thinking") => write_line(out, "reasoning", text(&item["thinking"])),
        (_, "reasoning") => write_item(out, "reasoning", &item["summary"]),
        (_, "function") => call(out, &item["function"]["name"], &item["function"]["arguments"]),
        (_, "custom") => call(out, &item["custom"]["name"], &item["custom"]["input"]),
        (_, "function_call") => call(out, &item["name"], &item["arguments"]),
        (_, "tool_use" | "server_tool_use" | "custom_tool_call") => call(out, &item["name"], &item["input"]),
        (_, kind) if kind.ends_with("_output") => write_item(out, "result", &item["output"]),
        _ if item["text"].is_string() => write_line(out, speaker, text(&item["text"])),
        (_, "" | "message") => {
            write_line(out, "reasoning", text(&item["reasoning_content"]));
            write_item(out, speaker, &item["content"]);
            write_line(out, "refusal", text(&item["refusal"]));
            list(&item["tool_calls"]).iter().for_each(|call| write_item(out, speaker, call));
        }
        (_, kind) => write_line(out, speaker, &format!("[{kind}]")),
    }
}
