//! Tests against real Slurm daemons. Cargo starts them through `scripts/lab`.

#![allow(clippy::unwrap_used)]

mod support;

mod demo;
mod nodes_over_tasks;
mod registrations;
mod node;
mod sandbox;
mod views;
