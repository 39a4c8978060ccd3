//! Reads what people give `agentrun` and `kubectl agentrun`, in flags and in files.

pub mod decision;
pub mod manifest;
