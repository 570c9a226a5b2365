//! Bindings to Slurm and safe wrappers around them. Every difference between releases is here.

#![allow(clippy::unnecessary_cast, reason = "the widths of Slurm's constants differ by release")]

pub mod child;
pub mod ctld;
pub mod guard;
pub mod log;
pub mod nearby;
pub mod nvml;
pub mod query;
pub mod request;
pub mod spank;
pub mod symbol;
pub mod text;
pub mod thread;
mod unpack;

/// The raw bindings. See `build.rs` for how symbols are found.
#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
pub mod sys {
    use super::symbol::Symbol;
    include!(concat!(env!("OUT_DIR"), "/slurm.rs"));
}

/// The major release that this build is for, such as `24.11`.
pub const RELEASE: &str = env!("GRESGATE_SLURM_RELEASE");
