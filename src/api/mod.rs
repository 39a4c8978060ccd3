//! The custom resources. Field comments are the text of `kubectl explain`.

// Clippy takes printer columns of the same type for one attribute written twice.
#![allow(clippy::duplicated_attributes)]

mod backend;
mod children;
pub(crate) mod crd;
mod cron;
mod decision;
mod duration;
mod gateway;
mod guard;
mod integers;
mod json;
pub mod names;
mod notification;
mod owner;
mod provider;
mod queue;
mod reason;
mod request;
mod run;
pub(crate) mod schema_check;
mod status;
mod store;
mod template;
mod validate;

pub use backend::*;
pub use children::*;
pub use crd::manifests;
pub use cron::*;
pub use decision::*;
pub use duration::{DurationText, format_duration, parse_duration};
pub use gateway::*;
pub use guard::Guarded;
pub use integers::ExactIntegers;
pub use json::Json;
pub use notification::*;
pub use owner::controlled_by;
pub use provider::*;
pub use queue::*;
pub use reason::{Notice, Reason};
pub use request::PendingRequest;
pub use run::*;
pub use status::*;
pub use store::*;
pub use template::{Template, quote_quantities};
pub use validate::{read_provider_spec, read_spec};

pub use crate::deprecated::api::*;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An object in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LocalRef {
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    #[schemars(regex(pattern = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub name: String,
}
