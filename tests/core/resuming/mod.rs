mod effects;
mod encryption;
mod freshness;
mod rewind;
mod usage;
mod values;
mod waits;
mod workspace;
