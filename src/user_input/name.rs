//! The name of a run or of a namespace, as a person gives it.

/// Validates a run's name. Accepts `agentrun/NAME` too, as `-o name` prints it.
pub fn run_name(argument: &str) -> Result<String, String> {
    let kind = argument.split_once('/').filter(|(kind, _)| kind.starts_with("agentrun") || *kind == "arun");
    let name = kind.map_or(argument, |(_, name)| name);
    let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c));
    is_name.then(|| name.to_owned()).ok_or("a name has lower-case letters, digits, hyphens and dots".into())
}
