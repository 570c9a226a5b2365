//! Seeded requests and updates, sent to real Slurm and compared with what it grants.
//!
//! `GRESGATE_SEED` and `GRESGATE_JOBS` choose other requests, and more of them.

mod demand;
mod policy;
mod requests;
mod site;

use std::env;

/// How many jobs are queued at once. Slurm schedules a long queue of odd jobs slowly.
const BATCH: u64 = 80;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(setting("GRESGATE_SEED", 1))
}

fn jobs() -> u64 {
    setting("GRESGATE_JOBS", BATCH)
}
