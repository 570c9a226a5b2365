//! Tests that need no Slurm daemon.

mod audit;
mod devices;
mod diag;
mod gres;
#[path = "../common/hardware.rs"]
mod hardware;
mod hostlist;
mod mock;
mod parse;
mod policy;
