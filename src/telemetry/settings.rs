//! The usual OpenTelemetry variables that this program reads itself. The SDK reads the others.

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

fn is_true(name: &str) -> bool {
    variable(name).is_some_and(|value| value == "true")
}

/// Whether traces have somewhere to go, and are not switched off.
pub fn is_wanted() -> bool {
    let endpoints = ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"];
    endpoints.into_iter().any(|name| variable(name).is_some())
        && !is_true("OTEL_SDK_DISABLED")
        && variable("OTEL_TRACES_EXPORTER").is_none_or(|exporters| exporters.contains("otlp"))
}

/// Whether the spans of calls to models may hold prompts and answers.
pub fn captures_content() -> bool {
    is_true("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
}

/// This process's variables that a runtime needs to send its spans to the same place. Headers are left out,
/// since they hold credentials and anyone who can read a pod would see them. So are paths of files.
pub fn variables_for_runtimes() -> Vec<(String, String)> {
    let is_private =
        |name: &str| ["_HEADERS", "_CERTIFICATE", "_CLIENT_KEY"].iter().any(|it| name.ends_with(it));
    let all =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    all.filter(|(name, _)| is_wanted() && name.starts_with("OTEL_") && !is_private(name)).collect()
}
