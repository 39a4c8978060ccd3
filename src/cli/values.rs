//! `agentrun value`: keyed values.

use std::process::ExitCode;

use clap::Subcommand;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;

use super::client::{Client, print, standard_input, unless_stopped};

#[derive(Subcommand)]
pub enum Value {
    /// Print a value's bytes; exit with 1 if there is none
    Get {
        key: String,
    },
    /// Store standard input
    Put {
        key: String,
    },
    Delete {
        key: String,
    },
    /// Print the keys that start with a prefix, one a line
    List {
        prefix: Option<String>,
    },
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Item>,
    more: bool,
}

#[derive(Deserialize)]
struct Item {
    key: String,
}

/// Percent-encodes a key. The runtime enforces the limit on a key's length, so only a key that is too long
/// even for a URL is refused here.
fn escaped(text: &str) -> anyhow::Result<String> {
    anyhow::ensure!(text.len() <= 8 << 10, "the key has {} bytes; the limit is 512 bytes", text.len());
    Ok(utf8_percent_encode(text, NON_ALPHANUMERIC).to_string())
}

impl Value {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let client = Client::from_env()?;
        match self {
            Self::Get { key } => print(&client.get(&format!("/v1/values/{}", escaped(&key)?))?)?,
            Self::Put { key } => drop(unless_stopped(client.send(
                "PUT",
                &format!("/v1/values/{}", escaped(&key)?),
                &[&standard_input()?],
            )?)?),
            Self::Delete { key } => drop(client.post_with("/v1/values", &json!({"deletes": [key]}), &[])?),
            Self::List { prefix } => {
                let first = format!("/v1/values?prefix={}", escaped(&prefix.unwrap_or_default())?);
                let mut next = Some(first.clone());
                while let Some(path) = next {
                    let page: Page = serde_json::from_slice(&client.get(&path)?)?;
                    print(
                        page.items
                            .iter()
                            .map(|item| format!("{}\n", item.key))
                            .collect::<String>()
                            .as_bytes(),
                    )?;
                    let after = page.items.last().filter(|_| page.more).map(|last| escaped(&last.key));
                    next = after.transpose()?.map(|after| format!("{first}&after={after}"));
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
