//! Asks for a decision at the terminal, without blocking, since another command may answer first.

use std::io::{IsTerminal, Write, stderr, stdin};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    termios::{QueueSelector, tcflush, tcgetpgrp},
};

use super::report::show_question;
use crate::{
    api::{DecisionAction, PendingRequest},
    journal::Question,
    user_input::{decision::Choice, manifest::json_value},
    util::text,
};

/// Whether this process is in the foreground of a terminal. A background job that read the terminal would be
/// stopped.
pub fn is_possible() -> bool {
    stdin().is_terminal()
        && stderr().is_terminal()
        && tcgetpgrp(stdin()).ok().is_none_or(|group| group == rustix::process::getpgrp())
}

pub struct Prompt {
    pub request: PendingRequest,
    question: Question,
    /// Whether the cursor is still after the question.
    open: bool,
}

pub enum Reply {
    NoneYet,
    Chosen(Choice),
    /// The terminal has been closed, or Ctrl-D typed.
    Gone,
}

impl Prompt {
    pub fn ask(request: PendingRequest, question: Question) -> Self {
        // What was typed before the question cannot be its answer.
        let _ = tcflush(stdin(), QueueSelector::IFlush);
        let mut prompt = Self { request, question, open: false };
        prompt.repeat();
        prompt
    }

    fn repeat(&mut self) {
        let key = text::printable(&self.request.key);
        let show = if self.question.sensitive { ", s to show it" } else { "" };
        let question = match self.request.kind.as_str() {
            "approval" => format!("Approve {key:?}? [y/n{show}]"),
            "signal" => format!("Type the value of the signal {key:?}, as JSON:"),
            "message" => format!("{key}>"),
            "unknownEffect" => {
                format!("Did {key:?} happen? [y/n{show}; its result may follow the y, as JSON]")
            }
            _ => format!("Keep the recorded result of {key:?}? With n it happens again. [y/n{show}]"),
        };
        let _ = write!(stderr(), "{question} ");
        self.open = true;
    }

    pub fn reply(&mut self) -> Reply {
        let (input, mut line) = (stdin(), [0; 4096]);
        let mut waiting = [PollFd::new(&input, PollFlags::IN)];
        if !is_possible() || poll(&mut waiting, Some(&Timespec::default())) != Ok(1) {
            return Reply::NoneYet;
        }
        let Ok(length @ 1..) = rustix::io::read(&input, &mut line) else { return Reply::Gone };
        self.open = false;
        let line = String::from_utf8_lossy(&line[..length]);
        if line.trim() == "s" && self.request.kind != "message" {
            show_question(&mut stderr(), &self.question, true);
        } else if let Some(choice) = understand(&self.request, line.trim()) {
            return Reply::Chosen(choice);
        } else if !line.trim().is_empty() {
            let what = if self.request.kind == "signal" { "A signal" } else { "What follows y or n" };
            let _ = writeln!(stderr(), r#"That is no answer. {what} must be JSON, such as 42 or "text"."#);
        }
        self.repeat();
        Reply::NoneYet
    }
}

/// Parses a typed answer to `request`. There is no default: an empty line decides nothing.
pub(crate) fn understand(request: &PendingRequest, line: &str) -> Option<Choice> {
    use DecisionAction::*;
    let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
    let (action, value) = match (request.kind.as_str(), word.to_lowercase().as_str()) {
        (_, "") => return None,
        ("message", _) => {
            return Some(Choice {
                request: Some(request.id.clone()),
                value: Some(line.into()),
                ..Choice::new(Signal)
            });
        }
        ("signal", _) => (Signal, line),
        ("approval", "y" | "yes") => (Approve, rest),
        ("approval", "n" | "no") => (Reject, rest),
        (_, "y" | "yes") => (MarkApplied, rest),
        (_, "n" | "no") => (MarkNotApplied, rest),
        _ => return None,
    };
    let value = if value.is_empty() { None } else { Some(json_value(value).ok()?) };
    Some(Choice { request: Some(request.id.clone()), value, ..Choice::new(action) })
}

impl Drop for Prompt {
    fn drop(&mut self) {
        if self.open {
            let _ = writeln!(stderr());
        }
    }
}
