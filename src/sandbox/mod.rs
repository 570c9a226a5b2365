//! A throwaway real Slurm on loopback, with the plugin loaded and stand-in GPUs.
//!
//! A sandbox needs no root and shares nothing with a cluster on the same machine: it has its own
//! directory, ports, munged and key. Its daemons belong to a [`supervisor`] process, which ends them and
//! removes the directory however the sandbox's owner ends.

pub mod capture;
pub mod client;
mod config;
mod error;
mod installation;
mod ports;
pub mod processes;
mod running;
mod site;
pub mod supervisor;

pub use config::{Roles, Spec};
pub use error::{Error, Result};
pub use installation::{Installation, installed_release, plugin_dir, plugin_dir_under, program};
pub use running::{Daemon, Sandbox, wait_until};
pub use site::restore_access;
