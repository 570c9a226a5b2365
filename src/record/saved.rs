//! `cluster.json` in the state directory: the last Cluster, for a restart.

use serde::{Deserialize, Serialize};

use super::log::Version;
use crate::cluster::Cluster;

pub const FILE: &str = "cluster.json";

/// The most JSON that is read for one Cluster. A node that is like no other takes about 250 bytes.
pub const MAX_CLUSTER_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedCluster {
    pub v: Version,
    pub cluster: Cluster,
}

impl SavedCluster {
    pub fn new(cluster: Cluster) -> Self {
        Self { v: Version, cluster }
    }
}
