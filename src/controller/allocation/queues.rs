//! Carries starts and ends from the hook to the gate and the writer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, unbounded};
use jiff::Timestamp;

use super::case::Case;
use crate::slurm::ctld::Ending;

/// The most bytes that either queue holds.
pub const MAX_BYTES: usize = 32 << 20;

/// About what a start takes beside its texts, and what each kind of node adds.
const CASE_BYTES: usize = 1024;
const RUN_BYTES: usize = 512;

static LOADED: AtomicBool = AtomicBool::new(false);

/// Slurm has loaded the library as a PrEp plugin.
pub fn note_loaded() {
    LOADED.store(true, Relaxed);
}

pub fn is_loaded() -> bool {
    LOADED.load(Relaxed)
}

pub enum Event {
    /// With the time that the hook took.
    Start(Arc<Case>, Duration),
    End(Ending, Timestamp),
}

/// A job that the gate has something to do for.
pub struct Task {
    pub case: Arc<Case>,
    /// Slurm keeps the job from running until the gate answers.
    pub waits: bool,
}

#[derive(Default)]
pub struct Queues {
    pub events: Queue<Event>,
    pub tasks: Queue<Task>,
    /// Starts and ends that went unrecorded, for any cause.
    pub dropped: AtomicU64,
}

pub struct Queue<T> {
    sender: Sender<(T, Space)>,
    receiver: Receiver<(T, Space)>,
    bytes: Arc<AtomicUsize>,
}

/// An item's share of [`MAX_BYTES`], which it keeps until this is dropped.
pub struct Space(usize, Arc<AtomicUsize>);

impl Drop for Space {
    fn drop(&mut self) {
        self.1.fetch_sub(self.0, Relaxed);
    }
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        let (sender, receiver) = unbounded();
        Self { sender, receiver, bytes: Arc::default() }
    }
}

impl<T> Queue<T> {
    /// False if the queue is full.
    pub fn push(&self, item: T, bytes: usize) -> bool {
        let space = Space(bytes, Arc::clone(&self.bytes));
        self.bytes.fetch_add(bytes, Relaxed) + bytes <= MAX_BYTES && self.sender.send((item, space)).is_ok()
    }

    pub fn receiver(&self) -> &Receiver<(T, Space)> {
        &self.receiver
    }
}

impl Queues {
    pub fn record(&self, event: Event) {
        let bytes = match &event {
            Event::Start(case, _) => bytes_of(case),
            Event::End(ending, _) => RUN_BYTES + ending.resize.as_ref().map_or(0, |resize| resize.1.len()),
        };
        if !self.events.push(event, bytes) {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// False if the gate is too far behind.
    pub fn assign(&self, task: Task) -> bool {
        let bytes = bytes_of(&task.case);
        self.tasks.push(task, bytes)
    }
}

fn bytes_of(Case { starting, .. }: &Case) -> usize {
    let texts = starting.job.text_len() + starting.nodes.len() + starting.admin_comment.len();
    CASE_BYTES + texts + RUN_BYTES * starting.grant.runs.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_has_room_again_once_an_item_is_done_with() {
        let queue = Queue::default();
        assert_eq!([1, 2, 3].map(|item| queue.push(item, MAX_BYTES / 2)), [true, true, false]);
        let taken = queue.receiver().recv().unwrap();
        assert!(!queue.push(4, 1));
        drop(taken);
        assert!(queue.push(5, MAX_BYTES / 2));
    }
}
