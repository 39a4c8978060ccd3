//! An attempt's pod: building it from the run's template, and reading its status for the plan.

mod build;
mod files_container;
mod final_save;
mod gateway;
mod parts;
mod stop_hook;
pub mod view;

pub use build::build;
pub use files_container::overlapping_volumes;
pub use parts::{LEASE_DURATION_ANNOTATION, POD_SPEC_HASH_ANNOTATION, RUNTIME_CONTAINER, RuntimeSettings};
