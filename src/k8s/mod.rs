//! What every user of the Kubernetes API needs: calls with deadlines, Secrets, and ownership of objects.

mod calls;
pub mod logs;
mod ownership;
pub mod secrets;

pub use calls::{ApiError, call, call_within, client, ignore_codes};
pub use ownership::{belongs_to, owned_metadata};

pub use crate::api::controlled_by;
