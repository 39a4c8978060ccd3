//! Tests that disturb nothing outside their own namespace, and so run side by side.

mod admission;
mod damage;
mod disruptions;
mod examples;
mod failures;
mod identity;
mod lifecycle;
mod operator;
mod pods;
mod protocol;
mod starting;
mod stores;
mod trust;
