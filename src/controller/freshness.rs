//! Tells when the hook must build the Cluster anew.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::slurm::ctld;

/// After a build the hook leaves this many times its cost before the next.
pub const REST_FACTOR: u32 = 100;

/// A build this cheap need not wait, since Slurm notes at most one change a second.
const CHEAP: Duration = Duration::from_millis(10);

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

    pub fn is_current(self) -> bool {
        self.partitions == ctld::partitions_changed()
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
    pub fn is_stale(&self, is_reserved: bool, now: Duration) -> bool {
        let changed = ctld::partitions_changed() != self.stamp.partitions
            || is_reserved && ctld::reservations_changed() != self.stamp.reservations;
        self.is_due(changed, now)
    }

    fn is_due(&self, changed: bool, now: Duration) -> bool {
        let rested = || now >= self.rest_until;
        if changed { self.cheap || rested() } else { self.racy && rested() }
    }

    /// Notes a Cluster whose reading `began` at `stamp`.
    pub fn renew(&mut self, stamp: Stamp, began: Duration) {
        (self.stamp, self.racy) = (stamp, second(began) <= stamp.partitions);
    }

    pub fn rest(&mut self, began: Duration, cost: Duration) {
        (self.cheap, self.rest_until) = (cost <= CHEAP, began + cost * REST_FACTOR);
    }
}

/// The second that Slurm would stamp a change at `time` with, at the earliest: its clock is coarse.
pub fn second(time: Duration) -> i64 {
    const TICK: Duration = Duration::from_millis(20);
    time.saturating_sub(TICK).as_secs() as i64
}

/// The time since 1970.
pub fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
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
