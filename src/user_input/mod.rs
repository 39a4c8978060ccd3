//! Reads what people give `agentrun` and `kubectl agentrun`, in flags and in files.

pub mod decision;
pub mod fork;
#[cfg(feature = "cluster")]
pub mod labels;
pub mod manifest;
pub mod name;
