//! What every user of the Kubernetes API needs: calls with deadlines, Secrets, and ownership of objects.

mod calls;
mod ownership;
pub mod secrets;

pub use calls::{ApiError, call, call_within, client, unless};
pub use ownership::{belonging_to, belongs_to};
