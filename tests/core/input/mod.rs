//! Bad and unusual input. The fuzz targets, which need the crate's private parts, are in `fuzz/targets`.

mod bodies;
mod bombs;
mod journal;
mod limits;
mod model;
mod saved;
