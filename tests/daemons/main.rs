//! Tests against real Slurm daemons. Cargo starts them through `scripts/lab`.

#![allow(clippy::unwrap_used)]

mod support;

mod nodes_over_tasks;
mod demo;
mod sandbox;
mod views;
