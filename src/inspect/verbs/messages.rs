//! Prints a conversation, and waits for the reply to one message.

use std::time::Duration;

use anyhow::{Context, bail};

use crate::{
    inspect::{
        conversation::{Handling, Said},
        reader::Reader,
    },
    terminal::{self, Colour, DataFormat, paint},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const SLOTS_PER_POLL: usize = 1024;

pub(super) fn print(conversation: &[Said], format: Option<DataFormat>) -> anyhow::Result<()> {
    if let Some(format) = format {
        return format.print(&serde_json::json!({"messages": conversation}));
    } else if conversation.is_empty() {
        terminal::note("The run has had no message, and has given no reply.");
    }
    let part = |said: &Said| {
        let (time, unread) =
            (terminal::clock(said.time, "%F %T"), if said.unread { ", not taken yet" } else { "" });
        let title = match &said.by {
            Some(by) => {
                format!("{} {}, from {}, {time}{unread}", said.key, said.number, terminal::cell(by, 200))
            }
            None => format!("The agent, {time}"),
        };
        format!("{}\n{}", paint(Some(Colour::Bold), &title), terminal::indent(&said.text(), 2))
    };
    terminal::print(&conversation.iter().map(part).collect::<String>())
}

/// Waits until the agent has dealt with the message that the decision `uid` has brought, and prints its reply.
pub async fn print_reply(mut reader: Reader, (key, uid): (&str, &str), reveal: bool) -> anyhow::Result<()> {
    let number = reader.number_of_message(key, uid)?.context("the journal does not have the message")?;
    loop {
        match reader.handling_of(key, number)? {
            Handling::UnderWay => {}
            Handling::Stopped(why) => bail!(why),
            Handling::Done(None) if reader.history.head.ledger.is_finished() => {
                terminal::note("The run has ended.");
                return Ok(());
            }
            Handling::Done(None) => {
                terminal::note("The agent has given no reply.");
                return Ok(());
            }
            Handling::Done(Some(reply)) => {
                reader.ensure_shown("reply", reveal)?;
                return terminal::print(&format!("{}\n", reply.text()));
            }
        }
        let slots = reader.journal.poll(&reader.history.head, SLOTS_PER_POLL).await?;
        if slots.is_empty() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        reader.extend(slots)?;
    }
}
