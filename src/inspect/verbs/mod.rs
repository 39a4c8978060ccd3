//! The verbs that show what a journal holds, for `kubectl agentrun` and `agentrun local` alike.

mod arguments;
mod printing;
mod tables;

pub use arguments::{Of, Verb};
pub use tables::table;
