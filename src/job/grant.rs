//! What Slurm has given a job.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::data::Megabytes;
use crate::cluster::Text;

/// A count for each GPU type. GPUs that have no type are under `""`.
pub type ByType = BTreeMap<Text, u64>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    /// In the order of the job's node list, with neighbours that are alike as one run.
    pub runs: Vec<Run>,
    /// The job has whole nodes, by its own options or the partition's.
    pub whole_nodes: bool,
    /// The fewest CPUs that Slurm, which hands out whole cores or sockets, may have rounded up to these.
    pub unrounded_cpus: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub nodes: u64,
    pub each: NodeGrant,
}

/// What a job holds on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeGrant {
    #[serde(skip_serializing_if = "ByType::is_empty")]
    pub gpus: ByType,
    #[serde(skip_serializing_if = "ByType::is_empty")]
    pub shards: ByType,
    #[serde(skip_serializing_if = "ByType::is_empty")]
    pub mps: ByType,
    pub cpus: u64,
    pub memory: Megabytes,
}

impl NodeGrant {
    pub fn all_gpus(&self) -> u64 {
        self.gpus.values().sum()
    }
}

impl Grant {
    /// Adds the job's next node.
    pub fn push(&mut self, node: NodeGrant) {
        match self.runs.last_mut() {
            Some(run) if run.each == node => run.nodes += 1,
            _ => self.runs.push(Run { nodes: 1, each: node }),
        }
    }

    pub fn total(&self, of_node: impl Fn(&NodeGrant) -> u64) -> u64 {
        self.runs.iter().map(|run| run.nodes.saturating_mul(of_node(&run.each))).fold(0, u64::saturating_add)
    }

    pub fn by_type(&self, of_node: impl Fn(&NodeGrant) -> &ByType) -> ByType {
        let mut totals = ByType::new();
        for run in &self.runs {
            for (gpu_type, count) in of_node(&run.each) {
                *totals.entry(gpu_type.clone()).or_default() += count * run.nodes;
            }
        }
        totals
    }
}
