//! The Cluster that decisions use, and when the hook must build it anew.
//!
//! Polling keeps it current. But a job may arrive before the first poll, or just after a reconfigure
//! or a change to a partition. The hook then builds it from slurmctld's memory, under the locks
//! that it holds anyway.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use once_cell::sync::OnceCell;

use super::state::{Shared, State};
use crate::cluster::{Cluster, Text};
use crate::job::Job;
use crate::record::decision::cluster_id;
use crate::slurm::ctld::{self, Call};
use crate::slurm::log::guard;
use crate::slurm::nearby;
use crate::slurm::query::{self, Config};

/// After a build the hook leaves this many times its cost before the next.
const REST_FACTOR: u32 = 100;

/// A build this cheap need not wait, since Slurm notes at most one change a second.
const CHEAP: Duration = Duration::from_millis(10);

/// How long the hook leaves a build to polling once it has failed.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);

pub struct Known {
    pub cluster: Cluster,
    id: OnceCell<Text>,
}

#[derive(Clone, Copy)]
pub struct Freshness {
    stamp: Stamp,
    /// It was built in the second of a change to the partitions, so another may hide behind the stamp.
    racy: bool,
    cheap: bool,
    rest_until: Duration,
}

/// The seconds of the last changes that the hook follows. Nodes change with every job.
#[derive(Clone, Copy)]
pub struct Stamp {
    partitions: i64,
    reservations: i64,
}

impl Stamp {
    pub fn now() -> Self {
        Self { partitions: ctld::partitions_changed(), reservations: ctld::reservations_changed() }
    }
}

impl Known {
    pub fn new(cluster: Cluster) -> Arc<Self> {
        Arc::new(Self { cluster, id: OnceCell::new() })
    }

    pub fn id(&self) -> &Text {
        self.id.get_or_init(|| cluster_id(&self.cluster))
    }
}

impl Freshness {
    pub const NEVER: Self = Self {
        stamp: Stamp { partitions: -1, reservations: -1 },
        racy: false,
        cheap: true,
        rest_until: Duration::ZERO,
    };

    /// Some reservations change all the time, so they count only for a job that names one.
    #[inline]
    pub fn is_stale(&self, is_reserved: bool, now: Duration) -> bool {
        let changed = ctld::partitions_changed() != self.stamp.partitions
            || is_reserved && ctld::reservations_changed() != self.stamp.reservations;
        self.is_due(changed, now)
    }

    #[inline]
    fn is_due(&self, changed: bool, now: Duration) -> bool {
        let rested = || now >= self.rest_until;
        if changed { self.cheap || rested() } else { self.racy && rested() }
    }

    fn rest(&mut self, began: Duration, cost: Duration) {
        (self.cheap, self.rest_until) = (cost <= CHEAP, began + cost * REST_FACTOR);
    }
}

/// The second that Slurm would stamp a change at `time` with, at the earliest: its clock is coarse.
pub fn second(time: Duration) -> i64 {
    const TICK: Duration = Duration::from_millis(20);
    time.saturating_sub(TICK).as_secs() as i64
}

/// Puts in force a `cluster` whose reading `began` at `stamp`, unless that is already past.
pub fn install(shared: &Shared, cluster: Cluster, stamp: Stamp, began: Duration) {
    let known = shared.load().cluster.clone().filter(|known| known.cluster == cluster);
    let known = known.unwrap_or_else(|| Known::new(cluster));
    shared.change(|state| {
        if stamp.partitions == ctld::partitions_changed() {
            state.cluster = Some(Arc::clone(&known));
            (state.freshness.stamp, state.freshness.racy) = (stamp, second(began) <= stamp.partitions);
        }
    });
}

/// Builds the Cluster within the hook, and returns the state to judge by.
#[cold]
pub fn rebuild(shared: &Shared, call: &Call, job: &Job) -> Arc<State> {
    // Hooks run side by side, and slurmctld does not expect its nodes to be packed twice at once.
    static BUILDING: Mutex<()> = Mutex::new(());
    let _alone = BUILDING.lock().unwrap_or_else(PoisonError::into_inner);
    let began = nearby::now();
    if shared.load().freshness.is_stale(job.reservation.is_some(), began) {
        let build = || {
            let (nodes, partitions, reservations) = call.layout()?;
            let cluster = Cluster { reservations, ..query::cluster(&nodes, &partitions, &Config::local()) };
            install(shared, cluster, Stamp::now(), began);
            nearby::now().checked_sub(began)
        };
        let cost = guard("reading the nodes", build).flatten().unwrap_or(REST_AFTER_FAILURE / REST_FACTOR);
        shared.change(|state| state.freshness.rest(began, cost));
    }
    shared.load()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When a build at time 0 is found stale: at once, and after 200 times its cost.
    fn stale(racy: bool, cost_ms: u64, changed: bool) -> [bool; 2] {
        let cost = Duration::from_millis(cost_ms);
        let mut freshness = Freshness { racy, ..Freshness::NEVER };
        freshness.rest(Duration::ZERO, cost);
        [1, 200].map(|times| freshness.is_due(changed, cost * times))
    }

    #[test]
    fn the_hook_builds_after_a_change_within_its_budget() {
        assert!(Freshness::NEVER.is_due(true, Duration::ZERO));
        assert_eq!(stale(false, 1, false), [false, false]);
        assert_eq!(stale(false, 1, true), [true, true]);
        assert_eq!(stale(false, 100, true), [false, true]);
        assert_eq!(stale(true, 1, false), [false, true]);
    }
}
