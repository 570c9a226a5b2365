//! The controller's state as its plugin last saw it, for the time when it no longer answers.

mod files;
mod history;
mod process;

pub use crate::cluster::statistics::{Load, RpcType, RpcUser, Statistics};
pub use files::{
    MAX_SNAPSHOT_BYTES, QUEUE_EVERY_S, QueuePolling, QueueSnapshot, QueuedJob, Snapshot, StatisticsSnapshot,
};
pub use history::{History, Rate, Rates, STATISTICS_EVERY_S};
pub use process::{Process, ProcessState, stat_fields};
