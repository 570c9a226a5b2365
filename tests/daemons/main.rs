//! Tests against real Slurm daemons. Cargo starts them through `scripts/lab`.

#![allow(clippy::unwrap_used)]

mod support;

mod demo;
mod doctor;
mod node;
mod nodes_over_tasks;
mod registrations;
mod sandbox;
mod trial;
mod views;
