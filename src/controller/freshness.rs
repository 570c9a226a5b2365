//! Tells whether what was read from slurmctld may have changed since.
//!
//! Slurm notes only the second of the last change. Those seconds are compared for equality alone, so a
//! step of the clock is one more change.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::slurm::ctld;

/// How far the coarse clock that Slurm reads may lag.
const TICK: Duration = Duration::from_millis(50);

/// The second of the last change to something, as it stood just before that was read.
#[derive(Clone, Copy)]
pub struct Stamp {
    second: i64,
    /// That second was not over, so a further change may have the same stamp.
    is_racy: bool,
}

impl Stamp {
    pub const NEVER: Self = Self { second: -1, is_racy: false };

    pub fn take(changed: fn() -> i64) -> Self {
        let time = now();
        Self::at(time, changed())
    }

    fn at(time: Duration, second: i64) -> Self {
        // A stamp further ahead is from before the clock was set back.
        let running = time.saturating_sub(TICK).as_secs().cast_signed()..=time.as_secs().cast_signed() + 1;
        Self { second, is_racy: running.contains(&second) }
    }

    pub fn may_differ(self, second: i64) -> bool {
        self.is_racy || self.differs(second)
    }

    pub fn differs(self, second: i64) -> bool {
        self.second != second
    }
}

/// The stamps that the hook follows. Nodes change with every job, so they are left to polling.
#[derive(Clone, Copy)]
pub struct Freshness {
    pub configuration: Stamp,
    pub partitions: Stamp,
    pub reservations: Stamp,
}

impl Freshness {
    pub const NEVER: Self =
        Self { configuration: Stamp::NEVER, partitions: Stamp::NEVER, reservations: Stamp::NEVER };

    pub fn take() -> Self {
        Self {
            configuration: Stamp::take(ctld::configuration_changed),
            partitions: Stamp::take(ctld::partitions_changed),
            reservations: Stamp::take(ctld::reservations_changed),
        }
    }

    /// Some reservations change all the time, so they count only for a job that names one.
    pub fn is_stale(&self, is_reserved: bool) -> bool {
        self.partitions.may_differ(ctld::partitions_changed())
            || is_reserved && self.reservations.may_differ(ctld::reservations_changed())
    }
}

/// The time since 1970.
pub fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_is_trusted_once_its_second_is_over_or_far_ahead() {
        let doubted = |millis, later| Stamp::at(Duration::from_millis(millis), 5000).may_differ(later);
        assert!(doubted(5_000_900, 5000) && doubted(5_001_010, 5000));
        assert!(!doubted(5_001_100, 5000) && doubted(5_001_100, 5001));
        // The clock has been set back by an hour.
        assert!(!doubted(1_400_000, 5000) && doubted(1_400_000, 1400));
    }
}
