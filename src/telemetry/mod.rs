//! Traces for OpenTelemetry: one for each run, across all of its attempts and processes.
//!
//! Every id comes from the journal's id, so the operator and each runtime put their spans into one trace
//! without telling each other anything. A span is sent once it has ended, by a thread of its own.

#[cfg_attr(not(feature = "cluster"), path = "no_exporter.rs")]
mod exporter;
mod run_spans;
mod settings;
mod span;

pub use exporter::{flush, record, start, traceparent};
pub use run_spans::{record_changes, wait_span};
pub use settings::{captures_content, variables_for_runtimes};
pub use span::{Place, Span};
