//! Narrows a job that asks for something lawful, until Slurm cannot place it beyond a rule.
//!
//! Nothing here knows a rule. Each narrower request is put before the rules, and must also be one that
//! Slurm can start.

mod narrowing;
mod plan;
mod search;
mod spread;

pub use plan::{Confined, Plan, plan};
pub use spread::{may_spread, spread_breaks};
