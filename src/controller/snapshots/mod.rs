//! The snapshots that `gresgate diag` shows.
//!
//! [`SnapshotPoller`] only asks and [`SnapshotWriter`] only writes, so that each can have a thread of its own.

mod poller;
mod queue;
mod writer;

pub use poller::{SnapshotPoller, Taken};
pub use writer::SnapshotWriter;
