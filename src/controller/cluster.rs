//! The Cluster that decisions use.
//!
//! Polling keeps it current. But a job may arrive before the first poll, or just after a reconfigure
//! or a change to a partition. The hook then builds it from slurmctld's memory, under the locks
//! that it holds anyway.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwap;

use super::freshness::{REST_FACTOR, Stamp, now};
use super::state::{Change, Known, State};
use crate::cluster::Cluster;
use crate::job::Job;
use crate::slurm::ctld::Call;
use crate::slurm::log::guard;
use crate::slurm::query::{self, Config};

/// How long the hook leaves a build to polling once it has failed.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);

/// Puts in force a `cluster` whose reading `began` at `stamp`, unless that is already past.
pub fn install(shared: &ArcSwap<State>, cluster: Cluster, stamp: Stamp, began: Duration) {
    let known = shared.load().cluster.clone().filter(|known| known.cluster == cluster);
    let known = known.unwrap_or_else(|| Known::new(cluster));
    shared.change(|state| {
        if stamp.is_current() {
            state.cluster = Some(Arc::clone(&known));
            state.freshness.renew(stamp, began);
        }
    });
}

/// Builds the Cluster within the hook, and returns the state to judge by.
pub fn rebuild(shared: &ArcSwap<State>, call: &Call, job: &Job) -> Arc<State> {
    // Hooks run side by side, and slurmctld does not expect its nodes to be packed twice at once.
    static BUILDING: Mutex<()> = Mutex::new(());
    let _alone = BUILDING.lock().unwrap_or_else(PoisonError::into_inner);
    let began = now();
    if shared.load().freshness.is_stale(job.reservation.is_some(), began) {
        let build = || {
            let (nodes, partitions, reservations) = call.layout()?;
            let cluster = Cluster { reservations, ..query::cluster(&nodes, &partitions, &Config::local()) };
            install(shared, cluster, Stamp::now(), began);
            now().checked_sub(began)
        };
        let cost = guard("reading the nodes", build).flatten().unwrap_or(REST_AFTER_FAILURE / REST_FACTOR);
        shared.change(|state| state.freshness.rest(began, cost));
    }
    shared.load_full()
}
