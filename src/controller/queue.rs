//! Carries decisions from the hook to the writer. The writer polls it: waking a thread would take
//! the hook longer than all its other work.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam_channel::{Receiver, Sender};

use super::entry::Entry;

/// The most decisions that wait for the writer.
pub const MAX_WAITING: usize = 8192;

/// The most bytes that waiting decisions hold of jobs with unusually much text.
pub const MAX_WAITING_BYTES: usize = 8 << 20;

pub struct Queue {
    sender: Sender<Box<Entry>>,
    receiver: Receiver<Box<Entry>>,
    /// The [`Entry::unusual_bytes`] of all that waits.
    bytes: AtomicUsize,
    dropped: AtomicU64,
}

impl Queue {
    pub fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(MAX_WAITING);
        Self { sender, receiver, bytes: 0.into(), dropped: 0.into() }
    }

    /// Adds `entry`, or counts it as dropped.
    pub fn push(&self, entry: Box<Entry>) {
        let bytes = entry.unusual_bytes();
        let fits = self.bytes.fetch_add(bytes, Relaxed) + bytes <= MAX_WAITING_BYTES;
        if !fits || self.sender.try_send(entry).is_err() {
            self.bytes.fetch_sub(bytes, Relaxed);
            self.count_dropped(1);
        }
    }

    pub fn len(&self) -> usize {
        self.receiver.len()
    }

    /// The oldest entry that is waiting.
    pub fn pop(&self) -> Option<Entry> {
        let entry = self.receiver.try_recv().ok()?;
        self.bytes.fetch_sub(entry.unusual_bytes(), Relaxed);
        Some(*entry)
    }

    pub fn count_dropped(&self, decisions: u64) {
        self.dropped.fetch_add(decisions, Relaxed);
    }

    /// How many decisions went unrecorded, for any cause.
    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use super::super::owner::LiveOwner;
    use super::super::state::State;
    use super::super::user_cache::UserCache;
    use super::*;
    use crate::job::{Job, Submission, Update};
    use crate::policy::Decision;

    /// How many of `count` entries the queue keeps, and then keeps again once it has been emptied.
    fn kept(count: usize, submission: &Submission, decision: &Decision) -> [usize; 2] {
        let (queue, state) = (Queue::new(), Arc::new(State::new()));
        let users = Box::leak(Box::new(UserCache::new()));
        let kept = [(); 2].map(|()| {
            for _ in 0..count {
                let (submission, decision, state) = (submission.clone(), decision.clone(), state.clone());
                let (time, owner) = (Duration::ZERO, LiveOwner::new(0, users));
                queue.push(Box::new(Entry {
                    time,
                    took: time,
                    sender: 0,
                    state,
                    submission,
                    owner,
                    decision,
                    other_tasks: None,
                }));
            }
            std::iter::from_fn(|| queue.pop()).count()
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
