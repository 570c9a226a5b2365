//! How many requests are made up, and from which seed.

use std::env;

/// How many jobs are queued at once. Slurm schedules a long queue of odd jobs slowly.
pub const BATCH: u64 = 80;

pub fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

pub fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(setting("GRESGATE_SEED", 1))
}

pub fn jobs() -> u64 {
    setting("GRESGATE_JOBS", BATCH)
}
