//! The verbs that show what a journal holds, for `kubectl agentrun` and `agentrun local` alike.

mod arguments;
mod crossing;
mod messages;
mod printing;
mod tables;

pub use arguments::{Of, Verb};
pub use crossing::confirm_fork;
pub use messages::print_reply;
pub use tables::table;
