//! `capacity.jsonl`: what the GPU nodes have, from each line's time until the next.

use std::collections::BTreeMap;
use std::ops::Not;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::log::Version;
use crate::cluster::Text;
use crate::job::ByType;

pub const FILE: &str = "capacity.jsonl";

/// What starts the comment in slurm.conf that stands for a fenced GPU. The node's name and the GPU as JSON follow.
pub const FENCED_GPU: &str = "# gpu: ";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    pub v: Version,
    pub time: Timestamp,
    #[serde(default)]
    pub cluster: Text,
    pub nodes: Vec<Alike>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Alike {
    /// A folded node list.
    pub names: String,
    #[serde(flatten)]
    pub each: NodeCapacity,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeCapacity {
    pub partitions: Vec<Text>,
    pub cpus: u64,
    /// MB. It is 0 where Slurm does not count memory.
    pub memory: u64,
    /// Those that Slurm offers, the missing and unhealthy ones too.
    pub gpus: ByType,
    #[serde(skip_serializing_if = "ByType::is_empty")]
    pub shards: ByType,
    #[serde(skip_serializing_if = "ByType::is_empty")]
    pub mps: ByType,
    #[serde(skip_serializing_if = "ByType::is_empty")]
    pub missing: ByType,
    #[serde(skip_serializing_if = "ByType::is_empty")]
    pub unhealthy: ByType,
    #[serde(skip_serializing_if = "ByType::is_empty")]
    pub fenced: ByType,
    /// The node publishes its inventory, without which none counts as missing or unhealthy.
    #[serde(skip_serializing_if = "Not::not")]
    pub publishes: bool,
}

/// By node, the GPUs that the comments in `text` say are fenced.
pub fn fenced_in(text: &str, fenced: &mut BTreeMap<String, ByType>) {
    #[derive(Deserialize)]
    struct Gpu {
        r#type: Text,
    }
    for (node, gpu) in text.lines().filter_map(|line| line.strip_prefix(FENCED_GPU)?.split_once(' ')) {
        if let Ok(gpu) = serde_json::from_str::<Gpu>(gpu) {
            *fenced.entry(node.into()).or_default().entry(gpu.r#type).or_default() += 1;
        }
    }
}
