//! Carries decisions from the hook to the writer. The writer polls it: waking a thread would take
//! the hook longer than all its other work.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, SystemTime};

use crossbeam_queue::ArrayQueue;

use super::owner::LiveOwner;
use super::state::State;
use crate::job::Submission;
use crate::policy::Decision;

/// The most decisions that wait for the disk.
pub const MAX_WAITING: usize = 8192;

/// The most bytes that waiting decisions hold of jobs with unusually much text.
pub const MAX_WAITING_BYTES: usize = 8 << 20;

/// A job with no more text than this is not counted against [`MAX_WAITING_BYTES`].
const USUAL_BYTES: usize = 1024;

pub struct Entry {
    pub time: SystemTime,
    pub took: Duration,
    pub sender: u32,
    pub state: Arc<State>,
    pub submission: Submission,
    pub owner: LiveOwner,
    pub decision: Decision,
}

pub struct Queue {
    entries: ArrayQueue<Entry>,
    bytes: AtomicUsize,
    dropped: AtomicU64,
}

impl Queue {
    pub fn new() -> Self {
        Self { entries: ArrayQueue::new(MAX_WAITING), bytes: 0.into(), dropped: 0.into() }
    }

    /// Adds `entry`, or counts it as dropped.
    #[inline]
    pub fn push(&self, entry: Entry) {
        let bytes = entry.unusual_bytes();
        let fits = bytes == 0 || self.bytes.fetch_add(bytes, Relaxed) + bytes <= MAX_WAITING_BYTES;
        if !fits || self.entries.push(entry).is_err() {
            self.bytes.fetch_sub(bytes, Relaxed);
            self.count_dropped(1);
        }
    }

    pub fn pop(&self) -> Option<Entry> {
        let entry = self.entries.pop()?;
        self.bytes.fetch_sub(entry.unusual_bytes(), Relaxed);
        Some(entry)
    }

    pub fn count_dropped(&self, decisions: u64) {
        self.dropped.fetch_add(decisions, Relaxed);
    }

    /// How many decisions went unrecorded, for any cause.
    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }
}

impl Entry {
    /// Slurm checks the lengths of a job's fields only after the hook.
    #[inline]
    fn unusual_bytes(&self) -> usize {
        self.submission.job.text_len().saturating_sub(USUAL_BYTES)
    }
}
