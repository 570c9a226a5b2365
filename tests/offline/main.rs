//! Tests that need no Slurm daemon.

#![allow(clippy::unwrap_used)]

mod audit;
mod devices;
mod diag;
mod format1;
mod golden;
mod gres;
#[path = "../common/hardware.rs"]
mod hardware;
mod hostlist;
mod layout;
mod limits;
mod mock;
mod parse;
mod policy;
mod replay;
mod saving;
mod schema;
mod usage;
