//! The nodes and partitions of a cluster, as far as a decision depends on them.

pub mod statistics;
pub mod units;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

/// A short string. Most names fit inline, so copying one allocates nothing.
pub type Text = CompactString;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cluster {
    pub name: Text,
    pub partitions: Vec<Partition>,
    /// Nodes that are alike share a shape, so that no decision walks the nodes.
    pub shapes: Vec<Shape>,
    /// Only those that are tied to a partition.
    pub reservations: Vec<Reservation>,
}

/// A job that names a reservation and no partition goes to the reservation's partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reservation {
    pub name: Text,
    pub partition: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Partition {
    pub name: Text,
    pub is_default: bool,
    /// Positions in [`Cluster::shapes`].
    pub shapes: Vec<usize>,
    pub max_time: Option<TimeLimit>,
    pub default_time: Option<TimeLimit>,
    /// The partition's own default, or else the cluster's.
    pub default_memory: Option<Memory>,
    /// MB.
    pub default_memory_per_gpu: Option<u64>,
    pub default_cpus_per_gpu: Option<u64>,
    /// Every job here gets whole nodes.
    pub exclusive: bool,
    /// `MinNodes`, to which Slurm raises a smaller request.
    pub min_nodes: u32,
    /// The `Alternate` of a partition that takes no jobs (`DRAIN`, `INACTIVE`): they go there instead.
    pub diverted_to: Option<Text>,
}

/// Nodes with the same hardware, features and partitions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shape {
    /// A folded node list.
    pub nodes: String,
    pub count: u32,
    pub cpus: u32,
    pub sockets: u32,
    /// The CPUs of a core.
    pub threads: u32,
    /// MB.
    pub memory: u64,
    pub gpus: Vec<Gpus>,
    pub features: Vec<Text>,
}

/// A node's GPUs of one model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpus {
    pub model: Option<Text>,
    pub count: u32,
    /// A bit for each socket that they are tied to; 0 if they are not, or the node has not said.
    pub sockets: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeLimit {
    Minutes(u32),
    Unlimited,
}

/// MB. Zero asks for all of a node's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Memory {
    PerNode(u64),
    PerCpu(u64),
}

impl Shape {
    pub fn all_gpus(&self) -> u64 {
        self.gpus.iter().map(|gpus| u64::from(gpus.count)).sum()
    }
}

impl Cluster {
    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name)
    }

    pub fn default_partition(&self) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.is_default)
    }

    /// The partition of a job that names none.
    pub fn partition_for(&self, reservation: Option<&str>) -> Option<&Partition> {
        let reserved = reservation.and_then(|name| self.reservations.iter().find(|known| known.name == name));
        reserved.and_then(|reserved| self.partition(&reserved.partition)).or_else(|| self.default_partition())
    }

    /// Where a job that is sent to `partition` ends up.
    pub fn destination<'a>(&'a self, partition: &'a Partition) -> &'a Partition {
        let next = |from: &&Partition| self.partition(from.diverted_to.as_ref()?);
        // Alternates may form a ring.
        std::iter::successors(Some(partition), next).take(self.partitions.len()).last().unwrap_or(partition)
    }

    pub fn shapes_of<'a>(&'a self, partition: &'a Partition) -> impl Iterator<Item = &'a Shape> {
        partition.shapes.iter().filter_map(|&index| self.shapes.get(index))
    }
}
