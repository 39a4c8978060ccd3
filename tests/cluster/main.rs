//! End-to-end tests, on the cluster of `hack/cluster`. Run them with `make test-cluster`.
//!
//! Tests start in the order of their names, so those that share the cluster are all under way
//! before the first one that needs it alone.

#![allow(clippy::unwrap_used)]

mod concurrent;
mod exclusive;
mod support;
