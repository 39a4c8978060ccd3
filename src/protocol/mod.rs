//! The agent protocol's requests, replies and errors, as types.
//!
//! `docs/openapi.yaml` is generated from them, so their doc comments are written for agents' authors.

mod capped;
mod children;
mod error;
mod events;
mod fields;
mod openapi;
mod raw_json;
mod run;
mod steps;
mod values;
mod waits;

pub(crate) use capped::KEPT as MAX_ITEMS_KEPT;
pub use children::*;
pub use error::{CallError, ErrorBody, check_name};
pub use events::*;
pub use fields::{CallDuration, StopAction};
pub use openapi::openapi;
pub use raw_json::{Base64, EncodedJson, RawJson};
pub use run::*;
pub use steps::*;
pub use values::*;
pub use waits::*;
