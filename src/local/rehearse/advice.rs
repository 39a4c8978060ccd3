//! Advice texts that several kinds of difference share.

/// The prefix of the names of workspace files in a report.
pub const WORKSPACE_LABEL: &str = "$AGENTRUN_WORKSPACE";
use crate::util::text;

pub const INTO_A_STEP: &str = "Read clocks, random numbers and anything else that varies inside a step, and use \
                               its result. A replayed step changes no variable, so return what later code needs.";
pub const DECLARING: &str = "A plain step and code outside steps may run twice. An idempotent effect must know a \
                             repeat by its key, and a probe must find what has happened.";

pub fn output_named(path: &str) -> String {
    if path.is_empty() { "the output".into() } else { format!("the output {path:?}") }
}

pub fn output_advice(path: &str) -> String {
    let advice = format!("{INTO_A_STEP} A checkpoint must hold all that the rest of the run needs.");
    match path {
        "" => advice,
        _ => format!("{advice} If this may differ, add --ignore-output {}", text::shell_word(path)),
    }
}

pub fn file_advice(name: &str) -> String {
    let fix = match name.starts_with(WORKSPACE_LABEL) {
        true => "Write it inside a step, or a repeatable tool, whose files are saved with its result.".into(),
        false => format!("Write it inside an effect. {DECLARING}"),
    };
    let last = name.rsplit('/').next().unwrap_or(name);
    format!("{fix} If it is only a log or a cache, add --ignore-file {}", text::shell_word(last))
}
