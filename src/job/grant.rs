//! What Slurm has given a job.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::data::{Field, Job, Megabytes};
use super::totals::Asked;
use crate::cluster::{Cluster, Text};

/// What stands for the type of GPUs that have none.
pub const UNTYPED: &str = "gpu";

/// A count for each GPU type.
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

    /// On a node that has not registered since slurmctld started, Slurm may take GPUs of no particular type
    /// and show none. Such nodes get what is missing of `job`'s. If nothing is, they really have none.
    pub fn add_unshown_gpus(&mut self, job: &Job) {
        let bare = self.total(|node| u64::from(node.gpus.is_empty()));
        if bare == 0 || job.tres_len() == 0 {
            return;
        }
        let shown = self.total(NodeGrant::all_gpus);
        let Some(asked) = Asked::of(&self.request_of(job)).ok().filter(|asked| asked.gpus > shown) else {
            return;
        };
        let each = ((asked.gpus - shown) / bare).clamp(1, u32::MAX.into());
        let named = if let [sole] = &asked.types[..] { sole.name.as_deref() } else { None };
        for run in self.runs.iter_mut().filter(|run| run.each.gpus.is_empty()) {
            run.each.gpus.insert(named.unwrap_or(UNTYPED).into(), each);
        }
    }

    /// `job`, had it asked for as many nodes as it got.
    pub fn request_of(&self, job: &Job) -> Job {
        let nodes = u32::try_from(self.total(|_| 1)).ok();
        Job { min_nodes: nodes, max_nodes: nodes, defaulted: job.defaulted - Field::MinNodes, ..job.clone() }
    }

    /// Slurm shows no type for a share that was asked for without one. On `nodes` that have GPUs of
    /// one type only, it is that.
    pub fn name_shares(&mut self, nodes: &str, cluster: &Cluster) {
        let is_untyped =
            |run: &Run| run.each.shards.contains_key(UNTYPED) || run.each.mps.contains_key(UNTYPED);
        if !self.runs.iter().any(is_untyped) {
            return;
        }
        let named = cluster.index().named(nodes);
        let hardware = cluster.index().hardware().iter().filter(|kind| kind.nodes.intersects(&named.nodes));
        let mut types = hardware.flat_map(|kind| &kind.gpus).map(|gpus| gpus.model.as_ref());
        let Some(Some(sole)) =
            types.next().filter(|&first| named.is_complete && types.all(|other| other == first))
        else {
            return;
        };
        for shares in self.runs.iter_mut().flat_map(|run| [&mut run.each.shards, &mut run.each.mps]) {
            if let Some(count) = shares.remove(UNTYPED) {
                *shares.entry(sole.clone()).or_default() += count;
            }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_that_slurm_does_not_show_are_counted() {
        let granted = |request: &str| {
            let mut grant = Grant::default();
            grant.push(NodeGrant { gpus: [("a100".into(), 2)].into(), ..NodeGrant::default() });
            grant.push(NodeGrant::default());
            grant.add_unshown_gpus(&Job { tres_per_node: Some(request.into()), ..Job::default() });
            grant.runs[1].each.gpus.clone()
        };
        assert_eq!(granted("gres/gpu:2"), [(UNTYPED.into(), 2)].into());
        assert_eq!(granted("gres/gpu:a100:2"), [("a100".into(), 2)].into());
        assert_eq!(granted("gres/shard:2"), ByType::new());
        assert_eq!(granted("gres/gpu:1"), ByType::new());
    }
}
