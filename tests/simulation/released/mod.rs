//! Puts the code of release 423e92d, the crate `released`, into the simulated world.

mod links;
mod operator;
mod sidecar;

use serde::{Serialize, de::DeserializeOwned};

pub use self::{operator::earlier_operator, sidecar::earlier_sidecar};

/// Gives one release what the other has written, through JSON as the API server does. Fields that the
/// reader lacks are dropped, as its CRDs would drop them.
fn convert<T: DeserializeOwned>(written: &impl Serialize) -> T {
    serde_json::from_slice(&serde_json::to_vec(written).unwrap()).unwrap()
}
