//! Takes the queue as often as the controller can afford.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::record::log::Version;
use crate::record::snapshot::{QUEUE_EVERY_S, QueuePolling, QueueSnapshot, QueuedJob};
use crate::slurm::query::{self, JobInfo, Jobs};

const EVERY: Duration = Duration::from_secs(QUEUE_EVERY_S);

/// A snapshot may take one part in this many of the controller's time.
const PARTS: u32 = 300;

/// Several times what an answer costs, for the call and for each job in it. Any more than that was
/// spent waiting for a controller that is busy with something else.
const MOST_FOR_CALL: Duration = Duration::from_millis(50);
const MOST_FOR_JOB: Duration = Duration::from_micros(100);

pub struct QueuePoller {
    next: Instant,
    /// How the last attempt went.
    state: QueuePolling,
    too_long: Option<QueuePolling>,
}

impl QueuePoller {
    pub fn new() -> Self {
        Self { next: Instant::now(), state: QueuePolling::On { every_s: QUEUE_EVERY_S }, too_long: None }
    }

    pub fn state(&self) -> &QueuePolling {
        self.too_long.as_ref().unwrap_or(&self.state)
    }

    pub fn poll(&mut self, now: Instant, limit: u64) -> Option<QueueSnapshot> {
        let jobs = query::job_records().unwrap_or(0);
        self.too_long = (jobs > limit || limit == 0).then_some(QueuePolling::TooLong { jobs, limit });
        if now < self.next || self.too_long.is_some() {
            return None;
        }
        let began = Instant::now();
        match take() {
            Ok((snapshot, records)) => {
                let every = interval(began.elapsed(), records);
                self.next = now + every;
                self.state = QueuePolling::On { every_s: every.as_secs() };
                Some(snapshot)
            }
            Err(error) => {
                self.next = now + interval(began.elapsed(), jobs as usize);
                self.state = QueuePolling::Failing { error: error.to_string() };
                None
            }
        }
    }
}

fn interval(took: Duration, jobs: usize) -> Duration {
    let most = MOST_FOR_CALL + MOST_FOR_JOB * u32::try_from(jobs).unwrap_or(u32::MAX);
    EVERY.max(took.min(most) * PARTS)
}

/// The queue, and the number of jobs in the answer: that includes those which have just ended.
fn take() -> Result<(QueueSnapshot, usize), query::Error> {
    let all = Jobs::load()?;
    let jobs = all.iter().filter(|job| job.is_queued()).map(queued).collect();
    Ok((QueueSnapshot { v: Version, time: Timestamp::now(), jobs }, all.iter().len()))
}

fn queued(job: JobInfo) -> QueuedJob {
    QueuedJob {
        job_id: job.id(),
        label: job.label().into(),
        partition: job.partition().into(),
        uid: job.uid(),
        name: job.name().into(),
        nodes: job.node_count(),
        node_list: job.nodes().into(),
        state: job.state().into(),
        reason: job.reason().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_costly_queue_is_taken_less_often() {
        assert_eq!(interval(Duration::from_millis(100), 10_000).as_secs(), 30);
        assert_eq!(interval(Duration::from_millis(1400), 100_000).as_secs(), 420);
    }

    #[test]
    fn waiting_for_a_stalled_controller_is_no_cost() {
        assert_eq!(interval(Duration::from_secs(9), 50).as_secs(), 30);
    }
}
