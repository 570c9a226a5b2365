//! Keeps the holds that the gate has placed ones that their owners can release.
//!
//! A scheduler that meets a held job while any prolog of its last start still runs, be it ours or the
//! site's, forgets whose hold it was, and later takes it for an administrator's.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use crate::slurm::ctld::prolog;
use crate::slurm::query::Jobs;

/// The seconds before each look at a hold. The scheduler comes by at least once a minute.
const RESTS: [u64; 5] = [0, 1, 4, 16, 64];

/// How long a site's prolog is taken to run at most.
const LONGEST: Duration = Duration::from_secs(600);

/// The most holds that are watched. A further one is looked at only once.
const MAX_WATCHED: usize = 10_000;

#[derive(Default)]
pub struct OwnerHolds(BinaryHeap<Reverse<Watch>>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Watch {
    due: Instant,
    /// For a heterogeneous job, its leader.
    job: u32,
    /// How many looks in a row have found all well.
    quiet: usize,
    until: Instant,
}

impl OwnerHolds {
    pub fn watch(&mut self, job: u32) {
        let now = Instant::now();
        self.look(Watch { due: now, job, quiet: 0, until: now + LONGEST });
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.0.peek().map(|watch| watch.0.due)
    }

    /// Looks at one hold, if any is due.
    pub fn turn(&mut self) {
        if self.next_due().is_some_and(|due| due <= Instant::now())
            && let Some(Reverse(watch)) = self.0.pop()
        {
            self.look(watch);
        }
    }

    fn look(&mut self, watch: Watch) {
        let mut quiet = watch.quiet + 1;
        if let Ok(jobs) = Jobs::load_one(watch.job) {
            for lost in jobs.iter().filter(|job| job.leader() == watch.job && job.needs_admin_to_release()) {
                // If that fails, the next look tries again.
                let _ = prolog::hold_for_owner(lost.id());
                quiet = 1;
            }
        }
        let due = RESTS.get(quiet).map(|&rest| Instant::now() + Duration::from_secs(rest));
        if let Some(due) = due.filter(|&due| due < watch.until && self.0.len() < MAX_WATCHED) {
            self.0.push(Reverse(Watch { due, quiet, ..watch }));
        }
    }
}
