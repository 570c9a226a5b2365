//! `statistics.json` and `queue.json`.

use std::io::{self, ErrorKind};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{History, Process, Statistics};
use crate::cluster::Text;
use crate::record::log::{Directory, Version};

/// The largest snapshot that is read, in bytes.
pub const MAX_SNAPSHOT_BYTES: usize = 256 << 20;

/// Seconds between two snapshots of the queue, while they are cheap.
pub const QUEUE_EVERY_S: u64 = 30;

/// A file in the records' directory that is replaced whole.
pub trait Snapshot: Serialize + DeserializeOwned {
    const FILE: &'static str;

    /// `None` if none was written yet.
    fn read(directory: &Directory) -> io::Result<Option<Self>> {
        let bytes = match directory.read(Self::FILE, MAX_SNAPSHOT_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let damaged =
            |error| io::Error::new(ErrorKind::InvalidData, format!("{} is damaged: {error}", Self::FILE));
        serde_json::from_slice(&bytes).map_err(damaged)
    }

    fn write(&self, directory: &Directory) -> io::Result<()> {
        let mut bytes = serde_json::to_vec(self)?;
        bytes.push(b'\n');
        directory.replace(Self::FILE, &bytes)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename = "statistics")]
pub struct StatisticsSnapshot {
    pub v: Version,
    pub time: Timestamp,
    pub controller: Process,
    pub statistics: Statistics,
    pub queue_polling: QueuePolling,
    pub history: History,
}

impl Snapshot for StatisticsSnapshot {
    const FILE: &'static str = "statistics.json";
}

/// Whether the queue is being taken, and how often.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum QueuePolling {
    /// `every_s` is above [`QUEUE_EVERY_S`] where a snapshot is costly.
    On {
        every_s: u64,
    },
    TooLong {
        jobs: u64,
        limit: u64,
    },
    Failing {
        error: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename = "queue")]
pub struct QueueSnapshot {
    pub v: Version,
    pub time: Timestamp,
    pub jobs: Vec<QueuedJob>,
}

impl Snapshot for QueueSnapshot {
    const FILE: &'static str = "queue.json";
}

/// A line of `squeue`. The user is a number, since the controller must not wait for a name service.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueuedJob {
    pub job_id: u32,
    /// The id as `squeue` shows it, such as `7_[4-9]`.
    pub label: Text,
    pub partition: Text,
    pub uid: u32,
    pub name: Text,
    pub nodes: u32,
    pub node_list: Text,
    pub state: Text,
    pub reason: Text,
}
