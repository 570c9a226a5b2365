//! Bindings to Slurm and safe wrappers around them.

#![allow(clippy::unnecessary_cast, reason = "the widths of Slurm's constants differ by release")]

pub mod ctld;
pub mod log;
pub mod maintenance;
pub mod query;
pub mod release;
pub mod request;
pub mod spank;
pub mod symbol;
pub mod sys;
pub mod text;
mod unpack;

pub use release::RELEASE;
