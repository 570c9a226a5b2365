//! `status.json`: the policy in force, and what the controller role has done since it started.

use std::io;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::log::Version;
use crate::cluster::Text;
use crate::conf;
use crate::policy::Verdict;

pub const FILE: &str = "status.json";

/// A controller in control rewrites the file at least this often.
pub const EVERY: Duration = Duration::from_secs(10);

/// The upper bounds of the buckets of [`Latency`], in microseconds.
const BOUNDS: [u64; 12] = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1_000, 10_000, 100_000];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, tag = "event", rename = "status")]
pub struct Status {
    pub v: Version,
    pub time: Timestamp,
    /// When the counters were zero.
    pub started: Timestamp,
    /// The version of the library that slurmctld has loaded.
    pub version: Text,
    pub policy: InForce,
    pub submit: Outcomes,
    pub modify: Outcomes,
    /// How often each rule of the policy in force has fired.
    pub rules: Vec<Firings>,
    pub latency: Latency,
    /// Decisions written to the log.
    pub recorded: u64,
    /// Decisions that could not be written.
    pub dropped: u64,
    /// Why the last write failed, until one succeeds.
    pub write_error: Option<String>,
    /// Why the library cannot read jobs and partitions from this slurmctld's memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_error: Option<String>,
    /// Absent unless Slurm has loaded the allocation role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocations: Option<super::allocation::Counts>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InForce {
    /// As in `Policy::digest`.
    pub digest: Text,
    pub since: Timestamp,
    /// The whole policy is in audit mode.
    pub audit: bool,
    /// Why the policy on disk is not the one in force; empty when it is.
    pub errors: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcomes {
    pub accept: u64,
    pub reject: u64,
    pub retry: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Firings {
    pub rule: Text,
    pub verdict: Verdict,
    pub audit: bool,
    pub count: u64,
}

/// The time spent in the hook, as a histogram in Prometheus's manner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub count: u64,
    pub sum_ns: u64,
    pub buckets: Vec<Bucket>,
}

/// How many calls took `le_us` microseconds or less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket {
    pub le_us: u64,
    pub count: u64,
}

impl Status {
    /// The status in the records' directory. An error names the file.
    pub fn read(directory: &Path) -> io::Result<Self> {
        let path = directory.join(FILE);
        let read = conf::load_file(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        read.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }
}

impl Default for Latency {
    fn default() -> Self {
        Self { count: 0, sum_ns: 0, buckets: BOUNDS.map(|le_us| Bucket { le_us, count: 0 }).into() }
    }
}

impl Latency {
    pub fn observe(&mut self, took: Duration) {
        self.count += 1;
        self.sum_ns = self.sum_ns.saturating_add(took.as_nanos().try_into().unwrap_or(u64::MAX));
        for bucket in &mut self.buckets {
            bucket.count += u64::from(took <= Duration::from_micros(bucket.le_us));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_are_cumulative() {
        let mut latency = Latency::default();
        [2_000, 2_001, 1_000_000_000]
            .map(Duration::from_nanos)
            .into_iter()
            .for_each(|took| latency.observe(took));
        let counts: Vec<_> = latency.buckets.iter().map(|bucket| bucket.count).collect();
        assert_eq!(counts, [0, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2]);
        assert_eq!((latency.count, latency.sum_ns), (3, 1_000_004_001));
    }

    #[test]
    fn a_status_is_read_as_it_was_written() {
        let directory = tempfile::tempdir().unwrap();
        let status = Status { dropped: 3, ..Status::default() };
        let text = serde_json::to_string(&status).unwrap();
        assert!(text.starts_with(r#"{"event":"status","v":1,"time":"#), "{text}");
        std::fs::write(directory.path().join(FILE), text).unwrap();
        assert_eq!(Status::read(directory.path()).unwrap(), status);
    }
}
