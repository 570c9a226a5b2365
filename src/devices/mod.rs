//! The GPUs that a node has, against those configured or granted.
//!
//! A [`Detection`] lists the hardware, and [`Configured`] what Slurm was told. An [`Inventory`]
//! holds both, with the GPUs in the order that Slurm numbers them, and judges them into a [`Report`].

mod configured;
mod detection;
mod drm;
pub mod fake;
mod inventory;
mod judge;
mod names;
pub mod nvidia;
mod pci;
mod report;
#[cfg(test)]
mod tests;

pub use configured::{Configured, Slot, is_share};
pub use detection::{Detection, Device, Source};
pub use drm::detect as detect_drm;
pub use inventory::Inventory;
pub use report::{Counts, Gpu, Report, UNTYPED, Verdict, count, spell};
