//! What a job holds, and which limits of `tests/data/limits/policy.toml` that exceeds.

use std::collections::BTreeMap;

use gresgate::gres::Gpus;
use gresgate::hostlist::HostList;

use crate::support::Ran;

#[derive(Clone, Debug, Default)]
pub struct Grant {
    pub partition: String,
    pub nodes: u64,
    /// By type, without counts of 0.
    pub gpus: BTreeMap<String, u64>,
    /// It has shards or MPS, which these clusters offer only on h100.
    pub has_shares: bool,
    pub cpus: u64,
    /// MB.
    pub memory: u64,
    pub minutes: u64,
}

impl Grant {
    /// From `scontrol -d show job`.
    pub fn shown(shown: &Ran) -> Self {
        let field = |name| shown.field(name).unwrap();
        let mut grant = Self {
            partition: field("Partition"),
            cpus: field("NumCPUs").parse().unwrap(),
            ..Self::default()
        };
        let clock: Vec<u64> =
            field("TimeLimit").rsplit([':', '-']).map(|part| part.parse().unwrap_or(0)).collect();
        grant.minutes = clock.iter().zip([0, 1, 60, 1440]).map(|(count, minutes)| count * minutes).sum();
        if field("TimeLimit") == "UNLIMITED" {
            grant.minutes = u64::MAX;
        }
        for line in shown.stdout.lines().filter(|line| line.contains("CPU_IDs=")) {
            let field = |name| line.split_whitespace().find_map(|word| word.strip_prefix(name)).unwrap();
            let nodes = HostList::parse(field("Nodes=")).unwrap().len() as u64;
            grant.nodes += nodes;
            grant.memory += nodes * field("Mem=").parse::<u64>().unwrap();
            grant.has_shares |= field("GRES=").contains("shard") || field("GRES=").contains("mps");
            let gpus = field("GRES=").contains("gpu").then(|| Gpus::parse(field("GRES=")).unwrap());
            for (name, count) in
                gpus.into_iter().flat_map(|gpus| gpus.by_type).filter(|(_, count)| *count > 0)
            {
                *grant.gpus.entry(name).or_default() += nodes * count;
            }
        }
        grant
    }

    pub fn all_gpus(&self) -> u64 {
        self.gpus.values().sum()
    }

    /// The limits on the GPUs themselves that it exceeds.
    pub fn gpu_breaches(&self, user: &str) -> Vec<&'static str> {
        let has_h100 = self.gpus.contains_key("h100") || self.has_shares;
        broken([
            ("more than 4 GPUs", self.all_gpus() > 4),
            ("no GPU", self.partition != "cpu" && self.gpus.is_empty() && !self.has_shares),
            ("an h100", has_h100 && user != "alice"),
            ("an h100 for more than a day", has_h100 && self.minutes > 1440),
        ])
    }

    /// The limits per GPU that it exceeds.
    pub fn share_breaches(&self) -> Vec<&'static str> {
        let gpus = self.all_gpus();
        let is_limited = self.partition == "gpu" && gpus > 0;
        broken([
            ("more than 8 CPUs per GPU", is_limited && self.cpus > 8 * gpus),
            ("more than 32G per GPU", is_limited && self.memory > 32_768 * gpus),
        ])
    }
}

fn broken(limits: impl IntoIterator<Item = (&'static str, bool)>) -> Vec<&'static str> {
    limits.into_iter().filter(|(_, is_broken)| *is_broken).map(|(limit, _)| limit).collect()
}
