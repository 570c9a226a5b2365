//! Asks the controller for its statistics and its queue.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::queue::QueuePoller;
use crate::record::snapshot::{QueuePolling, QueueSnapshot, STATISTICS_EVERY_S, Statistics};
use crate::slurm::query;

/// Statistics cost the same few milliseconds on any cluster, and matter most when the controller is
/// slow, so they never back off.
const EVERY: Duration = Duration::from_secs(STATISTICS_EVERY_S);

/// slurmctld loads its plugins a little before it listens.
const RETRY_AT_START: Duration = Duration::from_secs(1);

pub struct SnapshotPoller {
    next: Instant,
    answered: bool,
    queue: QueuePoller,
}

/// What one poll found.
pub struct Taken {
    pub time: Timestamp,
    pub at: Instant,
    pub statistics: Statistics,
    pub queue_polling: QueuePolling,
    pub queue: Option<QueueSnapshot>,
}

impl SnapshotPoller {
    pub fn new() -> Self {
        Self { next: Instant::now(), answered: false, queue: QueuePoller::new() }
    }

    /// Asks the controller for whatever is due. `None` if nothing was, or if it did not answer.
    pub fn poll(&mut self, queue_limit: u64) -> Option<Taken> {
        let began = Instant::now();
        if began < self.next {
            return None;
        }
        let statistics = query::statistics();
        self.answered |= statistics.is_ok();
        self.next = began + if self.answered { EVERY } else { RETRY_AT_START };
        let statistics = statistics.ok()?;
        let (time, at) = (Timestamp::now(), Instant::now());
        let queue = self.queue.poll(began, queue_limit);
        Some(Taken { time, at, statistics, queue_polling: self.queue.state().clone(), queue })
    }
}
