//! The raw bindings. See `build.rs` for how symbols are found.

#![allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]

use super::symbol::Symbol;

include!(concat!(env!("OUT_DIR"), "/slurm.rs"));
