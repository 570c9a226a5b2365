//! Carries decisions from the hook to the writer. The writer polls it: waking a thread would take
//! the hook longer than all its other work.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::entry::{Entry, Settled, Waiting};
use super::lane::Lane;

/// The most decisions that wait for the writer.
pub const MAX_WAITING: usize = 8192;

/// The most bytes that waiting decisions hold of jobs with unusually much text.
pub const MAX_WAITING_BYTES: usize = 8 << 20;

pub struct Queue {
    /// Whoever holds it does a few microseconds' work, and no I/O.
    tray: Mutex<Tray>,
    bytes: AtomicUsize,
    dropped: AtomicU64,
}

#[repr(C)]
pub struct Tray {
    /// It never grows.
    list: Vec<Waiting>,
    pub lane: Lane,
}

impl Tray {
    #[inline(never)]
    pub fn add(mut tray: MutexGuard<Self>, settled: Settled) {
        let state = tray.lane.announce();
        tray.list.push(Waiting::Settled(settled, state));
    }
}

impl Queue {
    pub fn new() -> Self {
        let tray = Mutex::new(Tray { list: Vec::with_capacity(MAX_WAITING), lane: Lane::CLOSED });
        Self { tray, bytes: 0.into(), dropped: 0.into() }
    }

    /// The tray, if it has room for a job.
    #[inline(always)]
    pub fn open(&self) -> Option<MutexGuard<'_, Tray>> {
        let tray = self.lock();
        if tray.list.len() < MAX_WAITING { Some(tray) } else { None }
    }

    /// Adds `entry`, or counts it as dropped.
    #[inline]
    pub fn push(&self, entry: Entry) {
        let bytes = entry.unusual_bytes();
        let fits = bytes == 0 || self.bytes.fetch_add(bytes, Relaxed) + bytes <= MAX_WAITING_BYTES;
        let waiting = Waiting::Decided(Box::new(entry), bytes);
        if let Some(mut tray) = self.open().filter(|_| fits) {
            tray.list.push(waiting);
        } else {
            self.bytes.fetch_sub(bytes, Relaxed);
            self.count_dropped(1);
        }
    }

    /// All that is waiting, oldest first. `spent` is the last result, whose memory is used again.
    pub fn take(&self, mut spent: Vec<Waiting>) -> Vec<Waiting> {
        spent.clear();
        spent.reserve_exact(MAX_WAITING);
        let mut tray = self.lock();
        tray.lane.begin_list();
        let taken = std::mem::replace(&mut tray.list, spent);
        drop(tray);
        let bytes = |waiting: &Waiting| if let Waiting::Decided(_, bytes) = waiting { *bytes } else { 0 };
        self.bytes.fetch_sub(taken.iter().map(bytes).sum(), Relaxed);
        taken
    }

    pub fn count_dropped(&self, decisions: u64) {
        self.dropped.fetch_add(decisions, Relaxed);
    }

    /// How many decisions went unrecorded, for any cause.
    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    #[inline(always)]
    fn lock(&self) -> MutexGuard<'_, Tray> {
        self.tray.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use super::super::names::Names;
    use super::super::owner::LiveOwner;
    use super::super::state::State;
    use super::*;
    use crate::job::{Job, Submission, Update};
    use crate::policy::Decision;
    use crate::slurm::query::Config;

    /// How many of `count` entries the queue keeps, and then keeps again once it has been emptied.
    fn kept(count: usize, submission: &Submission, decision: &Decision) -> [usize; 2] {
        let (queue, state) = (Queue::new(), Arc::new(State::new(&Config::default())));
        let names = Box::leak(Box::new(Names::new()));
        let kept = [(); 2].map(|()| {
            for _ in 0..count {
                let (submission, decision, state) = (submission.clone(), decision.clone(), state.clone());
                let (time, owner) = (Duration::ZERO, LiveOwner::new(0, names));
                queue.push(Entry { time, took: time, sender: 0, state, submission, owner, decision });
            }
            queue.take(Vec::new()).len()
        });
        assert_eq!(queue.dropped() as usize, 2 * count - kept[0] - kept[1]);
        kept
    }

    #[test]
    fn what_does_not_fit_is_counted() {
        let (plain, accepted) = Default::default();
        assert_eq!(kept(MAX_WAITING + 5, &plain, &accepted), [MAX_WAITING; 2]);

        let wordy = Job { comment: Some("x".repeat(MAX_WAITING_BYTES / 4).into()), ..Job::default() };
        let update = Some(Box::new(Update { old: wordy.clone(), ..Update::default() }));
        let rewritten = Decision { rewritten: Some(Box::new(wordy.clone())), ..Decision::default() };
        assert_eq!(kept(9, &Submission { job: wordy, ..Submission::default() }, &accepted), [4; 2]);
        assert_eq!(kept(9, &Submission { update, ..Submission::default() }, &rewritten), [2; 2]);
    }
}
